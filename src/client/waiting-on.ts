import { isRate } from '../features/limits/usage.js';
import { familyLine, isHeldBack, isInLine, waiterFor } from '../features/limits/waiter.js';
import { hasChildren, pagesTold, stepKey, stepRecord, tallyRecord } from '../features/steps/records.js';
import type { StepState, Tally } from '../features/steps/records.js';
import { branchOf } from '../job/limits.js';
import { readMeta } from '../job/meta-text.js';
import type { WaitingOn } from '../job/queue.js';
import type { Plan } from '../store/contract.js';
import type { JobHeader } from '../store/jobs.js';

/** By id, for those of the jobs that wait. */
export function* readWaits(jobs: readonly JobHeader[]): Plan<Map<string, WaitingOn>> {
  const paused = jobs.filter((job) => job.state === 'waiting' && !isHeldBack(job));
  return new Map([...(yield* limitWaits(jobs.filter(isHeldBack))), ...(yield* stepWaits(paused))]);
}

/** A job that is in no limit's line waits for whatever holds back the first job of its lane. */
function* limitWaits(jobs: readonly JobHeader[]): Plan<[string, WaitingOn][]> {
  const names = [...new Set(jobs.flatMap(({ lane, line }) => (line === null && lane) || []))];
  const { lanes = [] } = names.length > 0 ? yield { lanes: names.map((name) => ({ name, limit: 1 })) } : {};
  const firsts = new Map(names.map((name, index) => [name, lanes[index]![0]]));
  return jobs.map((job) => {
    const first = (job.line === null && firsts.get(job.lane!)) || job;
    return [job.id, limitWait(job, first)];
  });
}

function limitWait(job: JobHeader, first: JobHeader): WaitingOn {
  const { rules = [], fair, isBatched } = readMeta(job).limits ?? {};
  const waiter = waiterFor(first, undefined);
  const branch = branchOf(waiter);
  const awaitsFamily = first.line === familyLine(waiter);
  if (awaitsFamily && !branch) return { kind: 'turn' };
  const inLine = rules.find((each) => (awaitsFamily ? each.key === branch : isInLine(waiter, each)));
  if (!inLine && isBatched && first.state !== 'parked') return { kind: 'batch' };
  if (!inLine && (first.state === 'limited' || (fair && rules.every(isRate)))) return { kind: 'turn' };
  // A job needs no line to wait for a key that runs one at a time, or for its first limit.
  const single = rules.find((each) => !isRate(each) && each.max === 1);
  // Format 1 stored no rules, and left only its ordered jobs in lanes.
  const rule = inLine ?? single ?? rules[0];
  return rule && isRate(rule)
    ? { kind: 'rate-limit', limit: { max: rule.max, per: rule.per! }, ...(rule.cost && { cost: rule.cost }) }
    : { kind: 'concurrency', limit: { max: rule?.max ?? 1 } };
}

/** Of several steps at which a job has paused, the first that is still open. */
function* stepWaits(jobs: readonly JobHeader[]): Plan<[string, WaitingOn][]> {
  if (jobs.length === 0) return [];
  const listed = jobs.flatMap((job) => {
    const waitsFor = readMeta(job).steps?.waitsFor;
    return waitsFor === true ? [] : (waitsFor ?? []).map((key) => stepRecord(job.id, key));
  });
  const unlisted = jobs.filter((job) => readMeta(job).steps?.waitsFor === true);
  const { records, groups } = yield {
    records: listed,
    groups: unlisted.map(({ id }) => ({ group: id, prefix: stepRecord(id, '').key })),
  };
  const revivals = new Map(jobs.map((job) => [job.id, readMeta(job).history?.revivals ?? 0]));
  const steps = [
    ...listed.map(({ group }, index) => [group, records[index]] as const),
    ...unlisted.flatMap(({ id }, index) => [...groups[index]!.values()].map((text) => [id, text] as const)),
  ]
    .flatMap(([id, text]) => (text ? { id, step: JSON.parse(text) as StepState } : []))
    // A retry of the job opens a step with children again.
    .filter(({ id, step }) =>
      hasChildren(step) ? pagesTold(step, revivals.get(id)!) === undefined : !step.done,
    )
    .sort((a, b) => a.step.order - b.step.order);
  const { records: tallies } = yield {
    records: steps.map(({ id, step }) => tallyRecord(id, stepKey(step.name))),
  };

  const waits = new Map<string, WaitingOn>();
  for (const [index, { id, step }] of steps.entries()) {
    const wait = waits.has(id) ? undefined : waitAt(step, tallies[index]!);
    if (wait) waits.set(id, wait);
  }
  return [...waits];
}

function waitAt(step: StepState, tally: string | null): WaitingOn | undefined {
  if (step.kind === 'sleep') return { kind: 'sleep', step: step.name, until: new Date(step.until) };
  if (step.kind === 'waitFor')
    return { kind: 'signal', step: step.name, until: step.until === null ? null : new Date(step.until) };
  if (!hasChildren(step) || !tally) return undefined;
  const { open } = JSON.parse(tally) as Tally;
  return open > 0
    ? { kind: 'children', step: step.name, ended: step.count - open, total: step.count }
    : undefined;
}
