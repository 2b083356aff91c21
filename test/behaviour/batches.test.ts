import { defineJob, PermanentError, unchecked } from 'drayq';
import { createTestQueue, runBatch, runJob } from 'drayq/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { mortalWorker } from '../support/mortal-worker.ts';
import { aborted, latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const data = unchecked<number>();

/** A job whose calls are recorded, each as the data of its items. */
function recorded(options: object, handle?: (items, context) => unknown) {
  const calls: number[][] = [];
  const job = defineJob({
    name: 'job',
    data,
    batch: { size: 5 },
    ...options,
    handleBatch: (items, context) => (calls.push(items.map((item) => item.data)), handle?.(items, context)),
  });
  return { job, calls };
}

describe.each(storeKinds)('batches on %s', (kind) => {
  test('a backlog runs in full batches of one key, in order', async () => {
    const { job, calls } = recorded({ batch: { size: 100, key: (n: number) => n % 2 } });
    const { queue, drain, residue } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(500));
    await drain();
    for (const key of [0, 1]) {
      const own = calls.filter(([first]) => first % 2 === key);
      expect(own.map(({ length }) => length)).toEqual([100, 100, 50]);
      expect(own.flat()).toEqual(range(250).map((n) => 2 * n + key));
    }
    expect(await residue()).toEqual([]);
  });

  test('a batch takes along delayed jobs that stand among plain ones', async () => {
    const { job, calls } = recorded({ batch: { size: 10 } });
    const plain = defineJob({ name: 'plain', handle() {} });
    const { queue, drain } = await openQueue(kind, { jobs: [job, plain] });
    const past = Date.now() - 60_000;
    for (const n of range(10)) {
      await queue.later(new Date(past + 2 * n), job, n);
      await Promise.all(range(4).map(() => queue.later(new Date(past + 2 * n + 1), plain)));
    }
    await drain(2);
    expect(calls).toEqual([range(10)]);
  });

  test('a batch starts as soon as it is full, however its jobs came', async () => {
    const { job, calls } = recorded({ batch: { size: 5, wait: '1h' } });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    work(2);
    const ids = await queue.pushMany(job, [0, 1, 2]);
    await expect.poll(async () => (await queue.find(ids[2]))?.waitingOn).toEqual({ kind: 'batch' });
    await queue.later('1h', job, -1);
    for (const n of [3, 4, 5]) await queue.push(job, n);
    await expect.poll(() => calls).toEqual([[0, 1, 2, 3, 4]]);
    await queue.pushMany(job, [6, 7, 8, 9]);
    await expect.poll(() => calls.at(-1)).toEqual([5, 6, 7, 8, 9]);
  });

  test('one that does not fill starts when its oldest job has waited', async () => {
    const waits: number[] = [];
    const { job, calls } = recorded({ batch: { size: 50, wait: '300ms' } }, ([{ job }]) =>
      waits.push(Date.now() - Number(job.dueAt)),
    );
    const { queue, work } = await openQueue(kind, { jobs: [job], supervisors: { all: { sleep: '1h' } } });
    work();
    await queue.pushMany(job, [0, 1, 2]);
    await expect.poll(() => calls).toEqual([[0, 1, 2]]);
    expect(waits[0]).toBeGreaterThanOrEqual(300);
  });

  test('jobs that fall due later are batched too', async () => {
    const { job, calls } = recorded({ batch: { size: 30, wait: '1h' } });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    for (const n of range(60)) await queue.later(`${n % 7}ms`, job, n);
    work();
    await expect.poll(() => calls.map(({ length }) => length)).toEqual([30, 30]);
  });

  test('batches start although pushes of one millisecond joined their lane against the order of their ids', async () => {
    const { job, calls } = recorded({});
    const { queue, store, drain } = await openQueue(kind, { jobs: [job] });
    const ids = await queue.pushMany(job, range(12));
    const { headers } = await store.read({ headers: ids.slice(9) });
    const writes = headers.map((job) => ({
      jobs: [{ job, set: { state: 'parked', lane: { name: job.lane, turn: 0 } } }],
    }));
    await store.exchange({ writes });
    await drain();
    expect(calls.flat().sort((a, b) => a - b)).toEqual(range(12));
  });

  test('each item has its own outcome and tries', async () => {
    const { job, calls } = recorded({ keep: '1h', retry: { tries: 3 } }, (items) => {
      for (const { data, job, fail } of items) {
        if (data === 1 && job.attempt === 1) fail(new Error('Busy.'));
        if (data === 2) fail(new PermanentError('Malformed.'));
      }
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const ids = await queue.pushMany(job, range(3));
    await drain();
    expect(calls).toEqual([[0, 1, 2], [1]]);
    expect(await Promise.all(ids.map((id) => queue.find(id)))).toMatchObject([
      { state: 'completed', attempts: 1 },
      { state: 'completed', attempts: 2 },
      { state: 'failed', attempts: 1, error: { message: 'Malformed.' } },
    ]);
  });

  test('a PermanentError that a batch throws only ends a job that ran alone', async () => {
    const { job } = recorded({ retry: { tries: 2 } }, (items) => {
      if (items.some(({ data }) => data === 1)) throw new PermanentError('Malformed.');
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(3));
    await drain();
    expect(await queue.jobs()).toMatchObject([{ data: 1, state: 'failed' }]);
  });

  test('a throw fails the try of all, and last tries run alone', async () => {
    const { job, calls } = recorded({ retry: { tries: 3 } }, (items) => {
      if (items.some((item) => item.data === 1)) throw new Error('One bad item.');
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(4));
    await drain();
    expect(calls).toEqual([range(4), range(4), [0], [1], [2], [3]]);
    expect(await queue.jobs({ queue: 'default' })).toMatchObject([{ data: 1, state: 'failed', attempts: 3 }]);
  });

  test('a cancel takes out one job, and aborts the call only when none is left', async () => {
    const signals: AbortSignal[] = [];
    const { open, opened } = latch();
    const { job, calls } = recorded({ keep: '1h' }, ([first], { signal }) => {
      signals.push(signal);
      return first.data === 1 ? opened : aborted(signal);
    });
    const { queue, work, stateOf } = await openQueue(kind, { jobs: [job] });
    const ids = await queue.pushMany(job, range(4));
    await queue.cancel(ids[0]);
    work(2);
    await expect.poll(() => calls).toEqual([[1, 2, 3]]);
    await queue.cancel(ids[1]);
    const others = await queue.pushMany(job, [4, 5]);
    await expect.poll(() => calls).toHaveLength(2);
    for (const id of others) await queue.cancel(id);
    await expect.poll(() => signals.map((signal) => signal.aborted)).toEqual([false, true]);
    open();
    await expect
      .poll(() => Promise.all(ids.map(stateOf)))
      .toEqual(['cancelled', 'cancelled', 'completed', 'completed']);
  });

  test('with retry.for, a batch goes on if its first job is cancelled before its start is noted', async () => {
    const ends: boolean[] = [];
    const { job } = recorded({ retry: { for: '1h' } }, async (items, { signal, queue }) => {
      await queue.cancel(items[0].job.id);
      const isNoted = async () => (await store.read({ headers: [items[1].job.id] })).headers[0]!.meta;
      await expect.poll(isNoted).toContain('firstStart');
      ends.push(signal.aborted);
    });
    const { queue, store, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(3));
    await drain();
    expect(ends).toEqual([false]);
  });

  test.each([
    ["a worker's concurrency", {}, 2],
    ['a concurrency limit', { concurrency: { max: 2 } }, 10],
    ['a rate limit', { rateLimit: { max: 2, per: '1h' } }, 10],
  ])('a batch counts once for %s', async (_, limit, concurrency) => {
    const { job, calls } = recorded(limit, () => latch().opened);
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(30));
    work(concurrency);
    await expect.poll(() => calls).toEqual([range(5), range(10).slice(5)]);
    await expect.poll(() => queue.counts()).toMatchObject({ default: { running: 10 } });
  });

  test('a first job that cannot start is not held for as long as its batch runs', async () => {
    const { job, calls } = recorded({ data: z.number().positive() }, () => latch().opened);
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    const [first] = await queue.pushMany(recorded({}).job, range(3));
    work(1);
    await expect.poll(() => calls).toEqual([[1, 2]]);
    await expect.poll(() => queue.find(first)).toMatchObject({ attempts: 0 });
  });

  test('an expired first job that holds the permits of its batch does not run after a crash', async () => {
    const limit = { concurrency: { max: 1 } };
    const [dying, next] = [recorded(limit, () => latch().opened), recorded(limit)];
    const { queue, store, address, drain } = await openQueue(kind, { jobs: [next.job] });
    const past = Date.now() - 60_000;
    const first = await queue.later(new Date(past), recorded({ ...limit, expires: '1s' }).job, 0);
    for (const n of [1, 2]) await queue.later(new Date(past + n), next.job, n);
    // Or the sweep could find it before a take does.
    const read = store.read.bind(store);
    store.read = (what) => read({ ...what, expired: undefined });
    const worker = mortalWorker(store, { prefix: address.prefix, jobs: [dying.job] });
    await expect.poll(() => dying.calls).toEqual([[1, 2]]);
    await worker.kill();
    await drain();
    expect(next.calls.flat()).toEqual([1, 2]);
    expect(await queue.find(first)).toMatchObject({ reason: 'expired', attempts: 0 });
  });

  test('an unreadable first job that holds the permits of its batch loses no try in a crash', async () => {
    const limit = { concurrency: { max: 1 } };
    const dying = recorded({ ...limit, data: z.number().positive() }, () => latch().opened);
    const next = recorded({ ...limit, keep: '1h' });
    const { queue, store, address, work } = await openQueue(kind, { jobs: [next.job] });
    const [first] = await queue.pushMany(next.job, range(3));
    const worker = mortalWorker(store, { prefix: address.prefix, jobs: [dying.job] });
    await expect.poll(() => dying.calls).toEqual([[1, 2]]);
    await worker.kill();
    work();
    await expect.poll(async () => (await queue.find(first))!.state).toBe('completed');
    expect(await queue.find(first)).toMatchObject({ attempts: 1, errors: [] });
  });

  test('costs add up, and a batch is cut where they pass the limit', async () => {
    const times: number[] = [];
    const rateLimit = { max: 10, per: '100ms', cost: (n: number) => n };
    const { job, calls } = recorded({ rateLimit }, () => times.push(Date.now()));
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, [3, 3, 3, 4, 6, 2]);
    work(5);
    await expect.poll(() => calls).toEqual([[3, 3, 3], [4, 6], [2]]);
    expect(Math.min(times[1] - times[0], times[2] - times[1])).toBeGreaterThanOrEqual(100);
  });

  test.each([
    ['concurrency', {}],
    ['rateLimit', { per: '1h' }],
  ])('a job with a lower %s max does not start in the batch of another', async (option, span) => {
    const limit = { max: (n: number) => (n === 12 ? 2 : 10), ...span };
    const { job, calls } = recorded({ [option]: limit }, () => latch().opened);
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(15));
    work(10);
    await expect.poll(() => queue.counts()).toMatchObject({ default: { running: 12, waiting: 3 } });
    await expect.poll(() => calls.flat()).toEqual(range(12));
  });

  test('fair keys take turns with their batches', async () => {
    const { job, calls } = recorded({ fair: { key: (n: number) => Math.floor(n / 100) } });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, [...range(20), ...range(10).map((n) => 100 + n)]);
    await drain();
    expect(calls.map(([first]) => first)).toEqual([0, 100, 5, 105, 10, 15]);
  });

  test('an item that was failed before a timeout has thrown, and one that is failed after it has timed out', async () => {
    const { job } = recorded({ timeout: '50ms', retry: { backoff: '1h' } }, async (items, { signal }) => {
      items[0].fail(new Error('Refused.'));
      await aborted(signal).catch(items[1].fail);
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const ids = await queue.pushMany(job, range(3));
    await drain();
    const jobs = await Promise.all(ids.map((id) => queue.find(id)));
    expect(jobs.map((job) => job!.errors[0].reason)).toEqual(['threw', 'timed-out', 'timed-out']);
  });

  test('a timeout or a snooze applies to every item', async () => {
    const { job, calls } = recorded({ timeout: '50ms', retry: { tries: 5 } }, (_, { signal, snooze }) =>
      calls.length === 1 ? aborted(signal) : snooze('1h'),
    );
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, range(2));
    await drain();
    const snoozed = { state: 'delayed', attempts: 1, errors: [{ reason: 'timed-out' }] };
    expect(await queue.jobs({ queue: 'default' })).toMatchObject([snoozed, snoozed]);
  });
});

describe('testing a batch', () => {
  const declared = defineJob({ name: 'job', data, batch: { size: 3, wait: '1m' } });
  const calls: number[][] = [];
  const job = declared.implement((items) => {
    calls.push(items.map((item) => item.data));
    for (const item of items) if (item.data < 0) item.fail(new PermanentError('Negative.'));
  });

  test('runBatch gives the items that failed, and runJob throws the failure of its one', async () => {
    expect(await runBatch(job, [1, -1])).toEqual([{ position: 1, error: new PermanentError('Negative.') }]);
    await expect(runJob(job, -1)).rejects.toThrow('Negative.');
    await expect(runBatch(job, range(4))).rejects.toThrow('1 to 3 jobs');
  });

  test('a test queue runs it when it is full or has waited', async () => {
    const queue = createTestQueue({ jobs: [job] });
    await queue.pushMany(declared, range(4));
    calls.length = 0;
    await queue.drain();
    expect(calls).toEqual([[0, 1, 2]]);
    await queue.runFor('1m');
    expect(calls).toEqual([[0, 1, 2], [3]]);
  });
});

test.each([
  [{ batch: undefined }, /handleBatch needs batch/],
  [{ batch: { size: 5001 } }, /batch\.size/],
  [{ handle() {} }, /in place of handle/],
  [{ concurrency: { max: 1, ordered: true } }, /would break the order/],
  [{ keepLog: true }, /keepLog/],
  [{ batch: { size: 5, wait: '1m' }, expires: '1m' }, /would expire/],
  [{ retry: { tries: 1 } }, /2 tries or more/],
])('a batch that cannot work is refused (%#)', (options, message) => {
  expect(() => recorded(options)).toThrow(message);
});
