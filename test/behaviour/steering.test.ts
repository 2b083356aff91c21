import { defineJob, PermanentError, schedule, unchecked } from 'drayq';
import { MemoryStore } from 'drayq/store';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test, vi } from 'vitest';
import { latch, openQueue, queueWith, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const data = unchecked<number>();

describe.each(storeKinds)('steering on %s', (kind) => {
  test.each(['cancel', 'purge'] as const)('%s of a queue wakes none of its parents', async (verb) => {
    const child = defineJob({ name: 'child', data, handle: (_, { snooze }) => snooze('1h') });
    const middle = defineJob({
      name: 'middle',
      queue: 'other',
      handle: (_, { step }) => step.all('children', child, range(3), { queue: 'default' }),
    });
    const top = defineJob({ name: 'top', handle: (_, { step }) => step.call('middle', middle) });
    const { queue } = await openQueue(kind, { jobs: [child, middle, top] });
    await queue.push(top);
    await queue.work({ queues: ['default', 'other'], stopWhenEmpty: true });

    // After each batch of the call, as a worker would find them.
    const due: Promise<number>[] = [];
    const onProgress = () => due.push(queue.count({ state: 'pending' }));
    expect(await queue[verb]({ queue: 'default' }, { onProgress })).toBe(4);
    expect(new Set(await Promise.all(due))).toEqual(new Set([0]));
    expect(await queue.jobs({ job: middle })).toMatchObject(verb === 'purge' ? [] : [{ state: 'cancelled' }]);
  });

  test.each(['nothing', 'a cancel', 'a purge that was cut short'])(
    'purge deletes the descendants that it stops, and leaves one that has failed, after %s',
    async (before) => {
      const child = defineJob({
        name: 'child',
        data,
        handle: (n, { snooze }) => (n === 0 ? Promise.reject(new PermanentError('no')) : snooze('1h')),
      });
      const middle = defineJob({ name: 'middle', handle: (_, { step }) => step.all('all', child, range(3)) });
      const top = defineJob({ name: 'top', handle: (_, { step }) => step.call('middle', middle) });
      const { queue, another, store, drain, residue } = await openQueue(kind, { jobs: [child, middle, top] });
      const id = await queue.push(top);
      await drain();
      if (before === 'a cancel') await queue.cancel(id);
      if (before.includes('cut short')) {
        const read = store.read.bind(store);
        const cut = vi.spyOn(store, 'read').mockImplementation(async (request) => {
          if ((await read({ headers: [id] })).headers[0]!.state === 'cancelled') throw new Error('Cut.');
          return read(request);
        });
        await expect(another({ store }).purge(id)).rejects.toThrow('Cut.');
        cut.mockRestore();
      }
      expect(await queue.purge(id)).toBe(1);
      expect(await queue.jobs()).toMatchObject([{ job: 'child', state: 'failed' }]);
      await queue.forget('all');
      expect(await residue()).toEqual([]);
    },
  );

  test.each([
    ['cancel', { queue: 'top' }],
    ['cancel', { job: 'top', state: 'waiting' }],
    ['purge', { queue: 'top', state: 'waiting' }],
  ] as const)('repeating a %s of %o that was cut short stops the descendants', async (verb, filter) => {
    const child = defineJob({ name: 'child', data, handle: (_, { snooze }) => snooze('1h') });
    const middle = defineJob({ name: 'middle', handle: (_, { step }) => step.all('all', child, range(3)) });
    const top = defineJob({
      name: 'top',
      queue: 'top',
      handle: (_, { step }) => step.call('middle', middle),
    });
    const { queue, another, store } = await openQueue(kind, { jobs: [child, middle, top] });
    const id = await queue.push(top);
    await queue.work({ queues: ['top', 'default'], stopWhenEmpty: true });
    const read = store.read.bind(store);
    const cut = vi.spyOn(store, 'read').mockImplementation(async (request) => {
      if ((await read({ headers: [id] })).headers[0]!.state === 'cancelled') throw new Error('Cut.');
      return read(request);
    });
    await expect(another({ store })[verb](filter)).rejects.toThrow('Cut.');
    cut.mockRestore();
    expect(await queue.count({ state: 'delayed' })).toBe(3);

    await queue[verb](filter);
    const states = (await queue.jobs()).map(({ state }) => state);
    expect(states).toEqual(Array(verb === 'cancel' ? 5 : 0).fill('cancelled'));
    expect((await store.read({ groups: [{ group: '$in-hand', prefix: '' }] })).groups[0].size).toBe(0);
  });

  test('a purge of cancelled jobs leaves one that was retried since it was listed, and its children', async () => {
    const child = defineJob({ name: 'child', handle: (_, { snooze }) => snooze('1h') });
    const top = defineJob({ name: 'top', queue: 'top', handle: (_, { step }) => step.call('call', child) });
    const { queue, another, store } = await openQueue(kind, { jobs: [child, top] });
    const id = await queue.push(top);
    await queue.work({ queues: ['top', 'default'], stopWhenEmpty: true });
    await queue.cancel(id);
    const list = store.list.bind(store);
    vi.spyOn(store, 'list').mockImplementation(async (listing) => {
      const jobs = await list(listing);
      if (jobs.some((job) => job.id === id && job.state === 'cancelled')) await queue.retry(id);
      return jobs;
    });

    const purged = await another({ store }).purge({ queue: 'top', state: 'cancelled' });
    const left = (await queue.jobs()).map(({ job }) => job).sort();
    expect({ purged, left }).toEqual({ purged: 0, left: ['child', 'top'] });
  });

  test.each([
    { rateLimit: { max: 1, per: '1h' } },
    { concurrency: { max: 1, ordered: true } },
    { fair: { key: () => 'a' } },
  ])('reschedule moves the jobs that are held back: %j', async (options) => {
    const ran: number[] = [];
    const job = defineJob({ name: 'job', data, ...options, handle: (n) => void ran.push(n) });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(5));
    expect(await queue.reschedule({ queue: 'default' }, '2h')).toBe(5);
    await drain();
    expect([ran, await queue.count({ state: 'delayed' })]).toEqual([[], 5]);
    expect(await queue.reschedule({ job }, 0)).toBe(5);
    await drain();
    expect(ran).toEqual(options.rateLimit ? [0] : range(5));
    expect(await queue.reschedule({ job, state: 'waiting' }, '2h')).toBe(options.rateLimit ? 4 : 0);
  });

  test('a job that was cancelled before its start comes back with its key', async () => {
    const job = defineJob({ name: 'job', unique: { until: 'started' }, handle() {} });
    const { queue } = await openQueue(kind, { jobs: [job] });
    const first = await queue.push(job);
    await queue.cancel(first);
    const second = await queue.push(job);
    await expect(queue.retry(first)).rejects.toThrow(`job ${second} now holds its unique key`);
    await queue.purge(second);
    await queue.retry(first);
    expect(await queue.tryPush(job)).toEqual({ id: first, isDuplicate: true });
  });

  test('purge deletes a running job although a retry comes between its cancel and its deletion', async () => {
    const held = latch();
    const job = defineJob({ name: 'job', handle: () => held.opened });
    const { queue, another, store, work, stateOf } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    work();
    await expect.poll(() => stateOf(id)).toBe('running');
    const exchange = store.exchange.bind(store);
    store.exchange = async (given) => {
      if (given.writes[0]?.jobs?.[0]?.set !== null) return exchange(given);
      store.exchange = exchange;
      await queue.retry(id);
      return exchange(given);
    };
    expect(await another({ store }).purge(id)).toBe(1);
    expect(await stateOf(id)).toBe('gone');
    held.open();
  });

  test('result gives that of a job which has completed, however short the timeout', async () => {
    const job = defineJob({ name: 'job', keep: '1h', handle: () => 'done' });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    await expect(queue.result(id, { timeout: 0 })).rejects.toThrow('has not ended within 0s');
    await drain();
    expect(await queue.result(id, { timeout: 0 })).toBe('done');
  });
});

