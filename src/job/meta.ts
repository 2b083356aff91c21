import type { Failure } from './errors.js';
import type { JobLimits } from './limits.js';

/** When and where a try started. */
export interface Start {
  at: number;
  /** The process, as `host:pid`. */
  worker?: string | undefined;
}

export interface FailedTry extends Failure {
  attempt: number;
  start?: Start | undefined;
  at: number;
}

/** What a process needs of the definition even if it does not have the job's code. */
export interface DefinitionMeta {
  readonly keeps?: true | undefined;
  readonly hasOnFailed?: true | undefined;
  readonly expiresIn?: number | undefined;
}

/** What has happened to the job so far. */
export interface HistoryMeta {
  /** Its last failed tries, oldest first. Once it has failed, the last one says why. */
  readonly failures?: readonly FailedTry[] | undefined;
  readonly lastStart?: Start | undefined;
  /** Where `retry.for` counts from. */
  readonly firstStart?: number | undefined;
  /** The due time of its push, once a retry or a snooze has given it another. */
  readonly firstDueAt?: number | undefined;
  /** How often `retry` has brought it back, and when it last did. */
  readonly revivals?: number | undefined;
  readonly revivedAt?: number | undefined;
  /** Its last try ended with its process. The next worker to take it applies the retry rules. */
  readonly lostTry?: Failure | undefined;
  /** Its worker holds it until it can run alone, or for the permits of its batch, and has not started it. */
  readonly isSetAside?: true | undefined;
  /** Since when each worker that took it has been unable to read it. */
  readonly unreadableSince?: number | undefined;
  /** It was cancelled while it ran, and that handler may not have ended. */
  readonly mayStillRun?: true | undefined;
  /** The call that last rescheduled or expired it, by which that call knows its own work. */
  readonly movedBy?: string | undefined;
}

export interface UniqueMeta {
  readonly key: string;
  readonly kind: 'started' | 'finished' | 'debounce';
  readonly hasStarted?: true | undefined;
}

export interface StepsMeta {
  /** The steps at which it has paused; true where they are too many to list. */
  readonly waitsFor?: readonly string[] | true | undefined;
}

/** Of a job that was cancelled or has completed, whose `at` says when it is deleted. */
export interface EndMeta {
  readonly at: number;
  /** Why its result could not be kept. */
  readonly badResult?: string | undefined;
}

/** Of a job that must not run as it stands. Its `expiresAt` says when it fails, unless it is confirmed first. */
export interface HeldMeta {
  /** What it fails with. Default `unconfirmed`. */
  readonly failure?: Failure | undefined;
  /** As it was pushed. */
  readonly dueAt?: number | undefined;
  readonly delay?: number | undefined;
}

/** An end that an application's transaction has committed. Workers carry it out, with all that follows from it. */
export type CommittedEnd =
  /** `heldUnder` is the token that its worker had, if it was running. */
  | { readonly as: 'cancelled'; readonly heldUnder?: string | undefined }
  | { readonly as: 'completed'; readonly returned: { result?: string | undefined } };

/** What drayq remembers about a job beside its data, in a part for each feature. A plain job has none. */
export interface JobMeta {
  readonly definition?: DefinitionMeta | undefined;
  readonly history?: HistoryMeta | undefined;
  readonly end?: EndMeta | undefined;
  readonly held?: HeldMeta | undefined;
  readonly committedEnd?: CommittedEnd | undefined;
  /** On a job that was pushed from SQL: which database's inbox, and the row's number there. */
  readonly inboxRow?: { source: string; number: number } | undefined;
  /** On a job that came through the outbox: when it was pushed, on the outbox's clock. */
  readonly outboxAt?: number | undefined;
  readonly tags?: readonly string[] | undefined;
  /** The paths of its data that operators are not shown. */
  readonly redact?: readonly string[] | undefined;
  readonly unique?: UniqueMeta | undefined;
  readonly limits?: JobLimits | undefined;
  /** Present once it has kept a step. */
  readonly steps?: StepsMeta | undefined;
  readonly parent?: { id: string; step: string } | undefined;
  /** On a job that runs `onFailed`: the job that was given up on. */
  readonly givenUp?: (Failure & { id: string; attempts: number; dueAt: number }) | undefined;
  /** On a job that a schedule has pushed: the id of the entry's row. */
  readonly schedule?: { entry: string } | undefined;
  /** The values of the config's `carry` at its push, as JSON. */
  readonly carried?: string | undefined;
  /** The trace context of its push. */
  readonly trace?: Record<string, string> | undefined;
}

export function withHistory(meta: JobMeta, changes: HistoryMeta): JobMeta {
  const history = { ...meta.history, ...changes };
  return {
    ...meta,
    history: Object.values(history).some((value) => value !== undefined) ? history : undefined,
  };
}

export function lastFailure(meta: JobMeta): FailedTry | undefined {
  return meta.history?.failures?.at(-1);
}

/** When a held job's push asked for it to fall due. Undefined for any other job. */
export function heldDueAt({ createdAt }: { createdAt: number }, { held }: JobMeta): number | undefined {
  return held && (held.dueAt ?? createdAt + (held.delay ?? 0));
}
