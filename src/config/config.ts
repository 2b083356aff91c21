import type { Carry } from '../job/carry.js';
import type { Middleware } from '../job/context.js';
import type { JobListeners } from '../job/events.js';
import type { Job } from '../job/job.js';
import type { Backoff } from '../job/retry.js';
import type { ScheduleEntry } from '../job/schedule/entry.js';
import type { Store } from '../store/contract.js';
import type { Duration } from '../support/duration.js';
import type { Logger } from '../support/logger.js';
import { readSettings } from './settings.js';

/** A positive whole number. Text is accepted, since it often comes from the environment. */
export type Count = number | string;

/** What a supervisor can set for its own workers. */
export interface WorkerConfig<Text extends string = string> {
  /** Processes: a number, or bounds to scale between. Default 1. */
  workers?: Count | { min: Count; max: Count } | undefined;
  /** Jobs at a time in each process. Default 1. */
  concurrency?: Count | undefined;
  /** Starts in all, or `'unlimited'`. Default 3. */
  tries?: Count | undefined;
  /** Default `['10s', '60s']`. */
  backoff?: Backoff<Text> | undefined;
  /** How long a lease lasts unrenewed. Default 90 s. */
  retryAfter?: Duration<Text> | undefined;
  /** The limit for one try. Default none. */
  timeout?: Duration<Text> | null | undefined;
  /** How long a completed job and its result are kept. By default it is deleted. */
  keep?: Duration<Text> | undefined;
  /** How long a failed job is kept. By default it stays until it is retried or forgotten. */
  keepFailed?: Duration<Text> | undefined;
  /** The longest wait between looks when idle. Default 1 s. */
  sleep?: Duration<Text> | undefined;
  /** For a running job at shutdown, and for one past its timeout. Default 30 s. */
  grace?: Duration<Text> | undefined;
  /** A worker whose event loop has not turned for this long is ended. Default 10 min. */
  maxBlocked?: Duration<Text> | undefined;
  /** A worker that uses more, such as `'512MB'`, is replaced between jobs. Default none. */
  maxMemory?: number | string | undefined;
}

export interface SupervisorConfig<Text extends string = string> extends WorkerConfig<Text> {
  /** In order: each is emptied before the next is looked at. */
  queues?: readonly string[] | string | undefined;
}

/** A key is 32 bytes in base64. Undefined is accepted as a type, for `process.env`, and refused at start. */
export interface EncryptionConfig {
  /** The first encrypts, and all of them decrypt. */
  keys: readonly (string | undefined)[];
  /** Hashes unique, debounce and limit keys, so it should never change. Default: the last of `keys`. */
  hashKey?: string | undefined;
}

export interface Config<Text extends string = string> extends WorkerConfig<Text> {
  /** A URL or a `Store`. Left out, a SQLite file in the project, except in production. */
  store?: string | Store | undefined;
  /** The application's database, where `within` puts jobs on their way to a store that is elsewhere. */
  outbox?: string | Store | undefined;
  /** Of tables and keys. Default `drayq`. */
  prefix?: string | undefined;
  /** The PostgreSQL schema. */
  schema?: string | undefined;
  /** Pushed to and taken from when none is named. Default `default`. */
  queue?: string | undefined;
  /** A list, or a function that loads a list or a module of jobs, which only workers call. */
  jobs?: readonly Job[] | (() => unknown);
  /** Made once in each worker process, and disposed at exit. */
  services?: () => unknown;
  /** `AsyncLocalStorage`s, by name, whose values at a push are in force again when the job runs. */
  carry?: Carry | undefined;
  middleware?: Middleware | readonly Middleware[];
  events?: JobListeners;
  schedule?: readonly ScheduleEntry[];
  supervisors?: Record<string, SupervisorConfig<Text>>;
  /** Encrypts what jobs hold before it reaches the store. */
  encryption?: EncryptionConfig | undefined;
  /** Default 1 MiB. */
  maxDataSize?: number | string | undefined;
  logger?: Logger | undefined;
}

/** Checks a config, and gives it back. */
export function defineConfig<Text extends string = string>(config: Config<Text>): Config {
  readSettings(config);
  return config as Config;
}
