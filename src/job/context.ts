import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { MaybePromise } from '../support/async.js';
import type { Duration } from '../support/duration.js';
import type { Logger } from '../support/logger.js';
import type { Failure, JobFailedError } from './errors.js';
import type { Job } from './job.js';
import type { PushArguments, PushOptions } from './pusher.js';
import type { Queue } from './queue.js';
import type { SignalSchemas } from './signals.js';
import type { Snooze } from './snooze.js';

/**
 * Augment this to type the services that handlers get:
 *
 * ```ts
 * declare module 'drayq' {
 *   interface Register { services: Awaited<ReturnType<typeof createServices>> }
 * }
 * ```
 */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- it exists to be augmented
export interface Register {}

export type Services = Register extends { services: infer Registered } ? Registered : Record<string, unknown>;

export interface RunningJob {
  id: string;
  name: string;
  queue: string;
  /** Starts at 1. */
  attempt: number;
  dueAt: Date;
}

export interface ChildOptions extends PushOptions {
  /** In place of the queue that the job names. */
  queue?: string;
}

export type Settled<Result> =
  { status: 'fulfilled'; value: Result } | { status: 'rejected'; reason: JobFailedError };

interface WaitForAny {
  <Value = unknown, Text extends string = string>(
    name: string,
    options: { timeout: Duration<Text> | Date },
  ): Promise<Value | undefined>;
  <Value = unknown>(name: string): Promise<Value>;
}

interface WaitForDeclared<Signals extends SignalSchemas> {
  <Name extends keyof Signals & string, Text extends string = string>(
    name: Name,
    options: { timeout: Duration<Text> | Date },
  ): Promise<StandardSchemaV1.InferOutput<Signals[Name]> | undefined>;
  <Name extends keyof Signals & string>(name: Name): Promise<StandardSchemaV1.InferOutput<Signals[Name]>>;
}

/** Steps keep a job's progress: the handler is replayed from the top, and finished steps answer at once. */
export interface Step<Signals extends SignalSchemas = SignalSchemas> {
  /** Runs `work` and keeps what it returns, which has to be plain JSON. */
  run<Result>(name: string, work: () => MaybePromise<Result>): Promise<Result>;
  /** Pauses the job without holding a worker. */
  sleep<Text extends string = string>(name: string, wait: Duration<Text> | Date): Promise<void>;
  /** Pauses until `queue.signal` sends this name, and gives the value; undefined after the timeout. */
  waitFor: string extends keyof Signals ? WaitForAny : WaitForDeclared<Signals>;
  /** Pushes another job, and pauses until its result is there. */
  call<Input, Result>(
    name: string,
    job: Job<Input, Result>,
    ...rest: PushArguments<NoInfer<Input>, ChildOptions>
  ): Promise<Result>;
  /** Pushes a job for each item and pauses until all have ended. Throws if any has failed. */
  all<Input, Result>(
    name: string,
    job: Job<Input, Result>,
    items: Iterable<NoInfer<Input>>,
    options?: ChildOptions,
  ): Promise<Result[]>;
  /** Like `all`, but reports each job's outcome. */
  allSettled<Input, Result>(
    name: string,
    job: Job<Input, Result>,
    items: Iterable<NoInfer<Input>>,
    options?: ChildOptions,
  ): Promise<Settled<Result>[]>;
}

export interface JobContext<Signals extends SignalSchemas = SignalSchemas> {
  readonly job: RunningJob;
  /** Aborts on a timeout, a lost lease, a cancel, and when the grace of a shutdown runs out. */
  readonly signal: AbortSignal;
  readonly log: Logger;
  readonly services: Services;
  readonly queue: Queue;
  readonly step: Step<Signals>;
  /** Reports plain JSON for `find` and the dashboard. It need not be awaited. */
  readonly progress: (value: unknown) => Promise<void>;
  /**
   * Completes the job if and only if this transaction, in the store's database, commits. It throws if the worker
   * no longer holds the job. A `result` is committed with it, in place of what the handler returns.
   */
  readonly completeWithin: (transaction: object, result?: unknown) => Promise<void>;
  /** `return snooze('30s')` puts the job back without using a try. `rateLimit` holds back its whole key too. */
  readonly snooze: <Text extends string = string>(
    wait: Duration<Text> | Date,
    options?: { rateLimit?: boolean },
  ) => Snooze;
}

/** One job of a batch. */
export interface BatchItem<Data> {
  readonly data: Data;
  readonly job: RunningJob;
  /** Fails this job's try, whatever becomes of the others. */
  readonly fail: (error: unknown) => void;
}

/** `signal` aborts on a cancel only once every job of the batch has been cancelled. */
export type BatchContext = Pick<JobContext, 'signal' | 'log' | 'services' | 'queue' | 'snooze'>;

/** `job` is the job that was given up on. */
export interface FailedContext
  extends Pick<JobContext, 'job' | 'signal' | 'log' | 'services' | 'queue'>, Failure {}

/** Wraps each try. `next` runs the rest of it, with other services if they are given. */
export type Middleware = (
  context: Omit<JobContext, 'step'> & { /** What the handler is given. */ readonly data: unknown },
  next: (scope?: { services: Services }) => Promise<unknown>,
) => MaybePromise<unknown>;