test('reschedule leaves a job that is paused at a step', async () => {
  const job = defineJob({
    name: 'job',
    concurrency: { max: 1 },
    handle: (_, { step }) => step.sleep('nap', '1h'),
  });
  const queue = createTestQueue({ jobs: [job] });
  const id = await queue.push(job);
  await queue.drain();
  expect(await queue.reschedule(id, 0)).toBe(0);
});

test('purge leaves no data of a job whose keep has passed', async () => {
  const job = defineJob({ name: 'job', keep: '1h', tags: () => ['customer:9'], handle() {} });
  let skipped = 0;
  const store = new MemoryStore(() => Date.now() + skipped);
  const queue = queueWith({ store, jobs: [job] });
  const id = await queue.push(job);
  await queue.work({ stopWhenEmpty: true });
  skipped = 2 * 3_600_000;
  const stored = async () => (await store.read({ jobs: [id] })).jobs[0];
  expect(await stored()).not.toBeNull();
  expect(await queue.purge({ tag: 'customer:9' })).toBe(0);
  expect(await stored()).toBeNull();
});

test("keepFailed spares a retried job for a day, and covers the job's onFailed", async () => {
  const fail = () => Promise.reject(new PermanentError('no'));
  const job = defineJob({ name: 'job', keepFailed: '1m', handle: fail, onFailed: fail });
  const queue = createTestQueue({ jobs: [job], tries: 1 });
  const id = await queue.push(job);
  await queue.drain();
  await queue.retry(id);
  await queue.drain();
  const leftAfter = async (time: '23h' | '2h') => {
    await queue.advance(time);
    await queue.drain();
    return (await queue.jobs()).map(({ id }) => id);
  };
  expect([await leftAfter('23h'), await leftAfter('2h')]).toEqual([[id], []]);
});

