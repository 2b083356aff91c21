import { defineJob, PermanentError, StoreUnavailableError } from 'drayq';
import { MemoryStore } from 'drayq/store';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test, vi } from 'vitest';
import { CONTROL_RECORD } from '../../src/features/control/control.ts';
import { lineTo } from '../support/line.ts';
import { mortalWorker } from '../support/mortal-worker.ts';
import { aborted, latch, openQueue } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

test('cancels that follow each other all reach their handlers, and change what takes depend on once', async () => {
  const now = Date.now();
  const store = new MemoryStore(() => now);
  const stopped: string[] = [];
  const job = defineJob({
    name: 'long',
    handle: (_, { signal, job }) => aborted(signal).catch(() => stopped.push(job.id)),
  });
  const { queue, work } = await openQueue('memory', { store, jobs: [job] });
  const ids = await queue.pushMany(job, [undefined, undefined, undefined]);
  work(5);
  await expect.poll(() => queue.count({ state: 'running' })).toBe(3);
  const guards = new Set();
  for (const id of ids) {
    await queue.cancel(id);
    guards.add((await store.read({ records: [CONTROL_RECORD] })).records[0]);
    await expect.poll(() => stopped).toContain(id);
  }
  expect(guards.size).toBe(1);
});

describe.each(storeKinds)('cancelling on %s', (kind) => {
  test.each([
    ['no limit', {}],
    ['a rate limit', { rateLimit: { max: 1, per: '50ms' } }],
    ['a concurrency limit with room', { concurrency: { max: 2 } }],
    ['an order', { concurrency: { max: 1, ordered: true } }],
  ])(
    'with %s, a retry starts after the cancelled handler, whose return changes nothing',
    async (_, limits) => {
      const { open, opened } = latch();
      const events: string[] = [];
      const job = defineJob({
        name: 'long',
        keep: '1h',
        ...limits,
        async handle() {
          const turn = events.push('start');
          if (turn === 1) await opened;
          events.push('end');
          return turn === 1 ? 'old' : 'new';
        },
      });
      const { queue, another, work, stateOf } = await openQueue(kind, { jobs: [job] });
      const id = await queue.push(job);
      work(5);
      work(5, another());
      await expect.poll(() => events).toEqual(['start']);
      await queue.cancel(id);
      expect(await queue.retry(id)).toBe(1);
      await expect.poll(() => stateOf(id)).toBe('waiting');
      expect(events).toEqual(['start']);
      open();
      expect(await queue.result(id)).toBe('new');
      expect(await queue.result(await queue.push(job))).toBe('new');
      expect(events).toEqual(['start', 'end', 'start', 'end', 'start', 'end']);
    },
  );

  test('a retry does not wait for a cancelled handler whose worker is gone', async () => {
    let starts = 0;
    const job = defineJob({
      name: 'long',
      concurrency: { max: 1 },
      handle: () => (starts++ ? undefined : latch().opened),
    });
    const { queue, store, address, drain, residue } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    const machine = mortalWorker(store, { prefix: address.prefix, jobs: [job] });
    await expect.poll(() => starts).toBe(1);
    const [{ worker }] = (await store.read({ headers: [id] })).headers;
    await queue.cancel(id);
    await machine.kill();
    // As its parent does, or the lapse of its lease.
    await store.exchange({ writes: [{ records: [{ group: '$workers', key: worker, value: null }] }] });
    await queue.retry(id);
    expect(await drain()).toEqual({ ran: 1 });
    // A job that was retried is kept.
    await queue.purge(id);
    expect(await residue()).toEqual([]);
  });

  test('a retry waits for the cancelled handler of a worker that has not yet announced itself', async () => {
    const { open, opened } = latch();
    let starts = 0;
    const job = defineJob({ name: 'long', handle: () => (starts++ ? undefined : opened) });
    const { queue, another, store, work, stateOf } = await openQueue(kind, { jobs: [job] });
    const exchange = store.exchange.bind(store);
    vi.spyOn(store, 'exchange').mockImplementation((request) =>
      request.writes.some(({ records }) => records?.[0]?.group === '$workers')
        ? Promise.reject(new StoreUnavailableError('Full.'))
        : exchange(request),
    );
    const id = await queue.push(job);
    work(1, another({ store: lineTo(store, () => false) }));
    work(1, another({ store: lineTo(store, () => false) }));
    await expect.poll(() => starts).toBe(1);
    await queue.cancel(id);
    await queue.retry(id);
    await expect.poll(() => stateOf(id)).toBe('waiting');
    expect(starts).toBe(1);
    open();
    await expect.poll(() => starts).toBe(2);
  });

  test('a retry waits for a cancelled handler that has outlived the stop of its worker', async () => {
    const { open, opened } = latch();
    let starts = 0;
    const job = defineJob({ name: 'long', handle: () => (starts++ ? undefined : opened) });
    const { queue, another, work, stateOf } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    const stop = new AbortController();
    const working = queue.work({ signal: stop.signal });
    await expect.poll(() => starts).toBe(1);
    stop.abort();
    await working;
    await queue.cancel(id);
    await queue.retry(id);
    work(1, another());
    await expect.poll(() => stateOf(id)).toBe('waiting');
    expect(starts).toBe(1);
    open();
    await expect.poll(() => starts).toBe(2);
  });

  test.each(['progress', 'steps'])('a cancel reaches a full worker that keeps writing %s', async (what) => {
    let isAborted = false;
    const busy = defineJob({
      name: 'busy',
      async handle(_, { progress, step, signal }) {
        for (let row = 0; !isAborted && !signal.aborted; row++)
          await (what === 'steps' ? step.run(`row ${row}`, () => row) : progress(row));
      },
    });
    const quiet = defineJob({
      name: 'quiet',
      handle: (_, { signal }) => aborted(signal).catch(() => void (isAborted = true)),
    });
    const { queue, work } = await openQueue(kind, { jobs: [busy, quiet], retryAfter: '1h' });
    const id = await queue.push(quiet);
    await queue.push(busy);
    work(2);
    await expect.poll(() => queue.count({ state: 'running' })).toBe(2);
    await queue.cancel(id);
    await expect.poll(() => isAborted).toBe(true);
  });

  test.each(['id', 'queue'])('repeating a cancel by %s that was cut short aborts the handler', async (by) => {
    let isAborted = false;
    const job = defineJob({
      name: 'long',
      handle: (_, { signal }) => aborted(signal).catch(() => void (isAborted = true)),
    });
    const { queue, another, store, work, stateOf } = await openQueue(kind, { jobs: [job], retryAfter: '1h' });
    const id = await queue.push(job);
    const target = by === 'id' ? id : { queue: 'default' };
    work();
    await expect.poll(() => stateOf(id)).toBe('running');
    const cutShort = another({ store: lineTo(store, (method) => method === 'locked') });
    await expect(cutShort.cancel(target)).rejects.toThrow('Down.');
    expect(await stateOf(id)).toBe('cancelled');
    await queue.cancel(target);
    await expect.poll(() => isAborted).toBe(true);
  });

  test('a cancelled job is not a failed one', async () => {
    const heard: string[] = [];
    const job = defineJob({
      name: 'remind',
      keep: '1h',
      handle() {},
      onFailed: () => void heard.push('onFailed'),
    });
    const events = { failed: () => heard.push('failed') };
    const { queue, drain } = await openQueue(kind, { jobs: [job], events });
    const [first, second] = await queue.pushMany(job, [{}, {}]);
    await Promise.all([queue.cancel(first), queue.cancel(second)]);
    expect([await drain(), heard]).toEqual([{ ran: 0 }, []]);
    expect((await queue.counts()).default).toMatchObject({ cancelled: 2, failed: 0 });
    expect(await queue.jobs({ state: 'cancelled' })).toHaveLength(2);
    expect(await queue.find(first)).toMatchObject({
      state: 'cancelled',
      endedAt: expect.any(Date),
      errors: [],
    });
    await expect(queue.result(first)).rejects.toMatchObject({ reason: 'cancelled' });
    expect([await queue.retry('all'), await queue.forget('all')]).toEqual([0, 0]);
    expect([await queue.retry(first), await queue.forget(second)]).toEqual([1, 1]);
    expect([await drain(), await queue.find(second)]).toEqual([{ ran: 1 }, null]);
  });

  test('retrying all leaves a cancelled child alone, and retrying its parent by id does not', async () => {
    const child = defineJob({ name: 'child', queue: 'unserved', handle() {} });
    const parent = defineJob({ name: 'parent', handle: (_, { step }) => step.call('call', child) });
    const { queue, drain, stateOf } = await openQueue(kind, { jobs: [parent, child] });
    const id = await queue.push(parent);
    await drain();
    const [{ id: childId }] = await queue.jobs({ queue: 'unserved' });
    await queue.cancel(childId);
    await drain();
    expect(await queue.retry('all')).toBe(1);
    await drain();
    expect([await stateOf(id), await stateOf(childId)]).toEqual(['failed', 'cancelled']);
    await queue.retry(id);
    await drain();
    expect([await stateOf(id), await stateOf(childId)]).toEqual(['waiting', 'pending']);
  });

  test('a job that is purged while the reply to its completion is lost counts as cancelled', async () => {
    const ends: string[] = [];
    const job = defineJob({ name: 'purged', handle() {} });
    const events = { completed: () => ends.push('completed'), cancelled: () => ends.push('cancelled') };
    const { queue, another, store, work } = await openQueue(kind, { jobs: [job], events });
    const id = await queue.push(job);
    const exchange = store.exchange.bind(store);
    store.exchange = async (given) => {
      if (!given.writes.some(({ jobs }) => jobs?.[0]?.set === null)) return exchange(given);
      store.exchange = exchange;
      await queue.purge(id);
      await exchange(given);
      throw new StoreUnavailableError('The reply was lost.');
    };
    work(1, another({ store }));
    await expect.poll(() => ends).toEqual(['cancelled']);
  });

  test('a job that was cancelled during its delay is retried for its own time', async () => {
    const job = defineJob({ name: 'remind', handle() {} });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const id = await queue.later('7d', job);
    const { dueAt } = (await queue.find(id))!;
    await queue.cancel(id);
    expect(await queue.retry(id)).toBe(1);
    expect(await drain()).toEqual({ ran: 0 });
    expect(await queue.find(id)).toMatchObject({ state: 'delayed', dueAt });
  });
});

test('a cancelled job is deleted after a week, and a failed one is not', async () => {
  const job = defineJob({ name: 'job', handle: () => Promise.reject(new PermanentError('No.')) });
  const queue = createTestQueue({ jobs: [job] });
  const [cancelled] = await queue.pushMany(job, [{}, {}]);
  await queue.cancel(cancelled);
  await queue.drain();
  await queue.advance('6d 23h');
  expect((await queue.counts()).default).toMatchObject({ cancelled: 1, failed: 1 });
  await queue.advance('1h');
  expect((await queue.counts()).default).toMatchObject({ cancelled: 0, failed: 1 });
});
