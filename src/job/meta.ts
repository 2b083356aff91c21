import type { Failure } from './errors.js';

export interface FailedTry extends Failure {
  attempt: number;
  at: number;
}

/** What drayq remembers about a job beside its data. A plain job that has not failed has none. */
export interface JobMeta {
  /** Its definition has these, which a process without the definition needs to know. */
  readonly keeps?: true | undefined;
  readonly hasOnFailed?: true | undefined;
  readonly isOrdered?: true | undefined;
  /** What a retry from the failed list restores. */
  readonly key?: string | undefined;
  readonly expiresIn?: number | undefined;

  /** The key that its first take removes, to be put back if that take does not start it. */
  readonly keyUntilStart?: string | undefined;
  /** How often it has come back from the failed list. */
  readonly revivals?: number | undefined;

  /** The due time of its push, once a retry or a snooze has given it another. */
  readonly firstDueAt?: number | undefined;
  /** Where `retry.for` counts from. */
  readonly firstStart?: number | undefined;
  /** Its last failed tries, oldest first. Once it has failed, the last one says why. */
  readonly failures?: readonly FailedTry[] | undefined;
  /** Its last start ended with its process; the next worker to take it applies the retry rules. */
  readonly lost?: Failure | undefined;
  /** Since when workers have been unable to read it. */
  readonly unreadableSince?: number | undefined;
  readonly completedAt?: number | undefined;
  /** Why its result could not be kept. */
  readonly badResult?: string | undefined;

  /** The concurrency lane whose slot it keeps while it passes through a rate limit's lane. */
  readonly slot?: string | undefined;
  readonly parent?: { id: string; step: string } | undefined;
  /** On a job that runs `onFailed`: the job that was given up on. */
  readonly givenUp?: (Failure & { id: string; attempts: number; dueAt: number }) | undefined;
  readonly hasSteps?: true | undefined;
  /** The steps at which it has paused; true where they are too many to list. */
  readonly waitsFor?: readonly string[] | true | undefined;
  /** The trace context of its push. */
  readonly trace?: Record<string, string> | undefined;
}

const NO_META: JobMeta = Object.freeze({});

// Jobs that were pushed together mostly have the same.
let last = { text: '', meta: NO_META };

export function readMeta(job: { meta: string | null }): JobMeta {
  if (job.meta === null) return NO_META;
  try {
    if (job.meta !== last.text)
      last = { text: job.meta, meta: (JSON.parse(job.meta) as JobMeta | null) ?? NO_META };
    return last.meta;
  } catch {
    // One damaged row must not stop a worker.
    return NO_META;
  }
}

export function writeMeta(meta: JobMeta): string | null {
  const text = JSON.stringify(meta);
  return text === '{}' ? null : text;
}
