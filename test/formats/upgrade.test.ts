// An upgrade under a backlog: the release's own workers leave limits in use, and today's go on from there.
import { randomBytes } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as today from 'drayq';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { aborted, queueWith, range, recordingLogger } from '../support/queues.ts';
import { temporaryFolder } from '../support/processes.ts';
import { openTestStore, sharedStoreKinds, type StoreKind } from '../support/stores.ts';
import { buildRelease } from './release.ts';

let release: Awaited<ReturnType<typeof buildRelease>>;
beforeAll(async () => void (release = await buildRelease()));
afterAll(() => release.remove());

function application(
  { defineJob, unchecked }: typeof today,
  handle: (name: string, n: number, signal: AbortSignal) => unknown,
) {
  const define = (name: string, limits: object) =>
    defineJob({
      name,
      data: unchecked<number>(),
      ...limits,
      handle: (n, { signal }) => handle(name, n, signal),
    });
  return {
    hourly: define('hourly', { rateLimit: { max: 3, per: '1h' } }),
    paired: define('paired', { concurrency: { max: 2 } }),
    ordered: define('ordered', {
      concurrency: { max: 1, ordered: true },
      rateLimit: { max: 2, per: '100ms' },
    }),
  };
}

const migrate = async (store) => (await store.migrate?.(), store.close());

async function storeOfRelease(kind: StoreKind) {
  const address = {
    store: process.env[`DRAYQ_TEST_${kind.toUpperCase()}_URL`] ?? `sqlite:${temporaryFolder()}/jobs.db`,
    prefix: `u${randomBytes(5).toString('hex')}`,
  };
  await migrate(release.openStore(address));
  return { address, settings: { ...address, logger: recordingLogger(), grace: 0, concurrency: 10 } };
}

test.each(sharedStoreKinds)('limits, order and cancels hold across the upgrade on %s', async (kind) => {
  const { address, settings } = await storeOfRelease(kind);
  const before = application(release.drayq, (name, _, signal) => name === 'hourly' || aborted(signal));
  const old = release.drayq.createQueue({ ...settings, jobs: Object.values(before) });
  const ids = await Promise.all(Object.values(before).map((job) => old.pushMany(job, range(6))));
  const working = old.work();
  await expect.poll(() => old.counts()).toMatchObject({ default: { pending: 0, running: 3, waiting: 12 } });
  await old.cancel(ids[1][5]);
  await old.close();
  await working;

  await migrate(openTestStore(address));
  const started: Record<string, number[]> = { hourly: [], paired: [], ordered: [] };
  let [paired, mostPaired] = [0, 0];
  const after = application(today, async (name, n) => {
    started[name].push(n);
    if (name !== 'paired') return;
    mostPaired = Math.max(mostPaired, ++paired);
    await nextTurn();
    paired--;
  });
  const queue = queueWith({ ...settings, jobs: Object.values(after) });
  void queue.work();
  await expect.poll(() => started.ordered.length + started.paired.length).toBe(11);
  await expect
    .poll(async () => (await queue.jobs()).map(({ job, state }) => `${job} ${state}`).sort())
    .toEqual(['hourly waiting', 'hourly waiting', 'hourly waiting', 'paired cancelled']);
  expect({ ...started, paired: started.paired.sort() }).toEqual({
    hourly: [],
    paired: range(5),
    ordered: range(6),
  });
  expect(mostPaired).toBeLessThanOrEqual(2);
});

test.each(sharedStoreKinds)('an ordered job whose worker was killed stays first on %s', async (kind) => {
  const { address, settings } = await storeOfRelease(kind);
  const before = application(release.drayq, () => {}).ordered;
  const old = release.drayq.createQueue({ ...settings, jobs: [before] });
  await old.pushMany(before, range(3));
  // Any worker of the release lets the first job out of its lane.
  await old.work({ queues: ['idle'], stopWhenEmpty: true });
  await old.close();
  const store = release.openStore(address);
  const take = { worker: 'killed', queues: ['default'], limit: 1, lease: 500 };
  expect((await store.exchange({ done: [], changes: [], take })).jobs).toHaveLength(1);
  await store.close();

  await migrate(openTestStore(address));
  const started: number[] = [];
  const { ordered } = application(today, (_, n) => started.push(n));
  void queueWith({ ...settings, jobs: [ordered] }).work();
  await expect.poll(() => started.length).toBe(3);
  expect(started).toEqual(range(3));
});

test.each(sharedStoreKinds)('a named limit keeps its order ahead of a new push on %s', async (kind) => {
  const { address, settings } = await storeOfRelease(kind);
  const started: number[] = [];
  const define = ({ defineJob, unchecked }: typeof today) =>
    defineJob({
      name: 'named',
      data: unchecked<number>(),
      concurrency: { max: 1, ordered: true, name: 'shared' },
      handle: (n) => void started.push(n),
    });
  const before = define(release.drayq);
  const old = release.drayq.createQueue({ ...settings, jobs: [before] });
  await old.push(before, 0);
  await old.work({ queues: ['idle'], stopWhenEmpty: true });
  await old.close();

  await migrate(openTestStore(address));
  const after = define(today);
  const queue = queueWith({ ...settings, jobs: [after] });
  await queue.push(after, 1);
  await queue.work({ stopWhenEmpty: true });
  expect(started).toEqual([0, 1]);
});

test.each(sharedStoreKinds)(
  'the job that is next for a rate limit follows its new max on %s',
  async (kind) => {
    const { address, settings } = await storeOfRelease(kind);
    const started: Record<string, number[]> = { plain: [], ordered: [] };
    const define = ({ defineJob, unchecked }: typeof today, max: number) =>
      Object.entries({ plain: {}, ordered: { concurrency: { max: 1, ordered: true } } }).map(
        ([name, order]) =>
          defineJob({
            name,
            data: unchecked<number>(),
            rateLimit: { max, per: '1d' },
            ...order,
            handle: (n) => void started[name].push(n),
          }),
      );
    const before = define(release.drayq, 1);
    const old = release.drayq.createQueue({ ...settings, jobs: before });
    for (const job of before) await old.pushMany(job, range(4));
    const working = old.work();
    // The release gives that job a state of its own, in which it sleeps until the window opens.
    const sleepers = () =>
      old.backend.store.list({ queue: 'default', state: 'waiting', limit: 9, maxData: 9 });
    await expect.poll(sleepers).toMatchObject([{ data: '1' }, { data: '1' }]);
    await old.close();
    await working;

    await migrate(openTestStore(address));
    const queue = queueWith({ ...settings, concurrency: 1, jobs: define(today, 3) });
    void queue.work();
    await expect.poll(() => started).toEqual({ plain: range(3), ordered: range(3) });
  },
);
