// The queue as applications and handlers see it.
import type { Duration } from '../support/duration.js';
import type { FailureReason, JobError } from './errors.js';
import type { Job } from './job.js';
import type { Pusher } from './pusher.js';
import type { Schedules } from './schedule/schedules.js';
import type { SignalArguments, SignalSchemas } from './signals.js';

export const JOB_STATES = [
  'pending',
  'delayed',
  'waiting',
  'running',
  'failed',
  'cancelled',
  'completed',
] as const;

/** `waiting` is held back by a limit, or paused at a step. */
export type JobState = (typeof JOB_STATES)[number];

/** Why a job is `waiting`. `per` is in milliseconds. `cost` is the job's own, if the limit has one. */
export type WaitingOn =
  | { kind: 'rate-limit'; limit: { max: number; per: number }; cost?: number }
  | { kind: 'concurrency'; limit: { max: number } }
  | { kind: 'turn' }
  | { kind: 'batch' }
  | { kind: 'sleep'; step: string; until: Date }
  | { kind: 'signal'; step: string; until: Date | null }
  | { kind: 'children'; step: string; ended: number; total: number };

export interface FailedTryInfo extends JobError, Pick<JobInfo, 'startedAt' | 'worker'> {
  attempt: number;
  /** When it failed. */
  at: Date;
  reason: FailureReason;
}

export interface LogLine {
  at: Date;
  attempt: number;
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
  fields: Record<string, unknown>;
}

export interface JobInfo {
  id: string;
  /** The job's name. */
  job: string;
  queue: string;
  /** As it was pushed. A list leaves out data over 8 KiB, which `find` gives. */
  data: unknown;
  /** The values of the config's `carry` at its push. */
  carried: Record<string, unknown>;
  state: JobState;
  tags: string[];
  /** The id of the job whose step pushed it. */
  parent: string | null;
  priority: number;
  attempts: number;
  pushedAt: Date;
  dueAt: Date;
  /** When its latest try started. */
  startedAt: Date | null;
  /** The process of that try, as `host:pid`. */
  worker: string | null;
  /** When it failed, was cancelled or completed. */
  endedAt: Date | null;
  waitingOn: WaitingOn | null;
  /** Why it failed, or `cancelled`. */
  reason: FailureReason | null;
  /** Of its last failed try. */
  error: JobError | null;
  /** Its last failed tries, oldest first. */
  errors: FailedTryInfo[];
  progress: unknown;
  result: unknown;
  /** With `keepLog`: its last lines, oldest first. */
  log: LogLine[];
}

export interface ListedJobInfo extends JobInfo {
  /** Its place in the list, for `after`. It works in any process, and also once the job has moved or gone. */
  cursor: string;
}

/** The jobs that match all that is given. */
export interface JobFilter {
  tag?: string | undefined;
  /** A job's definition, or its name. */
  job?: Job | string | undefined;
  queue?: string | undefined;
  state?: JobState | undefined;
}

export interface JobQuery extends JobFilter {
  /** Default 50, at most 10,000. */
  limit?: number | undefined;
  /** The `cursor`, or the id, of the last job of the page before. */
  after?: string | undefined;
}

export type Counts = Record<string, Record<JobState, number>>;

export interface SteerOptions {
  /** Called after each batch, with how many jobs it has acted on so far. */
  onProgress?: ((done: number) => void) | undefined;
}

export interface BulkOptions extends SteerOptions {
  /** Narrows `'all'`. */
  queue?: string | undefined;
}

export interface WorkOptions {
  /** In order. Left out, with `concurrency` too, it works as each of the config's supervisors would. */
  queues?: readonly string[] | string | undefined;
  concurrency?: number | string | undefined;
  /** Runs what is due, then stops. */
  stopWhenEmpty?: boolean | undefined;
  /** Stops it gracefully. */
  signal?: AbortSignal | undefined;
}

