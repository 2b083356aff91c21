import { once } from 'node:events';
import { defineJob, unchecked } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test } from 'vitest';
import { storeKinds } from '../support/stores.ts';
import { drivers, openAcrossAwaits } from './libraries.ts';
import { application, fail, note, stored } from './support.ts';

const other = storeKinds.includes('redis') ? 'redis' : 'memory';

describe.each(
  drivers.flatMap((library) => (['store', 'outbox'] as const).map((place) => ({ ...library, place }))),
)('$name, in the database of the $place', ({ place, ...library }) => {
  async function withJob(options: object, sleep = '1s') {
    const starts: { data: unknown; at: number; beside: number }[] = [];
    let running = 0;
    const job = defineJob({
      name: 'job',
      data: unchecked<any>(),
      ...options,
      async handle(data) {
        starts.push({ data, at: Date.now(), beside: running++ });
        await new Promise(setImmediate);
        running--;
      },
    });
    const app = await application(library, place, { jobs: [job], sleep } as object, other);
    const commit = (...pushes: ((pusher: any) => unknown)[]) =>
      app.session.transaction((tx) => app.inOrder(...pushes.map((push) => () => push(app.queue.within(tx)))));
    const ran = () => starts.map(({ data }) => data);
    return { ...app, job, starts, commit, ran };
  }

  test('a rolled-back push frees its unique key, and a committed one holds it', async () => {
    const { job, commit, queue, ignoringUndo } = await withJob({
      unique: { until: 'finished', key: () => 'k' },
    });
    await ignoringUndo(() => commit((tx) => tx.push(job, 'rolled back'), fail));
    const ids: Promise<string>[] = [];
    for (const data of ['first', 'duplicate']) await commit((tx) => (ids[ids.length] = tx.push(job, data)));
    expect(await stored(queue)).toEqual(['first']);
    expect(await queue.push(job, 'outside')).toBe(await ids[0]);
    if (place === 'store') expect(await ids[1]).toBe(await ids[0]);
  });

  test('tryPush tells a duplicate where the store is there to ask', async () => {
    const { job, commit, queue } = await withJob({ unique: { until: 'finished' } });
    const id = await queue.push(job, 1);
    let outcome!: Promise<unknown>;
    const committing = (async () => commit((tx) => (outcome = tx.tryPush(job, 1))))();
    if (place === 'outbox') await expect(committing).rejects.toThrow(/too late to tell a duplicate/);
    else expect(await committing.then(() => outcome)).toEqual({ id, isDuplicate: true });
  });

  test('debounced pushes collapse into the latest that committed', async () => {
    const { job, commit, queue, ignoringUndo } = await withJob({ debounce: { wait: '1h' } });
    await queue.push(job, 1);
    await commit((tx) => tx.push(job, 2));
    await ignoringUndo(() => commit((tx) => tx.push(job, 3), fail));
    expect(await stored(queue)).toEqual([2]);
  });

  test('jobs keep their id, queue, due time and priority', async () => {
    const { job, commit, queue, ran } = await withJob({});
    const date = new Date(Date.now() + 7_200_000);
    const ids: Promise<string>[] = [];
    const before = Date.now();
    await commit(
      (tx) => (ids[0] = tx.on('mail').later('1h', job, 'delayed')),
      (tx) => (ids[1] = tx.later(date, job, 'dated')),
      (tx) => tx.push(job, 'low'),
      (tx) => tx.push(job, 'high', { priority: 5 }),
    );
    const after = Date.now();
    await queue.work({ stopWhenEmpty: true });
    expect(ran()).toEqual(['high', 'low']);
    const delayed = (await queue.find(await ids[0]))!;
    expect(delayed).toMatchObject({ queue: 'mail', state: 'delayed', data: 'delayed' });
    expect(Number(delayed.dueAt) - 3_600_000).toBeGreaterThanOrEqual(before);
    expect(Number(delayed.dueAt) - 3_600_000).toBeLessThanOrEqual(after);
    expect((await queue.find(await ids[1]))!.dueAt).toEqual(date);
  });

  test('a rate limit holds', async () => {
    const { job, commit, queue, ran } = await withJob({ rateLimit: { max: 2, per: '1h' } });
    await commit((tx) => tx.pushMany(job, [1, 2, 3, 4]));
    await queue.work({ stopWhenEmpty: true, concurrency: 4 });
    expect(ran()).toEqual([1, 2]);
    expect(await queue.jobs()).toHaveLength(2);
  });

  test('ordered jobs run one at a time, in order', async () => {
    const { job, commit, queue, ran, starts } = await withJob({ concurrency: { max: 1, ordered: true } });
    await commit((tx) => tx.pushMany(job, [1, 2, 3]));
    await commit((tx) => Promise.all([4, 5, 6].map((data) => tx.push(job, data))));
    await queue.work({ stopWhenEmpty: true, concurrency: 4 });
    expect(ran()).toEqual([1, 2, 3, 4, 5, 6]);
    expect(starts.filter(({ beside }) => beside > 0)).toEqual([]);
  });

  test('a plain push does not pass the ordered jobs that were committed before it', async () => {
    const { job, commit, queue, ran } = await withJob({ concurrency: { max: 1, ordered: true } });
    await commit((tx) => tx.push(job, 1));
    await Promise.all([queue.push(job, 2), queue.pushMany(job, [3, 4]), queue.push(job, 5)]);
    await queue.work({ stopWhenEmpty: true });
    expect(ran()).toEqual([1, 2, 3, 4, 5]);
  });

  test('a commit wakes a worker that sleeps', async () => {
    const { job, commit, queue, ran } = await withJob({}, '1h');
    void queue.work();
    for (const data of [1, 2]) {
      await commit((tx) => tx.push(job, data));
      await expect.poll(ran).toContain(data);
    }
  });
});

test('the test queue takes any transaction', async () => {
  const queue = createTestQueue({ jobs: [note] });
  expect(
    await queue.afterCommit(() =>
      queue
        .within({})
        .push(note, 1)
        .then(() => 'result'),
    ),
  ).toBe('result');
  expect(queue.pushed(note)).toEqual([1]);
});

test.each(drivers)(
  'a job that times out inside a transaction of $name has its failure recorded, and its push undone',
  async (library) => {
    const job = defineJob({
      name: 'job',
      timeout: '200ms',
      retry: { tries: 1 },
      handle: (_, { signal }): Promise<void> =>
        transaction(async (tx) => {
          await queue.within(tx).push(note, 1);
          if (!signal.aborted) await once(signal, 'abort');
          throw signal.reason;
        }),
    });
    const { queue, session } = await application(library, 'store', { jobs: [job] });
    const transaction: typeof session.transaction = (work) =>
      library.synchronous ? openAcrossAwaits(session.database, work) : session.transaction(work);
    const id = await queue.push(job);
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.jobs()).toMatchObject([{ id, state: 'failed', reason: 'timed-out' }]);
  },
);
