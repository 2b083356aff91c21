// Compiled, never run. A line under @ts-expect-error that does compile fails the test.
import { createQueue, defineConfig, defineJob, schedule, unchecked, type DataSchema } from 'drayq';
import { createTestQueue, runBatch, runJob } from 'drayq/testing';
import { z } from 'zod';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function hasType<Expected>(): <Actual>(
  value: Actual,
  ...mismatch: Same<Expected, Actual> extends true ? [] : [never]
) => void;

const createServices = async () => ({ mailer: { send: (to: number) => `${to}` } });
declare module 'drayq' {
  interface Register {
    services: Awaited<ReturnType<typeof createServices>>;
  }
}

const welcome = defineJob({
  name: 'welcome',
  data: z.object({ userId: z.number(), locale: z.string().default('en') }),
  unique: { until: 'started', key: ({ locale }) => locale },
  async handle(data, { services, snooze }) {
    hasType<{ userId: number; locale: string }>()(data);
    // @ts-expect-error there is no such service
    void services.db;
    return data.userId > 0 ? services.mailer.send(data.userId) : snooze('1s');
  },
});
const plain = defineJob({ name: 'plain', handle() {} });
const declared = defineJob({ name: 'declared', data: unchecked<{ n: number }>() });
const implemented = declared.implement(({ n }) => n * 2);

const parent = defineJob({
  name: 'parent',
  async handle(_, { step }) {
    hasType<string>()(await step.call('one', welcome, { userId: 1 }));
    hasType<number[]>()(await step.all('many', implemented, [{ n: 1 }]));
    hasType<{ id: number }>()(await step.run('own', async () => ({ id: 1 })));
    hasType<boolean | undefined>()(await step.waitFor<boolean>('answer', { timeout: '1d' }));
    // @ts-expect-error a child's data is checked
    await step.all('wrong', implemented, [{ n: '1' }]);
  },
});

const config = defineConfig({
  store: process.env.DATABASE_URL,
  jobs: [welcome, plain, implemented, parent],
  services: createServices,
  workers: process.env.QUEUE_WORKERS ?? 2,
  schedule: [
    schedule(plain, {}, { every: '5s' }),
    // @ts-expect-error scheduled data is checked
    schedule(welcome, {}, { cron: '* * * * *' }),
  ],
});
const queue = createQueue(config);

await queue.push(welcome, { userId: 1 });
await queue.push(plain);
await queue.push(plain, {}, { priority: 1 });
await queue.on('mail').later(0, declared, { n: 1 });
hasType<string>()(await runJob(welcome, { userId: 1 }));
hasType<{ n: number }[]>()(createTestQueue(config).pushed(declared));

hasType<string>()(await queue.result(welcome, 'id'));
hasType<boolean>()(await queue.cancel('id'));
hasType<number>()(await queue.cancel({ job: welcome, tag: 'a' }));

// @ts-expect-error the data is missing
await queue.push(welcome);
// @ts-expect-error a field is missing
await queue.push(welcome, { locale: 'fr' });
// @ts-expect-error a field has the wrong type
await queue.push(welcome, { userId: '1' });
// @ts-expect-error a field is unknown
await queue.push(welcome, { userId: 1, local: 'fr' });
// @ts-expect-error the job takes no data
await queue.push(plain, { userId: 1 });
// @ts-expect-error each item is checked
await queue.pushMany(declared, [{ n: 1 }, { m: 2 }]);
// @ts-expect-error a duration has a unit
await queue.later(5000, plain);
// @ts-expect-error a duration has a unit
defineJob({ name: 'bare', timeout: 30, handle() {} });
// @ts-expect-error until has no default
defineJob({ name: 'keyed', unique: {}, handle() {} });
// @ts-expect-error the key is unknown
defineConfig({ worker: 2 });

declare const fromEnvironment: string;
await queue.later(fromEnvironment, plain);
await queue.later(`${Math.random()}s`, plain);
await queue.later('2030-01-01T00:00:00Z', plain);
defineJob({
  name: 'spelled',
  timeout: '1h 30m',
  keep: 'P1D',
  retry: { backoff: ['1.5 Seconds', { days: 1 }, 0] },
});
// @ts-expect-error the unit is misspelled
await queue.later('10 mintes', plain);
defineJob({
  name: 'misspelled',
  retry: { backoff: ['1s', { days: 1 }] },
  keep: '1h',
  // @ts-expect-error the unit is misspelled, beside one that is not
  timeout: '10 mintes',
  handle() {},
});
// @ts-expect-error the unit is misspelled
defineJob({ name: 'misspelled', rateLimit: [{ max: 1, per: '1h 5 secnds' }], handle() {} });
// @ts-expect-error the unit is misspelled
defineConfig({ supervisors: { mail: { backoff: ['1s', '10 mintes'] } } });
// @ts-expect-error the unit is misspelled
createTestQueue({ keep: '10 mintes' });
// @ts-expect-error there are no months
schedule(plain, {}, { every: '1 month' });

