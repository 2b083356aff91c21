import { defineJob, PermanentError, unchecked } from 'drayq';
import { describe, expect, test } from 'vitest';
import { latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const data = unchecked<number>();
const debounce = { wait: '5ms' } as const;

describe.each(storeKinds)('debouncing on %s', (kind) => {
  test.each(['during its backoff', 'while it runs'])(
    'older data never starts after newer data that came %s',
    async (when) => {
      const { open, opened } = latch();
      const starts: number[] = [];
      const job = defineJob({
        name: 'sync',
        data,
        debounce,
        retry: { backoff: '300ms' },
        async handle(version) {
          starts.push(version);
          if (version === 1) await opened.then(() => Promise.reject(new Error('Not yet.')));
        },
      });
      const { queue, work, stateOf, residue } = await openQueue(kind, { jobs: [job] });
      work(5);
      const older = await queue.push(job, 1);
      await expect.poll(() => starts).toEqual([1]);
      if (when === 'during its backoff') {
        open();
        await expect
          .poll(() => queue.find(older))
          .toMatchObject({ errors: expect.arrayContaining([expect.anything()]) });
      }
      const newer = await queue.push(job, 2);
      await expect.poll(() => stateOf(newer)).toBe('gone');
      open();
      await expect.poll(() => queue.counts()).toEqual({});
      expect(starts.slice(starts.indexOf(2))).toEqual([2]);
      await queue.close();
      expect(await residue()).toEqual([]);
    },
  );

  test('nor does older data that has lost its worker, and waits to run alone', async () => {
    const { open, opened } = latch();
    const starts: number[] = [];
    const job = defineJob({
      name: 'sync',
      data,
      debounce,
      retry: { tries: 2 },
      handle: (n) => void starts.push(n),
    });
    const neighbour = defineJob({ name: 'neighbour', handle: () => opened });
    const { queue, another, store, work } = await openQueue(kind, { jobs: [job, neighbour] });
    const older = await queue.push(job, 1);
    const take = { worker: 'gone', queues: ['default'], limit: 1, lease: 0 };
    await expect.poll(async () => (await store.exchange({ writes: [], take })).jobs).toHaveLength(1);
    await queue.push(neighbour);
    work(2);
    await expect
      .poll(async () => (await store.read({ headers: [older] })).headers[0]!.meta)
      .toContain('isSetAside');

    await queue.push(job, 2);
    work(1, another());
    await expect.poll(() => starts).toEqual([2]);
    open();
    await expect.poll(() => queue.counts()).toEqual({});
    expect(starts).toEqual([2]);
  });

  test.each(['was retried', 'the config keeps'])('an older job that %s ends as cancelled', async (how) => {
    const isRetried = how === 'was retried';
    const job = defineJob({
      name: 'render',
      data: unchecked<number>(),
      debounce: { wait: '1ms' },
      retry: { tries: isRetried ? 1 : 2, backoff: '1h' },
      handle: (version) => (version === 1 ? Promise.reject(new Error('No.')) : undefined),
    });
    const { queue, drain, stateOf } = await openQueue(kind, {
      jobs: [job],
      ...(!isRetried && { keep: '1h' }),
    });
    const id = await queue.push(job, 1);
    await expect.poll(() => stateOf(id)).toBe('pending');
    await drain();
    await (isRetried ? queue.retry(id) : queue.reschedule(id, 0));
    await queue.push(job, 2);
    await drain();
    expect(await stateOf(id)).toBe('cancelled');
  });

  test('an older job is cancelled with its children', async () => {
    const child = defineJob({ name: 'child', queue: 'other', handle() {} });
    const parent = defineJob({
      name: 'parent',
      data: unchecked<number>(),
      debounce: { wait: '1ms' },
      handle: (version, { step }) =>
        version === 1 && Promise.all([step.call('call', child), step.waitFor('go')]),
    });
    const { queue, stateOf } = await openQueue(kind, { jobs: [parent, child] });
    const drain = () => queue.work({ stopWhenEmpty: true, queues: ['default'] });
    const id = await queue.push(parent, 1);
    await expect.poll(() => stateOf(id)).toBe('pending');
    await drain();
    await queue.push(parent, 2);
    await queue.signal(id, 'go');
    await drain();
    expect(await stateOf(id)).toBe('cancelled');
    expect(await queue.jobs({ job: child })).toMatchObject([{ state: 'cancelled' }]);
  });

  test('a failed job is retried, unless newer data has come', async () => {
    const job = defineJob({
      name: 'sync',
      data,
      debounce,
      handle: () => Promise.reject(new PermanentError('No.')),
    });
    const { queue, work, stateOf } = await openQueue(kind, { jobs: [job] });
    work();
    const older = await queue.push(job, 1);
    await expect.poll(() => stateOf(older)).toBe('failed');
    expect(await queue.retry(older)).toBe(1);
    await expect.poll(() => queue.find(older)).toMatchObject({ state: 'failed', attempts: 1 });
    await queue.later('1h', job, 2);
    await expect(queue.retry(older)).rejects.toThrow('newer data has been pushed');
  });

  test.each([
    ['debounced', { debounce }],
    ['unique until it starts', { unique: { until: 'started', key: () => 'one' } }],
  ])(
    'a job that is %s and waits for a limit stays one job, however pushes race with workers',
    async (_, option) => {
      const { open, opened } = latch();
      const concurrency = { max: 1, name: 'shared' };
      let [isHeld, starts] = [false, 0];
      const holder = defineJob({ name: 'holder', concurrency, handle: () => ((isHeld = true), opened) });
      const job = defineJob({ name: 'sync', data, concurrency, ...option, handle: () => void starts++ });
      const { queue, another, work } = await openQueue(kind, { jobs: [holder, job], sleep: '10ms' });
      work(5, another());
      work(5, another());
      await queue.push(holder);
      await expect.poll(() => isHeld).toBe(true);
      const ids = new Set<string>();
      for (const n of range(100)) ids.add(await queue.push(job, n));
      open();
      await expect.poll(() => queue.counts()).toEqual({});
      expect([ids.size, starts]).toEqual([1, 1]);
    },
  );

  test.each(['first', 'last'])('the time of later holds, if it is the %s push', async (which) => {
    const job = defineJob({ name: 'sync', data, debounce: { wait: '5ms', maxWait: '10ms' }, handle() {} });
    const { queue, store, drain } = await openQueue(kind, { jobs: [job] });
    const { now } = await store.read({});
    if (which === 'last') await queue.push(job, 1);
    const id = await queue.later('1h', job, 2);
    if (which === 'first') await queue.push(job, 3);
    await expect.poll(async () => (await store.read({})).now).toBeGreaterThan(now + 50);
    expect(await drain()).toEqual({ ran: 0 });
    expect(+(await queue.find(id))!.dueAt).toBeGreaterThanOrEqual(now + 3_600_000);
  });

  test('it also holds for a job that already waits for a limit', async () => {
    const { open, opened } = latch();
    const starts: number[] = [];
    const job = defineJob({
      name: 'sync',
      data,
      debounce,
      concurrency: { max: 1 },
      handle: (n) => (starts.push(n), opened),
    });
    const { queue, work, stateOf } = await openQueue(kind, { jobs: [job] });
    work(5);
    await queue.push(job, 1);
    await expect.poll(() => starts).toEqual([1]);
    const id = await queue.push(job, 2);
    await expect.poll(() => stateOf(id)).toBe('waiting');
    await queue.later('1h', job, 3);
    open();
    await expect.poll(() => stateOf(id)).toBe('delayed');
    expect(starts).toEqual([1]);
  });

  test('a job that was found expired by its take does not come back after newer data', async () => {
    const ran: number[] = [];
    const job = defineJob({
      name: 'sync',
      data: unchecked<number>(),
      debounce: { wait: '1ms' },
      expires: '1h',
      handle: (version) => void ran.push(version),
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const old = await queue.later(new Date(Date.now() - 7_200_000), job, 1);
    await drain();
    expect(await queue.find(old)).toMatchObject({ state: 'failed', reason: 'expired' });
    await queue.push(job, 2);
    await expect.poll(() => drain().then(() => ran)).toEqual([2]);
    await expect(queue.retry(old)).rejects.toThrow('newer data may have been pushed');
  });
});
