import { defineJob, PermanentError, unchecked } from 'drayq';
import { describe, expect, test, vi } from 'vitest';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';
import { openQueue, queueWith, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

describe.each(storeKinds)('retrying on %s', (kind) => {
  test('retrying all brings back the oldest failures first, however many there are', async () => {
    const ran: number[] = [];
    const job = defineJob({
      name: 'apply',
      data: unchecked<number>(),
      retry: { tries: 1 },
      handle: (n) => (ran.push(n) <= 1100 ? Promise.reject(new Error('Not yet.')) : undefined),
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(1100));
    await drain(100);
    await queue.retry('all');
    await drain(100);
    expect(ran.slice(1100)).toEqual(range(1100));
  });

  test('a retried job does not show the progress of its old run', async () => {
    const job = defineJob({
      name: 'import',
      retry: { tries: 1 },
      handle: (_, { progress }) => progress(70).then(() => Promise.reject(new Error('No.'))),
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    await drain();
    expect(await queue.find(id)).toMatchObject({ state: 'failed', progress: 70 });
    await queue.retry(id);
    expect(await queue.find(id)).toMatchObject({ state: 'pending', progress: null });
  });

  test("retrying all reads none of the jobs' data and steps, however large", async () => {
    const bulk = 'x'.repeat(100_000);
    const job = defineJob({
      name: 'bulky',
      data: unchecked<string>(),
      async handle(_, { step }) {
        await step.run('fetch', () => bulk);
        throw new PermanentError('No.');
      },
    });
    const { queue, another, store, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, Array(20).fill(bulk));
    await drain();
    const calls = [vi.spyOn(store, 'read'), vi.spyOn(store, 'list')];
    expect(await another({ store }).retry('all')).toBe(20);
    const answers = calls.flatMap(({ mock }) => mock.settledResults.map(({ value }) => value));
    const text = JSON.stringify(answers, (_, value) => (value instanceof Map ? [...value] : value));
    expect(answers.length).toBeGreaterThan(2);
    expect(text.length).toBeLessThan(bulk.length);
  });
});

test('retrying all does not retry a child again for its parent, if it has failed anew meanwhile', async () => {
  const child = defineJob({
    name: 'child',
    queue: 'a',
    retry: { tries: 1 },
    handle: () => Promise.reject(new Error('No.')),
  });
  const parent = defineJob({ name: 'parent', queue: 'b', handle: (_, { step }) => step.call('call', child) });
  let now = Date.now();
  const store = new MemoryStore(() => now);
  const queue = queueWith({ store, jobs: [parent, child] });
  const drain = (...queues) => queue.work({ queues, stopWhenEmpty: true });
  await queue.push(parent);
  await drain('a', 'b');
  const list = store.list.bind(store);
  store.list = async (listing) => {
    if (listing.queue === 'b' && !listing.after) await ((now += 60_000), drain('a'));
    return list(listing);
  };
  now += 60_000;
  expect(await queue.retry('all')).toBe(2);
  expect((await queue.counts()).a).toMatchObject({ pending: 0, failed: 1 });
});

test('a job whose worker always dies waits out its backoff in the end, and lets its queue move', async () => {
  const poison = defineJob({ name: 'poison', retry: { tries: 'unlimited', backoff: '1h' }, handle() {} });
  const { queue, store, drain } = await openQueue('memory', { jobs: [poison] });
  const id = await queue.push(poison);
  const take = { worker: 'doomed', queues: ['default'], limit: 1, lease: 0 };
  const dieOnce = async () => {
    await store.exchange({ writes: [], take });
    // It judges the lost try, and is stopped before the next.
    const stop = new AbortController();
    await queueWith({ store, jobs: [poison], events: { retrying: () => stop.abort() } }).work({
      signal: stop.signal,
    });
    return (await queue.find(id))!.state;
  };
  const states = [];
  while (states.length < 10) states.push(await dieOnce());
  expect(states).toEqual([...Array(9).fill('pending'), 'delayed']);
  await queue.push(poison);
  expect(await drain()).toEqual({ ran: 1 });
});
