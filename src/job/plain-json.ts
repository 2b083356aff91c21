import { DrayqError } from '../support/errors.js';
import { cut } from '../support/text.js';

const MAX_NESTING = 64;

export type Path = readonly PropertyKey[];

export function formatPath(path: Path): string {
  const parts = path.map((key) => {
    if (typeof key === 'number') return `[${key}]`;
    const name = cut(String(key), 60);
    return /^[A-Za-z_$][\w$]*$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`;
  });
  return parts.join('');
}

/** By depth of prototypes rather than identity, since test runners make objects in other realms. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

export interface PlainJson {
  text: string;
  /** The value as it will come back. */
  value: unknown;
}

/** Writes a value as JSON, or refuses it if JSON would change it. `where` names it in the message. */
export function toPlainJson(value: unknown, maxBytes: number, where: string): PlainJson {
  const walk: Walk = { room: maxBytes, hasUndefined: false };
  const flaw = findFlaw(value, 0, walk);
  if (flaw) throw new DrayqError(describeFlaw(flaw, where));
  const text = walk.room < 0 ? '' : JSON.stringify(value);
  if (walk.room < 0 || (text.length * 3 > maxBytes && Buffer.byteLength(text) > maxBytes)) {
    throw new DrayqError(
      `${where} is larger than maxDataSize (${maxBytes} bytes). Keep large content elsewhere and pass its id.`,
    );
  }
  return { text, value: walk.hasUndefined ? JSON.parse(text) : value };
}

/** A value that `toPlainJson` would refuse is given back as it is. */
export function copyOfJson(value: unknown, maxBytes: number): unknown {
  const walk: Walk = { room: maxBytes, hasUndefined: false };
  return findFlaw(value, 0, walk) || walk.room < 0 ? value : deepCopy(value);
}

/** Several times as fast as `structuredClone`, or a round trip through text. */
function deepCopy(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(deepCopy);
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = deepCopy(copy[key]);
  return copy;
}

interface Walk {
  /** Falls by less than the JSON would take, and so stops the walk of a huge value early. */
  room: number;
  hasUndefined: boolean;
}

interface Flaw {
  value: unknown;
  path: PropertyKey[];
  /** The objects that hold the value, outermost first. */
  holders: unknown[];
}

function findFlaw(value: unknown, depth: number, walk: Walk): Flaw | undefined {
  walk.room -= typeof value === 'string' ? value.length : 1;
  if (typeof value === 'string' || typeof value === 'boolean' || value === null || Number.isFinite(value))
    return;
  if (depth < MAX_NESTING && Array.isArray(value)) {
    for (let index = 0; index < value.length && walk.room >= 0; index++) {
      const flaw = findFlaw(value[index], depth + 1, walk);
      if (flaw) return inside(value, index, flaw);
    }
  } else if (depth < MAX_NESTING && isPlainObject(value)) {
    for (const key in value) {
      if (walk.room < 0) return;
      const member = value[key];
      if (member === undefined) walk.hasUndefined = true;
      const flaw = member === undefined ? undefined : findFlaw(member, depth + 1, walk);
      if (flaw) return inside(value, key, flaw);
    }
  } else {
    return { value, path: [], holders: [] };
  }
  return undefined;
}

function inside(holder: unknown, key: PropertyKey, flaw: Flaw): Flaw {
  flaw.path.unshift(key);
  flaw.holders.unshift(holder);
  return flaw;
}

function describeFlaw({ value, path, holders }: Flaw, where: string): string {
  const repeated = holders.findIndex((holder, index) => holders.indexOf(holder) < index);
  if (repeated >= 0) {
    return `${where}${formatPath(path.slice(0, repeated))} is a cycle, and a job carries plain JSON. Pass an id or a string.`;
  }
  if (Array.isArray(value) || isPlainObject(value)) {
    return `${where}${formatPath(path.slice(0, 3))}… is nested more than ${MAX_NESTING} deep. Flatten it, or pass an id.`;
  }
  return `${where}${formatPath(path)} is ${kindOf(value)}, and a job carries plain JSON. Pass an id or a string.`;
}

function kindOf(value: unknown): string {
  if (value === undefined || typeof value === 'number') return String(value);
  const kind =
    typeof value === 'function' ? 'function' : (Object(value) as object).constructor?.name || 'object';
  return `${/^[aeio]/i.test(kind) ? 'an' : 'a'} ${kind}`;
}

/** JSON with keys in order, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(withSortedKeys(value ?? null, 0));
}

/** Copies only what is out of order. A replacer function would make `JSON.stringify` several times slower. */
function withSortedKeys(value: unknown, depth: number): unknown {
  if (typeof value !== 'object' || depth > MAX_NESTING + 1) return value;
  if (Array.isArray(value)) return value.map((item) => withSortedKeys(item, depth + 1));
  if (!isPlainObject(value)) return value;
  const keys = Object.keys(value);
  if (keys.every((key, index) => (index === 0 || keys[index - 1]! < key) && typeof value[key] !== 'object'))
    return value;
  return Object.fromEntries(keys.sort().map((key) => [key, withSortedKeys(value[key], depth + 1)]));
}
