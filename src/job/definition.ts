import type { Duration } from '../support/duration.js';
import type { BatchContext, BatchItem, FailedContext, JobContext } from './context.js';
import type { DataSchema, DataSchemas } from './data-schema.js';
import type { Job } from './job.js';
import type { Backoff } from './retry.js';
import type { SignalSchemas } from './signals.js';
import type { Snooze } from './snooze.js';

export type Handler<Data, Returned, Signals extends SignalSchemas = SignalSchemas> = (
  data: Data,
  context: JobContext<Signals>,
) => Returned;

/** What a job gives its parent and `result`, for a handler that returns this. */
export type ResultOf<Returned> = Exclude<Awaited<Returned>, Snooze>;

type KeyOf<Data> = (data: Data) => string | number;

type NumberOf<Data> = number | ((data: Data) => number);

/** The starts in any span of `per` cost at most `max`, for each key. Limits with the same `name` are one. */
export interface RateLimit<Data, Text extends string = string> {
  max: NumberOf<Data>;
  per: Duration<Text>;
  /** Of one start. Default 1. */
  cost?: NumberOf<Data>;
  key?: KeyOf<Data>;
  name?: string;
}

/** At most `max` running for each key. Limits with the same `name` are one. */
export interface ConcurrencyLimit<Data> {
  max: NumberOf<Data>;
  key?: KeyOf<Data>;
  name?: string;
  /** Runs a key's jobs in the order stored. */
  ordered?: boolean;
}

/** Up to `size` jobs of one key run together: once that many are due, or `wait` after the oldest fell due. */
export interface BatchOptions<Data, Text extends string = string> {
  size: number;
  wait?: Duration<Text>;
  key?: KeyOf<Data>;
}

/** Returning completes the items that were not failed. Throwing fails the try of all. */
export type BatchHandler<Data> = (items: BatchItem<Data>[], context: BatchContext) => unknown;

export interface JobOptions<
  Input,
  Data,
  Signals extends SignalSchemas = SignalSchemas,
  Text extends string = string,
> {
  /** What is stored, so it has to stay the same while jobs wait. */
  name: string;
  /** Any Standard Schema, or `unchecked<T>()`. Left out, the job takes no data. */
  data?: DataSchema<Input, Data>;
  /** A schema for each signal that it waits for, by name. */
  signals?: DataSchemas<Signals>;
  /** Its queue when the push names none. */
  queue?: string;
  retry?: {
    /** Starts in all. */
    tries?: number | 'unlimited' | `${number}`;
    backoff?: Backoff<Text>;
    /** No retry starts later than this after the first start. */
    for?: Duration<Text>;
  };
  /** The limit for one try. Null lifts an inherited one. */
  timeout?: Duration<Text> | null;
  /** A job not started this long after it fell due fails as `expired`. */
  expires?: Duration<Text>;
  /** A push whose key is held stores nothing, and answers with the holder's id. `for` holds it on after a completion. */
  unique?: { until: 'started' | 'finished'; key?: KeyOf<Data>; for?: Duration<Text> };
  /** The application's own names for the job, such as `order:42`, by which it can be found and steered. */
  tags?: (data: Data) => readonly string[];
  /** How long a completed job and its result are kept. By default it is deleted. */
  keep?: Duration<Text>;
  /** How long a failed job is kept. By default it stays until it is retried or forgotten. */
  keepFailed?: Duration<Text>;
  /** Keeps the last 100 lines given to its `log` with the job. */
  keepLog?: boolean;
  /** Paths in its data, such as `card.number`, that the CLI and the dashboard hide. */
  redact?: readonly string[];
  /** Runs, as a job of its own, when this one is given up on. */
  onFailed?: (data: Data, context: FailedContext) => unknown;
  /** A whole number; higher starts first. */
  priority?: number;
  /** With a list, a job starts when all of them allow it. */
  rateLimit?: RateLimit<Data, Text> | readonly RateLimit<Data, Text>[];
  concurrency?: ConcurrencyLimit<Data> | readonly ConcurrencyLimit<Data>[];
  /** Keys take turns within a queue, in proportion to their `weight`, which is 1 by default. */
  fair?: { key: KeyOf<Data>; weight?: NumberOf<Data> };
  /** Pushes collapse into one job with the latest data, `wait` after the last. */
  debounce?: { wait: Duration<Text>; maxWait?: Duration<Text>; key?: KeyOf<Data> };
}

/** A job without a handler, which an application can push without importing what the handler needs. */
export interface JobDeclaration<Input, Data, Signals extends SignalSchemas = SignalSchemas> extends Job<
  Input,
  unknown,
  Signals
> {
  implement<Returned>(handle: Handler<Data, Returned, Signals>): Job<Input, ResultOf<Returned>, Signals>;
}

export interface BatchDeclaration<Input, Data> extends Job<Input, void> {
  implement(handleBatch: BatchHandler<Data>): Job<Input, void>;
}
