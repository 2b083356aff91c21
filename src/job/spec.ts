import { types } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { duration, positiveDuration } from '../support/duration.js';
import { DrayqError, messageOf } from '../support/errors.js';
import * as read from '../support/options.js';
import { noData } from './data.js';
import { LIMIT_OPTIONS } from './limit-options.js';
import { isPlainObject } from './plain-json.js';
import { redactedPaths } from './redact.js';
import { backoff, tries } from './retry.js';

export type KeyFunction = (data: unknown) => unknown;

/** A handler, whatever types its definition gave it. */
export type AnyHandler = (data: unknown, context: object) => unknown;

export const handler: read.Reader<AnyHandler> = (value, where) => {
  if (!types.isGeneratorFunction(value)) return read.callback<AnyHandler>()(value, where);
  throw new DrayqError(`${where} is a generator, so its code would never run. Use an async function.`);
};

export const priority = read.wholeNumber(-1_000_000, 1_000_000);

const key = read.callback<KeyFunction>();

const schema: read.Reader<StandardSchemaV1> = (value, where) =>
  typeof (value as Partial<StandardSchemaV1> | null)?.['~standard']?.validate === 'function'
    ? (value as StandardSchemaV1)
    : read.refuse(where, value, 'Give a Standard Schema, such as z.object({ … }), or unchecked<T>().');

const signals: read.Reader<ReadonlyMap<string, StandardSchemaV1>> = (value, where) =>
  isPlainObject(value) && !('~standard' in value)
    ? new Map(Object.entries(value).map(([name, each]) => [name, schema(each, `${where}.${name}`)]))
    : read.refuse(where, value, 'Give a schema for each name, such as { approval: z.boolean() }.');

const readOptions = read.object(
  {
    name: read.name,
    data: schema,
    signals,
    queue: read.name,
    retry: read.object({ tries, backoff, for: positiveDuration }),
    timeout: read.nullable(positiveDuration),
    expires: positiveDuration,
    unique: read.object({ until: read.oneOf('started', 'finished'), key, for: positiveDuration }, ['until']),
    tags: read.callback<KeyFunction>(),
    keep: duration,
    keepFailed: positiveDuration,
    keepLog: read.boolean,
    redact: redactedPaths,
    onFailed: handler,
    priority,
    ...LIMIT_OPTIONS,
    debounce: read.object({ wait: positiveDuration, maxWait: positiveDuration, key }, ['wait']),
    handle: handler,
    handleBatch: handler,
  },
  ['name'],
);

/** A definition once checked, with durations in milliseconds. */
export type JobSpec = ReturnType<typeof readOptions> & { data: StandardSchemaV1 };

export function readSpec(options: unknown): JobSpec {
  const name = read.isObject(options) && typeof options.name === 'string' && options.name;
  const spec = { data: noData, ...readOptions(options, `${name || 'defineJob'}:`) };
  const conflict = findConflict(spec);
  if (conflict) throw new DrayqError(`${spec.name}: ${conflict}`);
  return spec;
}

export const ORDERED_PRIORITY = 'priority would break the order of concurrency.ordered. Remove one of them.';

function findConflict(spec: JobSpec): string | undefined {
  const { retry, unique, debounce } = spec;
  if (retry && Object.keys(retry).length === 0)
    return 'retry is empty. Give tries, backoff or for, or leave it out.';
  if (unique?.for !== undefined && unique.until !== 'finished')
    return "unique.for holds the key after the job has completed, so it needs until: 'finished'.";
  if (debounce && unique)
    return 'debounce and unique both decide what a repeated push does. Remove one of them.';
  if (debounce?.maxWait !== undefined && debounce.maxWait < debounce.wait) {
    return 'debounce.maxWait is shorter than debounce.wait. Lengthen it, or leave it out.';
  }
  return findOrderConflict(spec) ?? findBatchConflict(spec);
}

/** Where a job goes. `given` is the queue that its push or schedule entry names. */
export function queueFor(job: JobSpec, given: string | undefined, settings: { queue: string }): string {
  return given ?? job.queue ?? settings.queue;
}

export function isOrdered({ concurrency }: JobSpec): boolean {
  return concurrency?.some(({ ordered }) => ordered) ?? false;
}

function findOrderConflict({ concurrency = [], debounce, batch, priority }: JobSpec): string | undefined {
  const [limit, second] = concurrency.filter(({ ordered }) => ordered);
  if (!limit) return undefined;
  if (second)
    return 'two concurrency limits are ordered, and a job can only keep one order. Remove ordered from one.';
  if (limit.max !== 1)
    return `concurrency.max is ${typeof limit.max === 'number' ? limit.max : 'a function'}, but ordered jobs run one at a time. Use max: 1.`;
  if (debounce || batch)
    return `${batch ? 'batch' : 'debounce'} would break the order of concurrency.ordered. Remove one of them.`;
  return priority === undefined ? undefined : ORDERED_PRIORITY;
}

export const BATCH_OF_ONE =
  "a job's last try runs alone, so with one try there would be no batch. Give it 2 tries or more.";

function findBatchConflict({
  batch,
  expires,
  handle,
  handleBatch,
  retry,
  keepLog,
  signals,
}: JobSpec): string | undefined {
  if (!batch) return handleBatch && 'handleBatch needs batch, such as batch: { size: 100 }.';
  if (handle) return 'a job with batch has handleBatch in place of handle. Rename it.';
  if (signals) return 'a batch has no steps, so it cannot wait for signals. Remove one of them.';
  if (keepLog)
    return "a batch's log is about many jobs, so keepLog cannot keep it with one. Remove one of them.";
  if (expires !== undefined && expires <= (batch.wait ?? 0))
    return 'expires is no longer than batch.wait, so a batch that does not fill would expire. Lengthen it, or shorten the wait.';
  return retry?.tries === 1 ? BATCH_OF_ONE : undefined;
}

/** Under encryption, gives what stands in for a key in the store. */
export type Conceal = (key: string) => string;

/** Calls a definition's function of the data, so that what goes wrong in it names the job and the option. */
export function fromData(job: JobSpec, option: string, compute: KeyFunction, data: unknown): unknown {
  let value: unknown;
  try {
    value = compute(data);
  } catch (error) {
    throw new DrayqError(`${job.name}: ${option} threw: ${messageOf(error)}`, { cause: error });
  }
  if (!(value instanceof Promise)) return value;
  // Nobody waits for it, so its rejection would end the process.
  value.catch(() => {});
  throw new DrayqError(
    `${job.name}: ${option} returned a promise. Look up what it needs before the push, and put that in the data.`,
  );
}

/** Calls one of a definition's key functions. A missing field must not put every job under one key. */
export function keyOf(
  job: JobSpec,
  option: string,
  data: unknown,
  { key }: { key?: KeyFunction | undefined } = {},
  conceal?: Conceal,
): string | undefined {
  if (!key) return undefined;
  const value = fromData(job, `${option}.key`, key, data);
  if (typeof value === 'string' || Number.isFinite(value)) return conceal?.(String(value)) ?? String(value);
  const kind =
    value === undefined || value === null || typeof value === 'number'
      ? String(value)
      : `a value of type ${typeof value}`;
  throw new DrayqError(`${job.name}: ${option}.key returned ${kind}. Return a string or a number.`);
}