test('a watch ends with its queue while its caller is busy, and when it is told to during a wait', async () => {
  const job = defineJob({ name: 'job', handle: () => latch().opened });
  const { queue } = await openQueue('memory');
  const id = await queue.push(job);
  const [busy, waiting] = [queue.watch(id), queue.watch(id)];
  await Promise.all([busy.next(), waiting.next()]);
  expect(await Promise.all([waiting.next(), waiting.return!()])).toMatchObject([
    { done: true },
    { done: true },
  ]);
  await queue.close();
  await expect(busy.next()).rejects.toThrow('The queue was closed');
});

test('a schedule notices a small change of its interval, and names the job that holds its key', async () => {
  const job = defineJob({ name: 'job', unique: { until: 'finished', for: '1h' }, handle() {} });
  const queue = createTestQueue({ jobs: [job] });
  const set = (id: string, every: '1d' | '1d 30m') =>
    queue.schedules.set(id, schedule(job, undefined, { every }));
  await set('changed', '1d');
  for (const id of ['changed', 'fresh']) await set(id, '1d 30m');
  const [changed, fresh] = await queue.schedules.list();
  expect(changed).toMatchObject({ timing: 'every 1d 30m', nextAt: fresh.nextAt });

  const id = await queue.schedules.runNow('fresh');
  await queue.drain();
  expect(await queue.schedules.runNow('fresh')).toBe(id);
});

test.each(['cancel', 'purge'] as const)('%s by name writes once for each level of a chain', async (verb) => {
  const job = defineJob({
    name: 'job',
    data,
    handle: (n, { step }) => (n > 0 ? step.call('next', job, n - 1) : step.waitFor('end')),
  });
  const { queue, store, drain } = await openQueue('memory', { jobs: [job] });
  await queue.push(job, 39);
  await drain();
  const locked = vi.spyOn(store, 'locked');
  expect(await queue[verb]({ job })).toBe(40);
  expect(locked.mock.calls.length).toBeLessThan(3 * 40);
});

test.each(['cancel', 'purge'] as const)("%s does not take 'all' for the id of no job", async (verb) => {
  await expect(queueWith({ store: 'memory:' })[verb]('all')).rejects.toThrow(/is 'all'.*or a filter/);
});
