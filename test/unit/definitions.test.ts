import { type } from 'arktype';
import { createQueue, defineConfig, defineJob, unchecked } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';

describe('a mistake is refused where it is made', () => {
  test.each<[object, RegExp]>([
    [{ timeout: 30 }, /job: timeout is 30.*'30s' or '30ms'/],
    [{ timeout: '1 month' }, /largest unit is the week/],
    [{ async *handle() {} }, /job: handle is a generator/],
    [{ timeout: '1M' }, /timeout is '1M'/],
    [{ retry: {} }, /job: retry is empty/],
    [{ retry: { tries: 0 } }, /retry.tries is 0.*'unlimited'/],
    [{ retry: { backoff: ['1s', 5] } }, /retry.backoff\[1\] is 5/],
    [{ retries: 3 }, /retries is not a known key. Did you mean retry\?/],
    [{ unique: {} }, /unique.until is missing/],
    [{ data: { userId: Number } }, /Standard Schema/],
    [{ queue: 'a,b' }, /no comma/],
    [{ concurrency: { max: 2, ordered: true } }, /max: 1/],
    [{ concurrency: { max: 1, ordered: true }, priority: 1 }, /priority/],
    [{ rateLimit: { max: 5 } }, /rateLimit.per is missing/],
  ])('defineJob %j', (options, message) => {
    expect(() => defineJob({ name: 'job', ...options })).toThrow(message);
  });

  const twin = () => defineJob({ name: 'twin', handle() {} });
  test.each<[object, RegExp]>([
    ...['4x', '', 0, 1.5].map((workers): [object, RegExp] => [
      { workers },
      /config: workers is .*whole number/,
    ]),
    [{ tries: 0 }, /tries is 0/],
    [{ workers: { min: 3, max: 2 } }, /min/],
    [{ supervisors: { mail: { queues: [] } } }, /supervisors.mail.queues/],
    [{ supervisors: { mail: { queue: ['mail'] } } }, /Did you mean queues\?/],
    [{ prefix: 'a;drop' }, /prefix/],
    [{ maxMemory: 512 }, /'512MB'/],
    [{ jobs: [twin(), twin()] }, /two different jobs are named twin/],
  ])('defineConfig %j', (config, message) => {
    expect(() => defineConfig(config)).toThrow(message);
  });

  test('counts may be text, and a declaration is the same job as its implementation', async () => {
    const declared = defineJob({ name: 'job' });
    const queue = createTestQueue({
      concurrency: ' 4 ',
      jobs: async () => ({ declared, default: [declared.implement(() => {})] }),
    });
    await queue.push(declared);
    await queue.push(declared, {});
    expect(await queue.drain()).toEqual({ ran: 2 });
    await expect(createTestQueue({ jobs: [declared] }).drain()).rejects.toThrow(/job has no handler/);
  });

  test('a key function that finds no key is refused', async () => {
    const job = defineJob({
      name: 'job',
      data: unchecked<{ id?: string }>(),
      unique: { until: 'finished', key: ({ id }) => id! },
    });
    await expect(createTestQueue().push(job, {})).rejects.toThrow(/job: unique.key returned undefined/);
  });
});

