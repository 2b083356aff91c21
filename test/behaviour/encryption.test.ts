import { AsyncLocalStorage } from 'node:async_hooks';
import { hash } from 'node:crypto';
import { defineConfig, defineJob, PermanentError, schedule, unchecked, type Config } from 'drayq';
import { describe, expect, test } from 'vitest';
import { describeSteps } from '../../src/features/steps/describe.js';
import { MemoryStore } from '../../src/store/memory/memory-store.js';
import { digest } from '../../src/support/text.js';
import { openQueue } from '../support/queues.ts';
import { rawDump } from '../support/raw-dump.ts';
import { storeKinds, type StoreKind } from '../support/stores.ts';

const [OLD, NEW] = [1, 2].map((byte) => Buffer.alloc(32, byte).toString('base64'));
const under = (...keys: string[]): Config => ({ encryption: { keys } });
const data = unchecked();
const echo = defineJob({ name: 'echo', data, keep: '1h', handle: (given) => given });
const ONCE = { stopWhenEmpty: true };

const PLACES = 'data step signal progress log fields child error cause carried schedule key'.split(' ');

/** Puts a secret in every place, and gives the store's content and what the application reads. */
async function useEveryPlace(kind: StoreKind, config: Config) {
  const tenant = new AsyncLocalStorage();
  const fail = () => Promise.reject(new PermanentError('secret-error', { cause: new Error('secret-cause') }));
  const failing = defineJob({ name: 'failing', data, handle: fail, onFailed: fail });
  const flow = defineJob({
    name: 'flow',
    data,
    keep: '1h',
    keepLog: true,
    async handle(given, { step, progress, log }) {
      const kept = await step.run('run', () => 'secret-step');
      const signal = await step.waitFor('signal');
      const child = await step.call('child', echo, 'secret-child');
      const [failed] = await step.allSettled('failing', failing, ['secret-child']);
      await progress('secret-progress');
      log.info({ field: 'secret-fields' }, 'secret-log');
      return [given, kept, signal, child, failed.reason.message, tenant.getStore()];
    },
  });
  const key = () => 'secret-key';
  const keyed = [
    { unique: { until: 'finished' } },
    { debounce: { wait: '1h', key } },
    { concurrency: { max: 1, key }, rateLimit: { max: 1, per: '1h', key }, fair: { key } },
    { batch: { size: 2, key } },
  ].map((options, index) => defineJob({ name: `keyed${index}`, data, ...(options as object) }));
  const jobs = [flow, echo, failing];
  const { queue, drain, address } = await openQueue(kind, { jobs, carry: { tenant }, ...config });
  const id = await tenant.run('secret-carried', () => queue.push(flow, 'secret-data'));
  await queue.signal(id, 'signal', 'secret-signal');
  await queue.schedules.set('monthly', schedule(echo, 'secret-schedule', { every: '30d' }));
  for (const job of keyed) await queue.on('unserved').push(job, 'secret-key');
  await drain();
  return { queue, id, dump: await rawDump(address) };
}

const GUESSES = [
  digest('unique', 'keyed0', '"secret-key"'),
  digest('debounce', 'keyed1', 'secret-key'),
  digest('job', 'keyed2', 'secret-key'),
  digest('fair', 'secret-key'),
  digest('batch', 'keyed3', 'secret-key'),
  hash('sha256', '["secret-child"]', 'base64url').slice(0, 22),
];

