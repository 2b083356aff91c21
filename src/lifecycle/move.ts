import type { Failure } from '../job/errors.js';
import type { JobMeta, Start } from '../job/meta.js';
import type { JobHeader, JobPatch, NewJob } from '../store/jobs.js';
import type { RecordChange, RecordRef } from '../store/records.js';
import type { JobEvent } from './events.js';

export type Patch = Omit<JobPatch, 'meta'> & { meta?: JobMeta | undefined };

/** How a job ended. */
export type Ending = { result: string | undefined } | Failure;

/** The store's time: `now` is never ahead of it, and `after` never behind. */
export interface Clock {
  now(): number;
  after(delay: number): number;
}

/** A job as it was last seen. */
export interface Subject {
  job: JobHeader & { abandoned?: boolean };
  meta: JobMeta;
  /** Set if this process has started a try of it. */
  readonly start?: Start | undefined;
}

/** A job's next state, with all that has to happen in the same atomic step. */
export interface Transition {
  /** Null deletes the job. Undefined leaves it alone, whatever has become of it. */
  set: Patch | null | undefined;
  add?: readonly NewJob[] | undefined;
  records?: readonly RecordChange[] | undefined;
  ending?: Ending | undefined;
  /** After a failed try: the backoff until the next. */
  pause?: number | undefined;
}

/** A transition on its way to the store. It applies only while the job's token is still the one seen. */
export interface Move extends Subject {
  event: JobEvent;
  transition: Transition;
  /**
   * - `unwritten`: it has to be written, or written again.
   * - `applied`: the store has accepted it.
   * - `stale`: the job has moved on, or is gone. `current` is what it is now.
   * - `declined`: it can never apply, for the reason in `error`.
   */
  status: 'unwritten' | 'applied' | 'stale' | 'declined';
  current?: JobHeader | null;
  error?: unknown;
  /** With `handlerEnded`: a cancel is what took the job from its worker. */
  wasCancelled?: boolean;
  /** It was sent and no answer came, so it may have applied. */
  isInDoubt?: boolean;
  /** After this time of `performance.now()` another worker may have ended the job, so that it is gone shows nothing. */
  heldUntil?: number;
}

export function endsJob({ set, ending }: Transition): boolean {
  return set === null || ending !== undefined;
}

/** The job gets an ending, or loses the one that it had. */
export function changesEnding({ transition, event }: Move): boolean {
  return transition.ending !== undefined || event.type === 'retried';
}

export function clockAt(now: number): Clock {
  return { now: () => now, after: (delay) => now + delay };
}

export function resultRecord(id: string): RecordRef {
  return { group: id, key: 'result' };
}

export function progressRecord(id: string): RecordRef {
  return { group: id, key: 'progress' };
}

export function logRecord(id: string): RecordRef {
  return { group: id, key: 'log' };
}
