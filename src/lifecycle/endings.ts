import type { Failure } from '../job/errors.js';
import { onFailedName } from '../job/on-failed.js';
import { writeMeta, type FailedTry, type JobMeta } from '../job/meta.js';
import { NEVER, type NewJob, type StoredJob } from '../store/jobs.js';
import type { RecordRef } from '../store/records.js';
import { newId } from '../support/ids.js';
import type { Transition } from './transition.js';

const FAILURES_KEPT = 5;

export function resultRecord(id: string): RecordRef {
  return { group: id, key: 'result' };
}

export function progressRecord(id: string): RecordRef {
  return { group: id, key: 'progress' };
}

export function withFailure(meta: JobMeta, failed: FailedTry): JobMeta {
  return { ...meta, failures: [...(meta.failures ?? []).slice(1 - FAILURES_KEPT), failed] };
}

/** What is still worth knowing about a job that has ended. */
const LASTING = [
  'keeps',
  'hasOnFailed',
  'isOrdered',
  'key',
  'expiresIn',
  'revivals',
  'firstDueAt',
  'failures',
  'parent',
  'givenUp',
  'hasSteps',
  'trace',
] as const satisfies (keyof JobMeta)[];

function lasting(meta: JobMeta): JobMeta {
  const kept: Record<string, unknown> = {};
  for (const field of LASTING) if (meta[field] !== undefined) kept[field] = meta[field];
  return kept;
}

export interface Completion {
  result: string | undefined;
  badResult?: string | undefined;
  keep: number | undefined;
  now: number;
}

export function completed(
  job: StoredJob,
  meta: JobMeta,
  { result, badResult, keep, now }: Completion,
): Transition {
  if (!keep) return { job, meta, set: null, ending: { result } };
  const kept = { ...lasting(meta), completedAt: now, badResult };
  return {
    job,
    meta,
    set: { state: 'completed', at: Math.min(now + keep, NEVER), lane: null, expiresAt: null, meta: kept },
    ending: { result },
    records: result === undefined ? undefined : [{ ...resultRecord(job.id), value: result }],
  };
}

export interface GivingUp {
  /** The last says why. */
  failures: JobMeta['failures'];
  attempts: number;
  hasOnFailed: boolean;
  now: number;
}

export function failed(
  job: StoredJob,
  meta: JobMeta,
  { failures = [], attempts, hasOnFailed, now }: GivingUp,
): Transition {
  const { reason, error } = failures.at(-1)!;
  return {
    job,
    meta,
    set: {
      state: 'failed',
      at: now,
      attempts,
      lane: null,
      expiresAt: null,
      meta: { ...lasting(meta), failures },
    },
    ending: { reason, error },
    add: hasOnFailed ? [onFailedJob(job, meta, { reason, error }, attempts)] : undefined,
  };
}

function onFailedJob(
  job: StoredJob,
  { trace, firstDueAt }: JobMeta,
  failure: Failure,
  attempts: number,
): NewJob {
  const { id, queue, name, data, priority, dueAt } = job;
  const meta = writeMeta({ trace, givenUp: { id, attempts, dueAt: firstDueAt ?? dueAt, ...failure } });
  const atOnce = { dueAt: null, delay: 0, expiresIn: null, key: null, lane: null };
  return { id: newId(), queue, name: onFailedName(name), data, meta, priority, ...atOnce };
}

/** From the failed list back to the queue, with all its tries, a new `expires` and its unique key. */
export function revived(job: Transition['job'], meta: JobMeta, now: number): Transition {
  const firstDueAt = meta.firstDueAt ?? job.dueAt;
  // One that was cancelled during its delay still has to wait for its time.
  const dueAt = Math.max(now, firstDueAt);
  const expiresAt = meta.expiresIn === undefined ? null : dueAt + meta.expiresIn;
  return {
    job,
    meta,
    set: {
      state: dueAt > now ? 'delayed' : 'pending',
      at: dueAt,
      dueAt,
      attempts: 0,
      expiresAt,
      key: meta.key,
      meta: {
        ...lasting(meta),
        failures: undefined,
        firstDueAt,
        revivals: (meta.revivals ?? 0) + 1,
      },
    },
    reopens: true,
  };
}