describe.each(storeKinds)('on %s', (kind) => {
  test('a raw dump has no secret, and confirms no guess of one', async () => {
    const [plain, { queue, id, dump }] = await Promise.all([
      useEveryPlace(kind, {}),
      useEveryPlace(kind, under(NEW)),
    ]);
    for (const trace of [...PLACES.map((place) => `secret-${place}`), ...GUESSES]) {
      expect(plain.dump).toContain(trace);
      expect(dump).not.toContain(trace);
    }
    const error = expect.stringContaining('secret-error');
    expect(await queue.find(id)).toMatchObject({
      data: 'secret-data',
      carried: { tenant: 'secret-carried' },
      progress: 'secret-progress',
      log: [{ message: 'secret-log', fields: { field: 'secret-fields' } }],
      result: ['secret-data', 'secret-step', 'secret-signal', 'secret-child', error, 'secret-carried'],
    });
    const failed = { data: 'secret-child', error: { message: 'secret-error' } };
    expect(await queue.jobs({ state: 'failed' })).toMatchObject([failed, failed]);
    expect(await queue.schedules.list()).toMatchObject([{ data: 'secret-schedule' }]);
  });

  test('plain jobs and those of an older key run, and keys hold across a rotation', async () => {
    const seen: unknown[] = [];
    const handle = (given: unknown) => void seen.push(given);
    const key = () => 'one';
    const unique = defineJob({ name: 'unique', data, unique: { until: 'finished' }, handle });
    const debounced = defineJob({ name: 'debounced', data, debounce: { wait: '1h', key }, handle });
    const limited = defineJob({ name: 'limited', data, rateLimit: { max: 1, per: '1h', key }, handle });
    const keyed = defineJob({ name: 'keyed', data, concurrency: { max: 1, key }, handle });
    const { queue: plain, another } = await openQueue(kind, {
      jobs: [echo, keyed, unique, debounced, limited],
    });
    const [before, during] = [another(under(OLD)), another(under(NEW, OLD))];
    const after = another({ encryption: { keys: [NEW], hashKey: OLD } });

    const ids = [await plain.push(echo, 'plain'), await before.push(echo, 'old')];
    await plain.push(keyed, 'plain with a limit');
    const [held, replaced] = [await before.push(unique, 'unique'), await before.push(debounced, 0)];
    await before.push(limited, 'first');
    for (const [index, queue] of [during, after].entries()) {
      expect(await queue.push(unique, 'unique')).toBe(held);
      expect(await queue.push(debounced, index + 1)).toBe(replaced);
      await queue.push(limited, 'held back');
    }
    await during.work(ONCE);
    expect(await Promise.all(ids.map((id) => during.result(id)))).toEqual(['plain', 'old']);
    expect(seen.sort()).toEqual(['first', 'plain with a limit', 'unique']);
    expect((await after.find(replaced))!.data).toBe(2);
  });

  test('a worker without the key leaves a job for another, also where only a signal needs it', async () => {
    const waits = defineJob({ name: 'waits', keep: '1h', handle: (_, { step }) => step.waitFor('go') });
    const { queue: keyless, another, logs } = await openQueue(kind, { jobs: [echo, waits] });
    const [older, newer] = [another(under(OLD)), another(under(NEW, OLD))];
    const ids = [await newer.push(echo, 'data'), await older.push(waits)];
    await newer.signal(ids[1], 'go', 'signal');
    for (const worker of [older, keyless]) await worker.work(ONCE);
    for (const id of ids)
      expect(await newer.find(id)).toMatchObject({ attempts: 0, errors: [], endedAt: null });
    expect(logs.filter(({ text }) => text.includes('missing-key')).length).toBeGreaterThanOrEqual(2);

    const working = newer.work();
    expect(await Promise.all(ids.map((id) => newer.result(id)))).toEqual(['data', 'signal']);
    await expect(keyless.result(ids[0])).rejects.toThrow('is encrypted. Add its key');
    await newer.close();
    await working;
  });
});

test('a process without the key can look, cancel and retry, and loses nothing by it', async () => {
  const parent = defineJob({
    name: 'parent',
    keepLog: true,
    async handle(_, { step, log, job }) {
      log.info('line');
      if (job.attempt === 1) throw new Error('first try');
      await step.call('child', later, 'child');
    },
  });
  const later = defineJob({ name: 'later', data, queue: 'unserved', handle() {} });
  const { queue, another, drain } = await openQueue('memory', { jobs: [parent, later], ...under(NEW) });
  const id = await queue.push(parent);
  await drain();
  const keyless = another({ encryption: undefined });
  expect(await keyless.find(id)).toMatchObject({
    log: [],
    error: { message: expect.stringContaining('is encrypted') },
  });
  await keyless.cancel(id);
  expect(await queue.jobs({ job: later })).toMatchObject([{ state: 'cancelled', data: 'child' }]);
  await keyless.retry(id);
  expect((await queue.find(id))!.errors).toMatchObject([{ message: 'first try' }]);
});

