import type { StandardSchemaV1 } from '@standard-schema/spec';
import { andThen, mapInOrder, type MaybePromise } from '../support/async.js';
import { isPlainObject, type Path } from './plain-json.js';

type Container = Record<string, unknown>;

const MOST_PROBES = 10;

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
    const unread = [...findUnread(watched, result.value, readBySchema, objectsIn(result.value, new Set()))];
    const suspects = unread.slice(0, MOST_PROBES);
    const probes = mapInOrder(suspects, (path) =>
      schema['~standard'].validate(disguised(input, path.slice(0, -1))),
    );
    return andThen(probes, (results) => suspects.find((_, index) => results[index]!.issues));
  });
}

/** The value with the object at `path` as a function with the same fields, which only a schema that takes anything accepts. */
function disguised(value: unknown, [key, ...rest]: Path): unknown {
  if (key === undefined) return Object.defineProperties(() => {}, Object.getOwnPropertyDescriptors(value));
  const copy = Array.isArray(value) ? [...(value as unknown[])] : { ...(value as Container) };
  return Object.defineProperty(copy, key, { value: disguised(Reflect.get(copy, key), rest) });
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

/** The first field that was not read, of each object that has one. */
function* findUnread(
  input: unknown,
  output: unknown,
  reads: Map<object, Set<string>>,
  passedOn: Set<object>,
  path: Path = [],
): Generator<Path> {
  if (!isContainer(input) || passedOn.has(input)) return;
  const read = reads.get(input);
  // An object that the schema neither opened nor rebuilt is opaque to it, whatever it holds.
  if (read?.size === 0 && !isPlainObject(output)) return;
  for (const key of Object.keys(input)) {
    const inner = [...path, Array.isArray(input) ? Number(key) : key];
    if (read && !read.has(key)) return yield inner;
    yield* findUnread(input[key], isContainer(output) ? output[key] : undefined, reads, passedOn, inner);
  }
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