export interface TransactionPusher extends Pusher {
  /** Cancels a job, or the jobs of a filter that were pushed before this call, if the transaction commits. */
  cancel(idOrFilter: string | JobFilter): Promise<void>;
}

export interface Queue extends Pusher {
  /** Pushes and cancels that commit or roll back with a transaction of the application's driver or ORM. */
  within(transaction: object): TransactionPusher;
  /**
   * Runs a function that holds a whole transaction, and then releases what it pushed `within` that to a
   * store that is elsewhere, if it committed. Rejects with an `UnsentJobsError` if they are still held.
   */
  afterCommit<Result>(work: () => Result): Promise<Awaited<Result>>;

  /** Null if there is no such job, as after it has completed without `keep`. */
  find(id: string): Promise<JobInfo | null>;
  /** By state, and within a state in the order that they will run or have ended. */
  jobs(query?: JobQuery): Promise<ListedJobInfo[]>;
  count(filter?: JobFilter): Promise<number>;
  counts(): Promise<Counts>;

  /** Gives a failed or cancelled job, or `'all'` failed ones, its tries again. Resolves with how many it retried. */
  retry(id: string, options?: BulkOptions): Promise<number>;
  /** Retries the failed jobs of a filter, or with `state: 'cancelled'` the cancelled ones. */
  retry(filter: JobFilter, options?: SteerOptions): Promise<number>;
  /** Deletes a job that has ended, or `'all'` failed ones. Resolves with how many it deleted. */
  forget(id: string, options?: BulkOptions): Promise<number>;
  /** Deletes the failed, cancelled and kept jobs of a filter. */
  forget(filter: JobFilter, options?: SteerOptions): Promise<number>;
  /** Cancels a job and its children. False if it has ended or does not exist. */
  cancel(id: string): Promise<boolean>;
  /** Cancels the jobs of a filter, and their children. Resolves with how many of the filter it cancelled. */
  cancel(filter: JobFilter, options?: SteerOptions): Promise<number>;
  /** Makes jobs that wait to start due after a wait, or at a date. Resolves with how many it moved. */
  reschedule<Text extends string = string>(
    idOrFilter: string | JobFilter,
    wait: Duration<Text> | Date,
    options?: SteerOptions,
  ): Promise<number>;
  /** Cancels and deletes jobs in any state. Resolves with how many it deleted. */
  purge(idOrFilter: string | JobFilter, options?: SteerOptions): Promise<number>;
  /** Once this resolves, no worker takes a job from the queue. */
  pause(queue: string): Promise<void>;
  resume(queue: string): Promise<void>;

  /** Answers a job's `step.waitFor`, early or not. False if the job has ended or does not exist. */
  signal(id: string, name: string, value?: unknown): Promise<boolean>;
  /** The same, with the name and the value checked against the job's `signals`. */
  signal<Signals extends SignalSchemas, Name extends keyof Signals & string>(
    job: Job<never, unknown, Signals>,
    id: string,
    name: Name,
    ...rest: SignalArguments<Signals[Name]>
  ): Promise<boolean>;
  /** Waits for what a job with `keep` returns. Rejects if it fails. */
  result<Result = unknown, Text extends string = string>(
    id: string,
    options?: { timeout?: Duration<Text> },
  ): Promise<Result>;
  /** The same, with the type that the job's handler returns. */
  result<Result, Text extends string = string>(
    job: Job<never, Result>,
    id: string,
    options?: { timeout?: Duration<Text> },
  ): Promise<Result>;
  /** Yields the job now and whenever its state or progress changes, until it has ended or the signal aborts. */
  watch(id: string, options?: { signal?: AbortSignal | undefined }): AsyncIterableIterator<JobInfo>;

  /** The entries that push jobs by the clock: the config's, and those that are set at run time. */
  readonly schedules: Schedules;

  /** Works in this process, and resolves with how many jobs it ran once it has stopped. */
  work(options?: WorkOptions): Promise<{ ran: number }>;
  /** Stops `work`, finishes the pushes under way, and disconnects. */
  close(): Promise<void>;
}
