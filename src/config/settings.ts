import { carry } from '../job/carry.js';
import type { Middleware } from '../job/context.js';
import type { JobListeners } from '../job/events.js';
import { job, type Job } from '../job/job.js';
import { backoff, tries } from '../job/retry.js';
import { scheduleEntries } from '../job/schedule/entry.js';
import { encryption } from '../store/encryption/keyring.js';
import { duration, positiveDuration } from '../support/duration.js';
import { DrayqError } from '../support/errors.js';
import type { Logger } from '../support/logger.js';
import * as read from '../support/options.js';
import { byName } from './registry.js';

const processCount = read.wholeNumber(1, 1000);

export const workers: read.Reader<{ min: number; max: number }> = (value, where) => {
  const { min, max } = read.isObject(value)
    ? read.object({ min: processCount, max: processCount }, ['min', 'max'])(value, where)
    : { min: processCount(value, where), max: processCount(value, where) };
  return min <= max ? { min, max } : read.refuse(where, value, 'Give a min that is not above the max.');
};

export const concurrency = read.wholeNumber(1, 100_000);

export const queueList: read.Reader<string[]> = (value, where) => {
  const names = typeof value === 'string' ? value.split(',').map((name) => name.trim()) : value;
  if (!Array.isArray(names) || names.length === 0 || names.includes('')) {
    read.refuse(where, value, 'Give one queue or more, with a name at every comma.');
  }
  return [...new Set(read.listOf(read.name)(names, where))];
};

function atLeast(least: number, reader: read.Reader<number>, fix: string): read.Reader<number> {
  return (value, where) =>
    reader(value, where) >= least ? reader(value, where) : read.refuse(where, value, fix);
}

const workerFields = {
  workers,
  concurrency,
  tries,
  backoff,
  retryAfter: atLeast(100, positiveDuration, 'Give at least 100ms, so that a lease can be renewed in time.'),
  timeout: read.nullable(positiveDuration),
  keep: duration,
  keepFailed: read.nullable(positiveDuration),
  sleep: positiveDuration,
  grace: duration,
  maxBlocked: positiveDuration,
  maxMemory: read.nullable(atLeast(2 ** 20, read.byteSize, "Give a size with its unit, such as '512MB'.")),
};

export type WorkerSettings = { [Key in keyof typeof workerFields]: ReturnType<(typeof workerFields)[Key]> };

export const WORKER_DEFAULTS: WorkerSettings = {
  workers: { min: 1, max: 1 },
  concurrency: 1,
  tries: 3,
  backoff: [10_000, 60_000],
  retryAfter: 90_000,
  timeout: null,
  keep: 0,
  keepFailed: null,
  sleep: 1000,
  grace: 30_000,
  maxBlocked: 600_000,
  maxMemory: null,
};

const readSupervisor = read.object({ queues: queueList, ...workerFields });

export type SupervisorSettings = ReturnType<typeof readSupervisor>;

const supervisors: read.Reader<Map<string, SupervisorSettings>> = (value, where) => {
  if (!read.isObject(value) || value instanceof Map)
    read.refuse(where, value, "Give an object such as { mail: { queues: ['mail'] } }.");
  return new Map(
    Object.entries(value).map(([name, each]) => [name, readSupervisor(each, `${where}.${name}`)]),
  );
};

const identifier: read.Reader<string> = (value, where) =>
  typeof value === 'string' && /^[a-z][a-z0-9_]{0,29}$/.test(value)
    ? value
    : read.refuse(
        where,
        value,
        'Give up to 30 lower-case letters, digits and underscores, starting with a letter.',
      );

const jobs: read.Reader<Job[] | (() => unknown)> = (value, where) =>
  typeof value === 'function'
    ? (value as () => unknown)
    : [...byName(read.listOf(job)(value, where)).values()];

const middleware: read.Reader<Middleware[]> = (value, where) =>
  read.listOf(read.callback<Middleware>())([value].flat(), where);

const listener = read.callback<() => unknown>();
const events: read.Reader<JobListeners> = read.object({
  started: listener,
  completed: listener,
  retrying: listener,
  failed: listener,
  cancelled: listener,
});

const logger: read.Reader<Logger> = (value, where) => {
  const missing = ['info', 'warn', 'error', 'child'].find(
    (name) => typeof Object(value)[name] !== 'function',
  );
  if (missing)
    throw new DrayqError(`${where} has no ${missing} method. Give a logger that is shaped like pino.`);
  return value as Logger;
};

const maxDataSize: read.Reader<number> = (value, where) => {
  const bytes = read.byteSize(value, where);
  return bytes <= 8 * 2 ** 20
    ? bytes
    : read.refuse(where, value, "Give at most '8MiB', which every store can hold.");
};

// A store is checked at first use, so that a build step can import a config without the environment.
const checkedAtFirstUse: read.Reader<unknown> = (value) => value;

const readConfig = read.object({
  store: checkedAtFirstUse,
  outbox: checkedAtFirstUse,
  prefix: identifier,
  schema: identifier,
  queue: read.name,
  jobs,
  services: read.callback<() => unknown>(),
  carry,
  middleware,
  events,
  schedule: scheduleEntries,
  supervisors,
  encryption,
  maxDataSize,
  logger,
  ...workerFields,
});

type Given = ReturnType<typeof readConfig>;
type Defaulted =
  'prefix' | 'queue' | 'jobs' | 'middleware' | 'events' | 'schedule' | 'supervisors' | 'maxDataSize';

/**
 * A config once checked. The worker settings are only there where they were given, so that their
 * origin can be told; `store` and `outbox` are there, even if undefined, where the config names them.
 */
export type Settings = Given & Required<Pick<Given, Defaulted>>;

export function readSettings(config: unknown): Settings {
  // Taken for an empty config, a wrong import would send the jobs to the default store.
  if (config === undefined) read.refuse('config', config, 'Check how it is exported and imported.');
  const given = readConfig(config, 'config:');
  const named = ['store', 'outbox'].filter((key) => key in (config as object));
  return {
    prefix: 'drayq',
    queue: 'default',
    jobs: [],
    middleware: [],
    events: {},
    schedule: [],
    supervisors: new Map(),
    maxDataSize: 2 ** 20,
    ...Object.fromEntries(named.map((key) => [key, undefined])),
    ...given,
  };
}