test('a process without the key does not take an answered wait for one that timed out', async () => {
  const job = defineJob({ name: 'job', keep: '1h', handle: (_, { step }) => step.waitFor('approval') });
  const { queue, store, drain } = await openQueue('memory', { jobs: [job], ...under(NEW) });
  const id = await queue.push(job);
  await queue.signal(id, 'approval', 'yes');
  await drain();
  expect(await describeSteps(store, id)).toMatchObject([{ done: true, timedOut: undefined }]);
});

test('a job that nobody can decrypt fails after 15 minutes, and runs when retried with the key', async () => {
  let now = Date.now();
  const store = new MemoryStore(() => now);
  const { queue, another } = await openQueue('memory', { store, jobs: [echo], ...under(OLD) });
  const id = await queue.push(echo, 'data');
  for (const minutes of [0, 16]) {
    now += minutes * 60_000;
    await another(under(NEW)).work(ONCE);
  }
  expect(await queue.find(id)).toMatchObject({ state: 'failed', reason: 'missing-key', data: 'data' });
  // A worker's idea of the time runs on while the store's clock stands still.
  now += 60_000;
  await queue.retry(id);
  await queue.work(ONCE);
  expect(await queue.result(id)).toBe('data');
});

test('a schedule that is set again needs only the new key', async () => {
  const { queue, another } = await openQueue('memory', under(OLD));
  const entry = schedule(echo, 'data', { every: '1d' });
  for (const each of [queue, another(under(NEW, OLD))]) await each.schedules.set('daily', entry);
  expect(await another(under(NEW)).schedules.list()).toMatchObject([{ data: 'data' }]);
});

test('altered data is never given to a handler, and values that look sealed stay as they are', async () => {
  const { queue, store, drain } = await openQueue('memory', { jobs: [echo], ...under(NEW) });
  const [stored] = (await store.read({ jobs: [await queue.push(echo, 'data')] })).jobs;
  const sealed = stored!.data;
  const altered = sealed.slice(0, 55) + (sealed[55] === 'A' ? 'B' : 'A') + sealed.slice(56);
  const plain = { priority: 0, dueAt: null, delay: 0, expiresIn: null, key: null, lane: null, meta: null };
  const row = { id: 'altered', queue: 'default', name: 'echo', isLimited: false, isParked: false };
  await store.add([{ ...plain, ...row, data: altered }]);
  const values = [
    sealed,
    { error: { sealed }, sealedValue: sealed, data: sealed },
    'é😀\ud800',
    'x'.repeat(8190),
  ];
  const ids = await queue.pushMany(echo, values);
  await drain();
  expect(await queue.find('altered')).toMatchObject({ attempts: 0, endedAt: null });
  expect(await Promise.all(ids.map((id) => queue.result(id)))).toEqual(values);
  expect((await queue.jobs({ state: 'completed' })).map(({ data }) => data)).toEqual(['data', ...values]);
});

test.each([
  [{ keys: [undefined] }, 'encryption.keys[0] is missing'],
  [{ keys: [NEW, ''] }, 'encryption.keys[1] is missing'],
  [{ keys: [NEW.slice(1)] }, 'encryption.keys[0] is not a key'],
  [{ keys: ['ab'.repeat(32)] }, 'is not a key'],
  [{ keys: [NEW], hashKey: undefined }, 'encryption.hashKey is missing'],
  [{ keys: [] }, 'is not a list of keys'],
  [{ keys: NEW }, 'is not a list of keys'],
  [NEW, 'encryption is not an object'],
])('bad keys are refused and not shown: case %#', (encryption, message) => {
  expect(() => defineConfig({ encryption })).toThrow(message);
  expect(() => defineConfig({ encryption })).not.toThrow(NEW.slice(4, 20));
});

test('a key means the same with spaces around it, and without its padding', async () => {
  const { queue, another } = await openQueue('memory', under(NEW));
  const id = await queue.push(echo, 'data');
  expect((await another(under(` ${NEW.slice(0, -1)}\r\n`)).find(id))!.data).toBe('data');
});
