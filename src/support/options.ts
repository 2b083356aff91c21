import { DrayqError } from './errors.js';
import { show, suggest } from './text.js';

/** Checks a value and gives it in its normal form. `where` names it in a message. */
export type Reader<Value> = (value: unknown, where: string) => Value;

type Fields = Record<string, Reader<unknown>>;
type Values<Of extends Fields, Needed extends keyof Of> = { [Key in keyof Of]?: ReturnType<Of[Key]> } & {
  [Key in Needed]: ReturnType<Of[Key]>;
};

export function refuse(where: string, value: unknown, fix: string): never {
  throw new DrayqError(`${where} is ${value === undefined ? 'missing' : show(value)}. ${fix}`);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** An object with known keys. One that is undefined is left out. A `where` that ends in a colon is a heading. */
export function object<Of extends Fields, Needed extends keyof Of & string = never>(
  fields: Of,
  needed: readonly Needed[] = [],
): Reader<Values<Of, Needed>> {
  const known = Object.keys(fields);
  const giveKeys = `Give an object with keys among: ${known.join(', ')}.`;
  return (input, where) => {
    if (!isObject(input)) refuse(where.replace(/:$/, ''), input, giveKeys);
    // A promise, a Date or a signal has no keys of its own, so it would pass for an empty object.
    const kind = Object.prototype.toString.call(input);
    if (kind !== '[object Object]' && kind !== '[object Module]') {
      const fix = kind === '[object Promise]' ? 'Await it.' : giveKeys;
      // The value is not shown, since a promised config may hold a password.
      throw new DrayqError(`${where.replace(/:$/, '')} is of type ${kind.slice(8, -1)}. ${fix}`);
    }
    const path = (key: string): string => `${where}${where.endsWith(':') ? ' ' : '.'}${key}`;
    const unknown = Object.keys(input).find((key) => !Object.hasOwn(fields, key));
    if (unknown !== undefined)
      throw new DrayqError(`${path(unknown)} is not a known key. ${suggest(unknown, known)}`);
    const given = known.filter((key) => input[key] !== undefined || needed.includes(key as Needed));
    return Object.fromEntries(given.map((key) => [key, fields[key]!(input[key], path(key))])) as Values<
      Of,
      Needed
    >;
  };
}

export function listOf<Item>(item: Reader<Item>): Reader<Item[]> {
  return (value, where) => {
    if (!Array.isArray(value)) refuse(where, value, 'Give a list.');
    return Array.from(value, (each, index) => item(each, `${where}[${index}]`));
  };
}

export function oneOf<const Choice extends string>(...choices: Choice[]): Reader<Choice> {
  return (value, where) =>
    choices.find((choice) => choice === value) ??
    refuse(where, value, `Use ${choices.map(show).join(' or ')}.`);
}

export function nullable<Value>(reader: Reader<Value>): Reader<Value | null> {
  return (value, where) => (value === null ? null : reader(value, where));
}

export function callback<Callback>(): Reader<Callback> {
  return (value, where) =>
    typeof value === 'function' ? (value as Callback) : refuse(where, value, 'Give a function.');
}

export const boolean: Reader<boolean> = (value, where) =>
  typeof value === 'boolean' ? value : refuse(where, value, 'Use true or false.');

export const abortSignal: Reader<AbortSignal> = (value, where) =>
  typeof (value as Partial<AbortSignal> | null)?.addEventListener === 'function'
    ? (value as AbortSignal)
    : refuse(where, value, "Give an AbortSignal, such as an AbortController's signal.");

export const text: Reader<string> = (value, where) =>
  typeof value === 'string' && value !== ''
    ? value
    : refuse(where, value, 'Give a string that is not empty.');

/** Text is accepted because counts often come from the environment. */
export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER, orElse = ''): Reader<number> {
  const range = max === Number.MAX_SAFE_INTEGER ? `from ${min}` : `from ${min} to ${max}`;
  return (value, where) => {
    const number = typeof value === 'string' && /^\s*-?\d+\s*$/.test(value) ? Number(value) : value;
    const fits = typeof number === 'number' && Number.isInteger(number) && number >= min && number <= max;
    return fits ? number : refuse(where, value, `Give a whole number ${range}${orElse}.`);
  };
}

export const positiveCount = wholeNumber(1);

const BYTE_UNITS: Record<string, number> = {
  b: 1,
  kb: 1e3,
  mb: 1e6,
  gb: 1e9,
  kib: 2 ** 10,
  mib: 2 ** 20,
  gib: 2 ** 30,
};

export const byteSize: Reader<number> = (value, where) => {
  const [, amount, unit = 'b'] = /^\s*(\d+(?:\.\d+)?)\s*([a-z]+)?\s*$/i.exec(String(value)) ?? [];
  const bytes = Math.floor(Number(amount) * (BYTE_UNITS[unit.toLowerCase()] ?? NaN));
  return bytes >= 1
    ? bytes
    : refuse(where, value, "Give a number of bytes, or a size such as '512MB' or '2MiB'.");
};

/** The name of a job or a queue. Those that start with `$` are drayq's own. */
export const name: Reader<string> = (value, where) =>
  typeof value === 'string' && /^(?![$\s])[^\p{Cc}\p{Cs},]{1,100}(?<!\s)$/u.test(value)
    ? value
    : refuse(
        where,
        value,
        'Give a name of 1 to 100 characters, with no comma or control character, no space at either end and no $ in front.',
      );
