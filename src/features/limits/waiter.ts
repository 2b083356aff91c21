import {
  branchOf,
  currentRules,
  inBranch,
  inQueue,
  isSplit,
  limitFor,
  steppedAside,
  withBranches,
  type JobLimits,
  type Rule,
} from '../../job/limits.js';
import type { JobMeta } from '../../job/meta.js';
import { readMeta } from '../../job/meta-text.js';
import type { JobSpec } from '../../job/spec.js';
import { endsJob, type Move, type Subject } from '../../lifecycle/move.js';
import type { JobHeader } from '../../store/jobs.js';

/** A limited job, with its limits as they are today. */
export interface Waiter extends Subject, JobLimits {
  batch: JobSpec['batch'];
  /** Without its definition, as in a process that only steers, it has the limits of its push. */
  spec: JobSpec | undefined;
}

export function waiterFor(job: JobHeader, spec: JobSpec | undefined, meta = readMeta(job)): Waiter {
  const { rules, lane, isOrdered, fair, isBatched, family } = inBranch(storedLimits(job, meta), job.queue);
  const weight = spec?.fair && (spec.fair.weight ?? 1);
  const batch = isBatched && spec?.batch;
  return {
    job,
    meta,
    lane: job.lane ?? lane,
    isOrdered,
    fair: fair && typeof weight === 'number' && weight !== fair.weight ? { ...fair, weight } : fair,
    family,
    isBatched,
    batch,
    spec,
    // The rule that stands in for those of format 1 does not say which of the limits it is.
    rules: spec && meta.limits ? currentRules(rules, spec) : rules,
  };
}

/** Format 1 stored no rules. Only its ordered jobs were left in their lanes, and others get theirs when taken. */
export function storedLimits({ id, lane, queue }: JobHeader, { limits, unique }: JobMeta): JobLimits {
  // A debounced job has the limits of its last push, which may have been to another queue.
  if (limits && unique?.kind === 'debounce' && !limits.lane.endsWith(inQueue('', queue)))
    return { ...limits, lane: inQueue(limits.lane, queue) };
  if (limits) return limits;
  return lane
    ? { lane, isOrdered: true, rules: [{ option: 'concurrency', key: lane, max: 1 }] }
    : { lane: id, rules: [] };
}

/** An ordered job stays in its lane until it ends, or until the limits of a new deploy send it to another. */
export function staysInOrder({ job, meta, transition }: Move): boolean {
  if (!job.isLimited || endsJob(transition)) return false;
  const { isOrdered = false, lane } = storedLimits(job, meta);
  return isOrdered && storedLimits(job, transition.set?.meta ?? meta).lane === lane;
}

/** A debounced push has replaced its limits, also those of a job that had stepped aside. It has yet to leave its old lane. */
export function isInOldLane({ job, meta }: Waiter): boolean {
  if (meta.unique?.kind !== 'debounce' || job.lane === null) return false;
  return job.lane !== storedLimits(job, meta).lane;
}

/** Its start leaves no room for the next job of its lane. A fair key's next job still has to be given its turn. */
export function hasSinglePermit({ rules, fair, isBatched }: Waiter): boolean {
  if (fair || isBatched) return false;
  return rules.some(({ option, max, mayDiffer }) => option === 'concurrency' && max === 1 && !mayDiffer);
}

/**
 * Whether the jobs behind it can rely on their lane being read when it ends. Most keys that run one job at a time
 * have no others waiting, so that read is spared for a job that never joined its lane.
 */
export function leadsLane(waiter: Waiter): boolean {
  return waiter.job.lane !== null || !hasSinglePermit(waiter);
}

/** Other kinds of job can have the same limit. */
export function isShared({ id }: Rule): boolean {
  return typeof id === 'string';
}

/**
 * Each queue has its own line for a limit, so that a paused one holds up no other. At a shared limit fair jobs have
 * their own too, or a backlog of others would hide them.
 */
export function lineOf(rule: Rule, { job, fair }: Pick<Waiter, 'job' | 'fair'>): string {
  return linesOf(rule, job.queue).at(fair ? -1 : 0)!;
}

export function linesOf(rule: Rule, queue: string): string[] {
  const line = inQueue(rule.key, queue);
  return isShared(rule) ? [line, `${line}:fair`] : [line];
}

export function isInLine(waiter: Pick<Waiter, 'job' | 'fair'>, rule: Rule): boolean {
  return waiter.job.line === lineOf(rule, waiter);
}

/** It lists the fair jobs that are in the workers' view, where a backlog of other limited jobs could hide them. */
export function turnLine(queue: string): string {
  return inQueue('turns', queue);
}

/** The line in which its lane waits for its family's turn. Each priority has its own turns. */
export function familyLine({ family, job }: Pick<Waiter, 'family' | 'job'>): string | undefined {
  return family && `${family}:${job.priority}`;
}

/** A debounced push replaces a job's limits, which then no longer say what family or branch it leads. It is one of these. */
export function formerFamilyLines(waiter: Waiter): string[] {
  const { job, meta, fair } = waiter;
  if (!fair || branchOf(waiter) || job.lane === null || meta.unique?.kind !== 'debounce') return [];
  if (isSplit(waiter) && !isInOldLane(waiter)) return [];
  const stored = storedLimits(job, meta);
  const limits = isSplit(stored) ? steppedAside(stored, job.queue) : stored;
  const branches = limits.rules
    .filter(({ isNarrow }) => isNarrow)
    .map(({ key }) => inBranch(withBranches(limits, [key]), job.queue));
  return [limits, ...branches].flatMap(({ family }) => familyLine({ family, job }) ?? []);
}

/** Whether the limit has a `key`, as far as is known. */
export function isKeyed({ spec }: Waiter, rule: Rule): boolean {
  return spec !== undefined && limitFor(rule, spec)?.key !== undefined;
}

/** The rate limit with a cost in whose line the job stands, if any. */
export function awaitedCostRule(waiter: Waiter, rules: readonly Rule[]): Rule | undefined {
  return rules.find((rule) => rule.cost !== undefined && isInLine(waiter, rule));
}

/** The other parked jobs wait for their transaction, and the other waiting ones at a step. */
export function isHeldBack(job: JobHeader): boolean {
  return job.state === 'parked' ? !readMeta(job).held : job.state === 'waiting' && job.line !== null;
}

/** Where it stands in its queue. One that sleeps until a limit opens has its place kept for it. */
export function timeOf({ job }: Pick<Waiter, 'job'>): number {
  return job.state === 'waiting' ? job.dueAt : job.at;
}
