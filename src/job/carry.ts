// Values of the application's AsyncLocalStorages, which travel with a job from its push to its tries.
import { DrayqError } from '../support/errors.js';
import { isObject, refuse, type Reader } from '../support/options.js';
import { canonicalJson, toPlainJson } from './plain-json.js';

/** What drayq needs of an `AsyncLocalStorage`. */
export interface CarriedStorage {
  getStore(): unknown;
  run<Result>(value: never, work: () => Result): Result;
}

export type Carry = Readonly<Record<string, CarriedStorage>>;

/** They are read with every look at a job, so they have to stay small. */
const MOST_BYTES = 8 * 1024;

export const carry: Reader<Carry> = (value, where) => {
  if (!isObject(value) || value instanceof Map || isStorage(value))
    refuse(where, value, 'Give each AsyncLocalStorage a name, as in { tenant: tenantStorage }.');
  for (const [name, storage] of Object.entries(value))
    if (!isStorage(storage)) refuse(`${where}.${name}`, storage, 'Give an AsyncLocalStorage.');
  return value as Carry;
};

function isStorage(value: unknown): boolean {
  return isObject(value) && typeof value.getStore === 'function' && typeof value.run === 'function';
}

/** The values that are in force, as JSON. Undefined if there are none. */
export function captureCarried(storages: Carry, job: string): string | undefined {
  const values = Object.entries(storages).map(([name, storage]) => [name, storage.getStore()]);
  const { text } = toPlainJson(Object.fromEntries(values), Infinity, `${job}: carry`);
  if (Buffer.byteLength(text) > MOST_BYTES)
    throw new DrayqError(`${job}: the values of carry are larger than ${MOST_BYTES} bytes. Carry ids.`);
  return text === '{}' ? undefined : text;
}

/** Each call gives new objects, so that one job's changes to them reach no other. */
export function parseCarried(carried: string | undefined): Record<string, unknown> {
  return carried?.startsWith('{') ? (JSON.parse(carried) as Record<string, unknown>) : {};
}

export function withCarried<Result>(
  storages: Carry | undefined,
  carried: string | undefined,
  work: () => Result,
): Result {
  if (!storages || carried === undefined) return work();
  const enter = (inner: () => Result, [name, value]: [string, unknown]): (() => Result) =>
    Object.hasOwn(storages, name) ? () => storages[name]!.run(value as never, inner) : inner;
  return Object.entries(parseCarried(carried)).reduce(enter, work)();
}

/** The values on which all of a batch's jobs agree. No job may run under another's. */
export function sharedCarried(all: readonly (string | undefined)[]): string | undefined {
  const [first, ...others] = [...new Set(all)];
  if (others.length === 0) return first;
  const parsed = others.map(parseCarried);
  const shared = Object.entries(parseCarried(first)).filter(([name, value]) =>
    parsed.every((other) => name in other && canonicalJson(other[name]) === canonicalJson(value)),
  );
  return JSON.stringify(Object.fromEntries(shared));
}
