import type { Failure } from '../job/errors.js';
import type { JobLimits } from '../job/limits.js';
import type { CommittedEnd } from '../job/meta.js';
import type { JobPatch, NewJob } from '../store/jobs.js';
import type { RecordChange } from '../store/records.js';
import type { When } from '../support/duration.js';

/** How a job is tried, as the worker's code has it. */
export interface RetryRules {
  tries: number;
  retryFor: number | undefined;
  pauseAfter(attempt: number): number;
}

/** What a paused job waits for. It stays paused only while `unchanged` is so. */
export interface Wait {
  step: string;
  until: number | null;
  unchanged?: RecordChange;
}

/** Another place among the limited jobs: `dueAt` is where it stands, and `limits` say why. */
export interface Placement {
  dueAt?: number;
  limits?: JobLimits;
}

/** For an event that can give the job up. */
interface MayFail {
  /** The job's data, if it has an `onFailed` to run. */
  onFailedData: string | undefined;
}

/** Everything that can happen to a job once it is stored, with what has to be known about it. */
export interface EventDetails {
  // While its handler runs.
  /** Its first start has lasted long enough to be written down, for `retry.for`. */
  startNoted: { startedAt: number };
  progressReported: { value: string };
  /** All of its log that is kept. */
  logged: { value: string };
  /** A step that `isFinished` gives the job its tries afresh. */
  stepKept: { records: RecordChange[]; add: NewJob[]; isFinished: boolean; hasRetryFor: boolean };

  // When its try is over.
  /** `result` is JSON, and undefined where there is none or nobody needs it. */
  returned: {
    result?: string | undefined;
    badResult?: string | undefined;
    keep?: number | undefined;
    holdsKeyFor?: number | undefined;
  };
  tryFailed: MayFail & {
    failure: Failure;
    attempt: number;
    startedAt: number | undefined;
    isPermanent: boolean;
    rules: RetryRules;
  };
  snoozed: { until: When; startedAt: number; holdsRateLimit: boolean };
  paused: { waits: readonly Wait[] };
  /** Reported by a parent process, which does not have the retry rules. */
  workerDied: { failure: Failure };
  /** The handler of a job that its worker no longer holds has ended. */
  handlerEnded: object;

  // When it was taken and cannot start.
  /** It waits in its worker to run alone or for its batch to end, or that wait is over. A crash meanwhile costs it no try. */
  setAside: { isWaiting: boolean };
  /**
   * It goes back without using a try, to its place or until that time. `limits` replace those that it was pushed
   * with. `waitsForHandler` is for a retry whose cancelled handler is still running.
   */
  givenBack: { until?: number; limits?: JobLimits; unreadableSince?: number; waitsForHandler?: true };
  /** It fails without starting. If no failure is given, its last one is the reason. */
  rejected: MayFail & { failure: Failure | undefined };
  /** A debounced job whose key has been pushed again since it first started. */
  superseded: { isKept: boolean };
  /** A transaction has cancelled it. */
  foundCancelled: { hasStarted?: boolean };

  // While it waits.
  /** `call` is unique to the caller, which can then tell its own write from that of another worker. */
  expired: MayFail & { call?: string };
  /** What it waits for has happened, such as a signal or the end of its children. `records` say what. */
  woken: { records?: RecordChange[] };
  /** The same has happened to a job that does not wait for it yet, so only the records are written. */
  notified: { records?: RecordChange[] };
  /** Its limits may have room, so it is shown to workers. */
  offered: Placement & { lane?: JobPatch['lane']; line?: string | null };
  /** A limit holds it back, until that time or until it is offered again. */
  heldBack: Placement & { lane: JobPatch['lane']; line: string | null; until: number | undefined };
  /** It was reached in its lane before it was due. */
  reachedEarly: object;
  /** A deploy has given it other limits, and so another lane. */
  regrouped: { limits: JobLimits };

  // While it is held for its transaction.
  holdRenewed: { for: number };
  /** The transaction has committed, so the job takes the place of its held form, as if it were pushed now. */
  confirmed: { job: NewJob };
  /** The transaction was rolled back, or the job is no longer needed. */
  withdrawn: object;

  /** Inside an application's transaction, where only the job's own row can be written. */
  endCommitted: { end: CommittedEnd };

  // At the application's or an operator's word.
  cancelled: object;
  retried: object;
  forgotten: object;
  purged: object;
  /** `call` is the same for all jobs that are moved together. */
  rescheduled: { dueAt: number; call: string };
}

export type EventType = keyof EventDetails;

export type JobEvent<Type extends EventType = EventType> = {
  [Each in Type]: { type: Each } & EventDetails[Each];
}[Type];
