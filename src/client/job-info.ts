import { presenceRecord, processName, type WorkerInfo } from '../features/monitoring/presence.js';
import { stateOf } from '../features/steering/filter.js';
import { parseCarried } from '../job/carry.js';
import { parseDataOrKeep } from '../job/data.js';
import type { StoredLine } from '../job/kept-log.js';
import { dueAtOf } from '../job/limits.js';
import type { Start } from '../job/meta.js';
import { readMeta } from '../job/meta-text.js';
import type { JobInfo, JobState, WaitingOn } from '../job/queue.js';
import { logRecord, progressRecord, resultRecord } from '../lifecycle/move.js';
import { runPlan } from '../lifecycle/plans.js';
import type { Plan, Store } from '../store/contract.js';
import { isSealed } from '../store/encryption/keyring.js';
import type { JobHeader, ListedJob } from '../store/jobs.js';
import { readWaits } from './waiting-on.js';

/** What is kept of a job beside its row. */
interface Details {
  progress?: string | null | undefined;
  result?: string | null | undefined;
  log?: string | null | undefined;
  /** The process that runs it now. */
  worker?: string | undefined;
  waitingOn?: WaitingOn | undefined;
}

/** With their progress, results and logs, where those are no longer than `maxLength`. */
export async function describeJobs(
  store: Store,
  jobs: readonly ListedJob[],
  now: number,
  maxLength = Infinity,
): Promise<JobInfo[]> {
  const hasRecords = jobs.length > 0 && store.capabilities.includes('records');
  const details = hasRecords ? await runPlan(store, readDetails(jobs)) : [];
  return jobs.map((job, index) => describeJob(job, details[index] ?? {}, now, maxLength));
}

export function* readDetails(jobs: readonly ListedJob[]): Plan<Details[]> {
  const workers = [...new Set(jobs.flatMap(({ worker }) => worker ?? []))];
  const own = jobs.flatMap(({ id }) => [progressRecord(id), resultRecord(id), logRecord(id)]);
  const { records } = yield { records: [...own, ...workers.map(presenceRecord)] };
  const names = new Map(
    records
      .slice(own.length)
      .flatMap((text) => (text ? (JSON.parse(text) as WorkerInfo) : []))
      .map((worker) => [worker.id, processName(worker)]),
  );
  const waits = yield* readWaits(jobs);
  return jobs.map(({ id, worker }, index) => {
    const [progress, result, log] = records.slice(3 * index, 3 * index + 3);
    return { progress, result, log, worker: names.get(worker ?? ''), waitingOn: waits.get(id) };
  });
}

/** A job that a transaction has cancelled shows as cancelled, although workers may be yet to carry that out. */
export function shownState(job: JobHeader, now: number): JobState {
  return readMeta(job).committedEnd?.as === 'cancelled' ? 'cancelled' : stateOf(job, now);
}

export function describeJob(job: ListedJob, details: Details, now: number, maxLength = Infinity): JobInfo {
  const parse = (text: string | null | undefined): unknown =>
    text && text.length <= maxLength && !isSealed(text) ? JSON.parse(text) : null;
  const { history = {}, end, tags = [], parent, limits, carried } = readMeta(job);
  const { failures = [], lastStart } = history;
  const state = shownState(job, now);
  const reason = state === 'failed' ? failures.at(-1)?.reason : state === 'cancelled' ? state : null;
  const start = job.state === 'running' ? { at: job.takenAt, worker: details.worker } : lastStart;
  return {
    id: job.id,
    job: job.name,
    queue: job.queue,
    data: job.data === null ? undefined : parseDataOrKeep(job.data),
    carried: parseCarried(carried),
    state,
    tags: [...tags],
    parent: parent?.id ?? null,
    priority: job.priority,
    attempts: job.attempts,
    pushedAt: new Date(job.createdAt),
    dueAt: new Date(dueAtOf(job, limits)),
    ...describeStart(start),
    endedAt: dateOf(job.state === 'failed' ? job.at : end?.at),
    waitingOn: details.waitingOn ?? null,
    reason: reason ?? null,
    error: failures.at(-1)?.error ?? null,
    errors: failures.map((failed) => ({
      attempt: failed.attempt,
      ...describeStart(failed.start),
      at: new Date(failed.at),
      reason: failed.reason,
      ...failed.error,
    })),
    progress: parse(details.progress),
    result: parse(details.result),
    log: ((parse(details.log) ?? []) as StoredLine[]).map((line) => ({ ...line, at: new Date(line.at) })),
  };
}

function describeStart(start: Partial<Start> | undefined): Pick<JobInfo, 'startedAt' | 'worker'> {
  return { startedAt: dateOf(start?.at), worker: start?.worker ?? null };
}

function dateOf(time: number | undefined): Date | null {
  return time === undefined ? null : new Date(time);
}