describe('data is plain JSON', () => {
  const push = (data: unknown, schema: unknown = unchecked()) =>
    createTestQueue().push(defineJob({ name: 'job', data: schema as never }) as never, data as never);
  class Invoice {}
  const cycle: Record<string, unknown> = {};
  cycle.self = { back: cycle };
  const nested = (depth: number): unknown => (depth === 0 ? 1 : [nested(depth - 1)]);
  const doubling = (depth: number): unknown => (depth === 0 ? 1 : Array(2).fill(doubling(depth - 1)));

  test.each<[string, unknown, RegExp]>([
    ['an instance', { invoice: new Invoice() }, /job: data.invoice is an Invoice.*Pass an id/],
    ['a date', { list: [{ at: new Date() }] }, /data.list\[0\].at is a Date/],
    ['a map', { 'odd key': new Map() }, /data\["odd key"\] is a Map/],
    ['a bigint', { n: 1n }, /is a BigInt/],
    ['NaN', { n: NaN }, /is NaN/],
    ['a function', { toJSON: () => 1 }, /is a function/],
    ['a hole', [1, undefined], /data\[1\] is undefined/],
    ['a cycle', cycle, /data.self.back is a cycle/],
    ['deep nesting', nested(65), /more than 64 deep/],
    ['too many bytes', 'é'.repeat(600_000), /maxDataSize/],
    ['a huge graph', doubling(60), /maxDataSize/],
  ])('%s is refused', (_, data, message) => expect(push(data)).rejects.toThrow(message));

  test.each([
    v.object({ card: v.number() }),
    v.object({ card: v.pipe(v.string(), v.email()) }),
    type({ card: 'string.email' }),
  ])('a refusal does not quote the data %#', (schema) =>
    expect(push({ card: '4111-secret' }, schema)).rejects.toThrow(/^job: data.card(?!.*secret)/),
  );

  test('64 levels, shared objects and undefined properties are fine', async () => {
    const shared = Object.create(null);
    for (const data of [nested(64), [shared, shared]]) await expect(push(data)).resolves.toBeTypeOf('string');
    await expect(push({ a: 1, b: undefined }, z.strictObject({ a: z.number() }))).resolves.toBeTypeOf(
      'string',
    );
  });

  const rows = { rows: [{ id: 1 }, { id: 2, extra: 1 }] };
  test.each<[string, unknown, unknown, string]>([
    ['zod', z.object({ rows: z.array(z.object({ id: z.number() })) }), rows, 'rows[1].extra'],
    ['valibot', v.object({ rows: v.array(v.object({ id: v.number() })) }), rows, 'rows[1].extra'],
    ['arktype', type({ rows: type({ id: 'number' }).array() }), rows, 'rows[1].extra'],
    ['a typo of an optional field', z.object({ locale: z.string().optional() }), { local: 'fr' }, 'local'],
    ['a random default', z.object({ id: z.number().default(Math.random) }), { di: 1 }, 'di'],
    ['a transform', z.object({ a: z.number() }).transform(({ a }) => a), { a: 1, b: 2 }, 'b'],
    ['an async schema', z.object({ a: z.number().refine(async () => true) }), { a: 1, b: 2 }, 'b'],
    ['a name of Object.prototype', z.object({}), { constructor: 1 }, 'constructor'],
  ])('an unknown field is refused with %s', (_, schema, data, path) =>
    expect(push(data, schema)).rejects.toThrow(`job: data.${path} is not in the job's schema`),
  );

  test.each<[string, unknown, unknown]>([
    [
      'a rename',
      z.object({ user_id: z.number() }).transform(({ user_id }) => ({ userId: user_id })),
      { user_id: 1 },
    ],
    [
      'a rename equal to its default',
      z.object({ n: z.number().default(1) }).transform(({ n }) => ({ m: n })),
      { n: 1 },
    ],
    [
      'a dropped field',
      z.object({ a: z.number(), b: z.unknown() }).transform(({ a }) => ({ a })),
      { a: 1, b: { c: 1 } },
    ],
    [
      'an opaque field that moves',
      z.object({ a: z.unknown() }).transform(({ a }) => ({ b: a })),
      { a: { c: 1 } },
    ],
    [
      'a part of anything',
      z.object({ event: z.any() }).transform(({ event }) => ({ id: event.id })),
      { event: { id: 1, type: 'x' } },
    ],
    ['a loose object', z.looseObject({}), { a: 1 }],
    [
      'a record that becomes a Map',
      z.record(z.string(), z.number()).transform((each) => new Map(Object.entries(each))),
      { a: 1 },
    ],
    [
      'a filtered list',
      z.array(z.object({ n: z.number() })).transform((list) => list.slice(1)),
      [{ n: 1 }, { n: 2 }],
    ],
    [
      'a valibot rename',
      v.pipe(
        v.object({ a: v.number() }),
        v.transform(({ a }) => ({ b: a })),
      ),
      { a: 1 },
    ],
    [
      'an arktype record',
      type({ tags: 'Record<string, number>', any: 'object' }),
      { tags: { a: 1 }, any: { b: 1 } },
    ],
    ['an arktype union', type({ a: 'number' }).or({ b: 'string' }), { b: 'x' }],
    ['an arktype morph', type({ a: 'string.numeric.parse', b: 'number = 1' }), { a: '1' }],
  ])('a valid push is not refused for %s', (_, schema, data) =>
    expect(push(data, schema)).resolves.toBeTypeOf('string'),
  );
});

describe("a definition's function of the data", () => {
  const cause = new TypeError('No tenant.');
  const throwing = (): never => {
    throw cause;
  };

  test.each<[string, object]>([
    ['unique.key', { unique: { until: 'started', key: throwing } }],
    ['concurrency.max', { concurrency: { max: throwing } }],
    ['rateLimit.cost', { rateLimit: { max: 1, per: '1s', cost: throwing } }],
    ['fair.weight', { fair: { key: () => 1, weight: throwing } }],
    ['tags', { tags: throwing }],
  ])('is named when it throws at a push: %s', async (option, options) => {
    await expect(createTestQueue().push(defineJob({ name: 'job', ...options }))).rejects.toMatchObject({
      name: 'DrayqError',
      message: `job: ${option} threw: No tenant.`,
      cause,
    });
  });

  test('is named when it throws in a worker, for a job pushed before it was added', async () => {
    const limited = defineJob({ name: 'job', concurrency: { max: 1, key: throwing }, handle() {} });
    const queue = createTestQueue({ jobs: [limited] });
    const id = await queue.push(defineJob({ name: 'job' }));
    await queue.drain();
    await queue.advance('15m');
    await queue.drain();
    expect((await queue.find(id))!.error!.message).toBe('job: concurrency.key threw: No tenant.');
  });

  test('is refused if it is async, and leaves no rejection unhandled', async () => {
    const job = defineJob({ name: 'job', fair: { key: (async () => throwing()) as never } });
    await expect(createTestQueue().push(job)).rejects.toThrow('job: fair.key returned a promise');
  });
});

test('an object with no keys of its own does not pass for empty options', async () => {
  const promised = Promise.resolve({ store: 'postgres://app:secret@db/shop' });
  expect(() => createQueue(promised as never)).toThrow(/^config is of type Promise. Await it.$/);
  expect(() => createTestQueue().watch('id', new AbortController().signal as never)).toThrow(
    'watch is of type AbortSignal. Give an object with keys among: signal.',
  );
});

test('a config that is undefined is refused, and one that is left out is empty', () => {
  expect(() => createQueue(undefined as never)).toThrow('config is missing. Check how it is exported');
  expect(() => createQueue()).not.toThrow();
});