defineJob({ name: 'dated', data: z.object({ a: z.coerce.date(), b: z.any(), c: z.json(), d: z.null() }) });
defineJob({
  name: 'dated',
  data: z.iso.datetime().transform((text) => new Date(text)),
  handle: (data) => hasType<Date>()(data),
});
// @ts-expect-error a Date is not JSON
defineJob({ name: 'dated', data: z.object({ at: z.date() }), handle() {} });
// @ts-expect-error nor is one further down
defineJob({ name: 'dated', data: unchecked<{ rows: { at?: Date | null }[] }>() });
// @ts-expect-error a signal is JSON too
defineJob({ name: 'dated', signals: { plain: z.string(), at: z.date() } });
const wrap = <Input, Data>(data: DataSchema<Input, Data>) =>
  defineJob<Input, Data>({ name: 'wrapped', data });
await queue.push(wrap(z.number()), 1);
const typed = <T>() => defineJob<T, T>({ name: 'typed', data: unchecked<T>() as DataSchema<T>, handle() {} });
await queue.push(typed<number>(), 1);

const reviewed = defineJob({
  name: 'reviewed',
  signals: { approval: z.object({ by: z.string().default('nobody') }), go: z.boolean() },
  async handle(_, { step }) {
    hasType<{ by: string }>()(await step.waitFor('approval'));
    hasType<boolean | undefined>()(await step.waitFor('go', { timeout: '1d' }));
    await step.call('child', plain, {}, { queue: 'mail', priority: 1, tags: ['a'] });
    // @ts-expect-error there is no such signal
    await step.waitFor('aproval');
    // @ts-expect-error the unit is misspelled
    await step.sleep('rest', '10 mintes');
  },
});
defineConfig({ jobs: [reviewed] });
await queue.signal(reviewed, await queue.push(reviewed), 'approval', {});
await queue.signal(reviewed, 'id', 'go');
await queue.signal(plain, 'id', 'any', 1);
// @ts-expect-error the value is checked
await queue.signal(reviewed, 'id', 'approval', { by: 1 });
// @ts-expect-error the value is missing
await queue.signal(reviewed, 'id', 'approval');
// @ts-expect-error there is no such signal
await queue.signal(reviewed, 'id', 'aproval', {});

const order = z.object({ shop: z.string(), tokens: z.number().default(1) });
defineJob({
  name: 'limited',
  data: order,
  fair: { key: ({ shop }) => shop, weight: ({ tokens }) => tokens },
  rateLimit: [
    { max: 5, per: '1s' },
    { max: 100, per: '1m', cost: ({ tokens }) => tokens },
  ],
  concurrency: [{ max: 50 }, { max: ({ shop }) => shop.length, key: ({ shop }) => shop }],
  handle: (data) => hasType<{ shop: string; tokens: number }>()(data),
});
const batched = defineJob({
  name: 'batched',
  data: order,
  batch: { size: 10, wait: '1s', key: ({ shop }) => shop },
  handleBatch(items, context) {
    hasType<{ shop: string; tokens: number }>()(items[0]!.data);
    // @ts-expect-error a batch has no steps
    void context.step;
  },
});
defineJob({ name: 'declared-batch', data: order, batch: { size: 10 } }).implement((items) =>
  items[0]!.fail(new Error(items[0]!.data.shop)),
);
hasType<{ position: number; error: unknown }[]>()(await runBatch(batched, [{ shop: 'a' }]));
// @ts-expect-error each item is checked
await runBatch(batched, [{ shop: 1 }]);
// @ts-expect-error fair needs a key
defineJob({ name: 'keyless', fair: { weight: 2 }, handle() {} });
// @ts-expect-error only a rate limit has a cost
defineJob({ name: 'costly', concurrency: [{ max: 1, cost: 2 }], handle() {} });
// @ts-expect-error handleBatch needs batch
defineJob({ name: 'sizeless', handleBatch() {} });
// @ts-expect-error a batch has handleBatch
defineJob({ name: 'single', batch: { size: 2 }, handle() {} });

// @ts-expect-error the data is missing
await runJob(welcome);
await runJob(plain);
await runJob(plain, undefined, { attempt: 2 });
// @ts-expect-error a number in quotes has no unit either
await queue.later('5000', plain);
await queue.later('0', plain);
