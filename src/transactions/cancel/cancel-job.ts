// A cancel travels as a job does, held or through the outbox, and so shares its transaction's outcome.
import { cancelJobs } from '../../features/steering/actions.js';
import { matches, readStrictFilter, type Filter } from '../../features/steering/filter.js';
import { checkState, steer } from '../../features/steering/steer.js';
import { readMeta, writeMeta } from '../../job/meta-text.js';
import type { Store } from '../../store/contract.js';
import { hasEnded, PLAIN_JOB, type JobHeader, type NewJob } from '../../store/jobs.js';
import { chunks } from '../../support/async.js';
import { couldBeId, hasSameOrigin, newId } from '../../support/ids.js';
import * as read from '../../support/options.js';

/** No job of the application's can have this name. */
export const CANCEL_JOB = '$cancel';

const IDS_PER_JOB = 1000;

export type CancelTarget = { ids: string[] } | { filter: Filter };

export function readCancelTarget(idOrFilter: unknown): CancelTarget {
  if (read.isObject(idOrFilter)) {
    const filter = readStrictFilter(idOrFilter, 'cancel:');
    checkState('cancel', filter);
    return { filter };
  }
  if (typeof idOrFilter !== 'string' || idOrFilter.trim() === '')
    read.refuse('cancel: the id', idOrFilter, 'Give the id that push returned, or a filter.');
  return { ids: [idOrFilter.trim()].filter(couldBeId) };
}

export function isCancelJob({ name }: { name: string }): boolean {
  return name === CANCEL_JOB;
}

export function cancelJobsFor(target: CancelTarget, queue: string): NewJob[] {
  const parts = 'ids' in target ? [...chunks(target.ids, IDS_PER_JOB)].map((ids) => ({ ids })) : [target];
  return parts.map((part) => ({
    ...PLAIN_JOB,
    id: newId(),
    queue,
    name: CANCEL_JOB,
    data: JSON.stringify(part),
  }));
}

export function targetOf({ data }: { data: string }): CancelTarget {
  return JSON.parse(data) as CancelTarget;
}

export function isTargeted(target: CancelTarget, job: JobHeader, now: number): boolean {
  return 'ids' in target ? target.ids.includes(job.id) : matches(target.filter, job, now);
}

/** Keeps a job from starting if it reaches the store just ahead of its own cancel. */
export function markIfCancelled(job: NewJob, targets: readonly CancelTarget[], now: number): NewJob {
  const stored = { ...job, state: 'delayed', at: job.dueAt ?? now + job.delay } as unknown as JobHeader;
  if (!targets.some((target) => isTargeted(target, stored, now))) return job;
  return { ...job, meta: writeMeta({ ...readMeta(job), committedEnd: { as: 'cancelled' } }) };
}

/** `clockLead` is how far the store's clock is ahead of the outbox's. Repeating it cancels nothing more. */
export async function carryOutCancel(
  store: Store,
  cancel: { id: string; data: string; createdAt?: number },
  clockLead = 0,
): Promise<void> {
  const target = targetOf(cancel);
  if ('ids' in target) {
    const cancelsAll = async (): Promise<boolean> => {
      const jobs = (await store.read({ headers: target.ids })).headers.filter((job) => job !== null);
      return (await cancelJobs(store, jobs)) >= jobs.filter((job) => !hasEnded(job)).length;
    };
    // A worker may end a marked job meanwhile, and leaves its children to this.
    if (!(await cancelsAll())) await cancelsAll();
    return;
  }
  const { createdAt: calledAt = Infinity } = cancel;
  const wasPushedBefore = (job: JobHeader): boolean => {
    if (hasSameOrigin(job.id, cancel.id)) return job.id < cancel.id;
    // A job that came through the outbox may have been stored after the call, so its time there counts.
    return (readMeta(job).outboxAt ?? job.createdAt - clockLead) <= calledAt;
  };
  await steer(store, { verb: 'cancel' }, target.filter, { only: wasPushedBefore });
}
