import type { StandardSchemaV1 } from '@standard-schema/spec';
import { andThen, type MaybePromise } from '../support/async.js';
import { isPlainObject, type Path } from './plain-json.js';

type Container = Record<string, unknown>;

/**
 * The path of a field that the schema does not know, if there is one. Standard Schema has no way to
 * ask, so a field is unknown when it is missing from the output and the schema never read it: one
 * that was renamed or folded into another was read.
 */
export function findUnknownField(
  schema: StandardSchemaV1,
  input: unknown,
  output: unknown,
): MaybePromise<Path | undefined> {
  if (schema['~standard'].vendor === 'arktype') return findWithArktype(schema as Arktype, input);
  if (!losesKeys(input, output)) return undefined;

  const reads = new Map<object, Set<string>>();
  const watched = watch(input, reads);
  return andThen(schema['~standard'].validate(watched), (result) => {
    if (result.issues) return undefined;
    // Copied first, since looking through the output reads fields too.
    const readBySchema = new Map([...reads].map(([object, keys]) => [object, new Set(keys)]));
    return findUnread(watched, result.value, readBySchema, objectsIn(result.value, new Set()));
  });
}

function isContainer(value: unknown): value is Container {
  return typeof value === 'object' && value !== null;
}

function losesKeys(input: unknown, output: unknown): boolean {
  if (input === output || !isContainer(input)) return false;
  if (!isContainer(output)) return true;
  if (Array.isArray(input)) return input.some((item, index) => losesKeys(item, output[index]));
  for (const key in input) if (!Object.hasOwn(output, key) || losesKeys(input[key], output[key])) return true;
  return false;
}

/** A copy of the value that notes which of its fields are read. */
function watch(value: unknown, reads: Map<object, Set<string>>): unknown {
  if (Array.isArray(value)) return value.map((item) => watch(item, reads));
  if (!isContainer(value)) return value;
  const copy = {};
  const read = new Set<string>();
  reads.set(copy, read);
  for (const key in value) {
    let member = watch(value[key], reads);
    Object.defineProperty(copy, key, {
      enumerable: true,
      configurable: true,
      get: () => (read.add(key), member),
      set: (next: unknown) => (member = next),
    });
  }
  return copy;
}

function objectsIn(value: unknown, found: Set<object>): Set<object> {
  if (!isContainer(value) || found.has(value)) return found;
  found.add(value);
  for (const member of value instanceof Map ? value.values() : Object.values(value)) objectsIn(member, found);
  return found;
}

function findUnread(
  input: unknown,
  output: unknown,
  reads: Map<object, Set<string>>,
  passedOn: Set<object>,
): Path | undefined {
  if (!isContainer(input) || passedOn.has(input)) return undefined;
  const read = reads.get(input);
  // An object that the schema neither opened nor rebuilt is opaque to it, whatever it holds.
  if (read?.size === 0 && !isPlainObject(output)) return undefined;
  for (const key of Object.keys(input)) {
    if (read && !read.has(key)) return [key];
    const path = findUnread(input[key], isContainer(output) ? output[key] : undefined, reads, passedOn);
    if (path) return [Array.isArray(input) ? Number(key) : key, ...path];
  }
  return undefined;
}

interface Arktype extends StandardSchemaV1 {
  onDeepUndeclaredKey(behaviour: 'reject'): StandardSchemaV1;
}

const strictArktypes = new WeakMap<Arktype, StandardSchemaV1>();

/** ArkType passes unknown fields on, but can be asked to refuse them. */
function findWithArktype(schema: Arktype, input: unknown): MaybePromise<Path | undefined> {
  if (!strictArktypes.has(schema)) strictArktypes.set(schema, schema.onDeepUndeclaredKey('reject'));
  return andThen(strictArktypes.get(schema)!['~standard'].validate(input), ({ issues }) =>
    issues?.[0] ? pathOf(issues[0]) : undefined,
  );
}

export function pathOf(issue: StandardSchemaV1.Issue): Path {
  return Array.from(issue.path ?? [], (part) => (typeof part === 'object' ? part.key : part));
}
