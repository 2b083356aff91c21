import { setImmediate as nextTurn, setTimeout as lasting } from 'node:timers/promises';
import { defineJob, unchecked } from 'drayq';
import { describe, expect, test } from 'vitest';
import { latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

type Work = { tenant: string; n: number; weight?: number };

const fair = { key: ({ tenant }: Work) => tenant, weight: ({ weight = 1 }: Work) => weight };
const backlog = (tenant: string, length: number, weight?: number) =>
  range(length).map((n) => ({ tenant, n, weight }));

function recorded(options = {}, starts: Work[] = []) {
  const handle = (data: Work) => void starts.push(data);
  return { starts, job: defineJob({ name: 'job', data: unchecked<Work>(), fair, handle, ...options }) };
}

const numbersOf = (starts: Work[], tenant: string) =>
  starts.filter((start) => start.tenant === tenant).map(({ n }) => n);

function expectShares(starts: Work[], weights: Record<string, number>) {
  const total = Object.values(weights).reduce((sum, weight) => sum + weight);
  for (const [tenant, weight] of Object.entries(weights)) {
    const share = numbersOf(starts, tenant).length / ((starts.length * weight) / total);
    expect(Math.abs(share - 1), `${tenant} got ${share} of its share`).toBeLessThanOrEqual(0.1);
  }
}

describe.each(storeKinds)('fair turns on %s', (kind) => {
  test.each([1, 7, 50])('keys share %i slots by weight, each in its own order', async (concurrency) => {
    const size = concurrency === 1 ? 20 : 100;
    const weights = { free: 1, pro: 3, trial: 0.5, team: 1.5 };
    const { job, starts } = recorded();
    const { queue, drain, residue } = await openQueue(kind, { jobs: [job] });
    for (const [tenant, weight] of Object.entries(weights))
      await queue.pushMany(job, backlog(tenant, 1.2 * size * weight, weight));
    await drain(concurrency);
    expectShares(starts.slice(0, 6 * size), weights);
    for (const [tenant, weight] of Object.entries(weights))
      expect(numbersOf(starts, tenant)).toEqual(range(1.2 * size * weight));
    await expect.poll(residue).toEqual([]);
  });

  test.each([1, 40])('a key does not wait behind the delayed jobs of %i others', async (tenants) => {
    const { job, starts } = recorded();
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await Promise.all(range(160).map((n) => queue.later('1ms', job, { tenant: `${n % tenants}`, n })));
    await expect.poll(() => queue.count({ state: 'pending' })).toBe(160);
    await queue.push(job, { tenant: 'new', n: 0 });
    await drain(1);
    expect(starts.findIndex(({ tenant }) => tenant === 'new')).toBeLessThanOrEqual(2 * tenants + 1);
    expect(numbersOf(starts, '0')).toEqual(range(160).filter((n) => n % tenants === 0));
  });

  test('a delayed job starts although the rest of its key has just left', async () => {
    const { job, starts } = recorded();
    const { queue, work, stateOf } = await openQueue(kind, { jobs: [job] });
    // The worker's first audit would hide the fault, so it has to be past that.
    work(5);
    await queue.push(job, { tenant: 'b', n: 0 });
    await expect.poll(() => queue.counts()).toEqual({});
    await queue.pause('default');
    await queue.push(job, { tenant: 'a', n: 0 });
    const id = await queue.later('1ms', job, { tenant: 'a', n: 1 });
    await expect.poll(() => stateOf(id)).toBe('pending');
    await queue.resume('default');
    await expect.poll(() => numbersOf(starts, 'a'), { timeout: 8000 }).toEqual([0, 1]);
  });

  test('a key keeps its order at a limit that has a key of its own', async () => {
    const starts: Work[] = [];
    const handle = async (data: Work) => void (starts.push(data), await nextTurn());
    const { job } = recorded({ concurrency: { max: 1, key: () => 'device' }, handle });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, backlog('a', 30, 3));
    await drain(3);
    expect(numbersOf(starts, 'a')).toEqual(range(30));
  });

  test("a key's urgent jobs do not use up the turns of its others", async () => {
    const starts: Work[] = [];
    const { job } = recorded({
      async handle(data: Work) {
        starts.push(data);
        if (data.tenant !== 'a') await queue.push(job, { tenant: 'a', n: -1 }, { priority: 1 });
      },
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    for (const tenant of ['b', 'c', 'a']) await queue.pushMany(job, backlog(tenant, 10));
    await drain(1);
    const ordinary = starts.filter(({ n }) => n >= 0);
    expect(numbersOf(ordinary.slice(0, 15), 'a')).toEqual(range(5));
  });

  test('a key that arrives behind a backlog starts within two rounds', async () => {
    const starts: Work[] = [];
    let [slots, pushedAt] = [latch(), 0];
    const { job } = recorded({ handle: (data: Work) => (starts.push(data), slots.opened) });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, backlog('noisy', 3000));
    work(5);
    for (const round of [1, 2, 3]) {
      await expect.poll(() => starts.length).toBe(5 * round);
      if (round === 3) pushedAt = (await queue.pushMany(job, backlog('quiet', 2)), starts.length);
      const held = slots;
      slots = latch();
      held.open();
    }
    await expect.poll(() => starts.length).toBe(20);
    expect(numbersOf(starts.slice(pushedAt), 'quiet')).toEqual([0, 1]);
  });

  test('a key that is alone gets every slot of every worker', async () => {
    const { opened } = latch();
    let running = 0;
    const { job } = recorded({ handle: () => (running++, opened) });
    const { queue, work, another } = await openQueue(kind, { jobs: [job] });
    for (const worker of range(3).map(() => another())) work(8, worker);
    const ids = await queue.pushMany(job, backlog('only', 40));
    await expect.poll(() => running).toBe(24);
    await expect.poll(async () => (await queue.find(ids[39]))?.waitingOn).toEqual({ kind: 'turn' });
  });

  test('jobs share their keys, and those without one take turns too', async () => {
    const starts: Work[] = [];
    const [one, two] = ['one', 'two'].map((name) => recorded({ name }, starts).job);
    const { job: plain } = recorded({ name: 'plain', fair: undefined }, starts);
    const { queue, drain } = await openQueue(kind, { jobs: [one, two, plain] });
    await queue.pushMany(one, backlog('both', 100));
    await queue.pushMany(two, backlog('both', 100));
    await queue.pushMany(one, backlog('single', 200));
    await queue.pushMany(plain, backlog('plain', 10));
    await drain(10);
    expect(numbersOf(starts.slice(0, 60), 'plain')).toEqual(range(10));
    expectShares(starts.filter(({ tenant }) => tenant !== 'plain').slice(0, 300), { both: 1, single: 1 });
  });

  test.each([
    ['alone', {}, {}],
    ['at a rate limit', { rateLimit: { max: 5, per: '50ms' } }, {}],
    ['beside jobs with limits', {}, { concurrency: { max: 1, key: ({ n }) => n % 50 } }],
    ['at a shared limit', ...Array(2).fill({ concurrency: { name: 'shared', max: 4 } })],
  ])('a key %s does not wait for a later backlog that was pushed in one call', async (_, limits, others) => {
    const { job, starts } = recorded(limits);
    const { open, opened } = latch();
    let plainStarts = 0;
    // The backlog lasts ten seconds.
    const plain = defineJob({
      name: 'plain',
      data: unchecked<Work>(),
      ...others,
      handle: () => (plainStarts++, Promise.race([opened, lasting(20)])),
    });
    const { queue, work } = await openQueue(kind, { jobs: [job, plain] });
    await queue.pushMany(job, backlog('a', 25));
    await queue.pushMany(plain, backlog('none', 2500));
    work(5);
    await expect.poll(() => starts.length).toBe(25);
    expect(plainStarts).toBeGreaterThan(0);
    expect(plainStarts).toBeLessThan(1000);
    expect(numbersOf(starts, 'a')).toEqual(range(25));
    open();
  });

  test('a key has one share however many different limits its jobs have', async () => {
    const starts: Work[] = [];
    const jobs = range(3).map((n) => recorded({ name: `job${n}`, concurrency: { max: 100 } }, starts).job);
    const { queue, drain } = await openQueue(kind, { jobs });
    for (const job of jobs) await queue.pushMany(job, backlog('many', 80));
    await queue.pushMany(jobs[0], backlog('single', 240));
    await drain(10);
    expectShares(starts.slice(0, 400), { many: 1, single: 1 });
  });

  test('priority comes before turns', async () => {
    const { job, starts } = recorded();
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, [...backlog('a', 5), ...backlog('b', 5)]);
    await queue.pushMany(
      job,
      [-1, -2, -3].map((n) => ({ tenant: 'a', n })),
      { priority: 5 },
    );
    await drain(2);
    expect(starts.slice(0, 3).map(({ n }) => n)).toEqual([-1, -2, -3]);
    expect(starts).toHaveLength(13);
  });

  test.each([
    ['concurrency', { concurrency: { max: 2 } }],
    ['rate', { rateLimit: { max: 20, per: '30ms' } }],
  ])('turns hold among the jobs that wait for one %s limit', async (_, limit) => {
    const starts: Work[] = [];
    const { job } = recorded({ ...limit, handle: (data: Work) => (starts.push(data), nextTurn()) });
    const { queue, work, another } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, [...backlog('a', 150), ...backlog('b', 150), ...backlog('c', 150, 2)]);
    work(30);
    work(30, another());
    await expect.poll(() => starts.length).toBeGreaterThanOrEqual(200);
    expectShares(starts.slice(0, 200), { a: 1, b: 1, c: 2 });
  });

  test("a job that waits for a limit of its own does not hold up its key's others", async () => {
    const { job, starts } = recorded({ rateLimit: { max: 1, per: '1h', key: ({ n }: Work) => n } });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(
      job,
      [0, 0, 0, 1, 1, 2].map((n) => ({ tenant: 'a', n })),
    );
    work(2);
    await expect.poll(() => numbersOf(starts, 'a')).toEqual([0, 1, 2]);
    await expect.poll(() => queue.counts()).toMatchObject({ default: { waiting: 3 } });
  });

  test('a light key and a full one both get through a limit of one', async () => {
    const { job, starts } = recorded({ concurrency: { max: 1 } });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, backlog('light', 20, 0.5));
    await queue.pushMany(job, backlog('full', 20));
    work(5);
    await expect.poll(() => starts.length).toBe(40);
    expect(numbersOf(starts.slice(0, 24), 'light').length).toBeLessThanOrEqual(10);
  });

  test("jobs that wait for their user's limit stay in their order and in their key's turns", async () => {
    const [starts, held] = [[] as Work[], latch()];
    const user = ({ tenant, n }: Work) => (tenant === 'big' ? Math.floor(n / 30) : `small ${n}`);
    const handle = (data: Work) => (starts.push(data), held.opened);
    const { job } = recorded({ concurrency: { max: 1, key: user }, handle });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, backlog('big', 180));
    work(6);
    await expect.poll(() => starts.length).toBe(6);
    await queue.pushMany(job, backlog('small', 60));
    held.open();
    await expect.poll(() => starts.length, { timeout: 50_000 }).toBe(240);
    expect(numbersOf(starts.slice(6, 106), 'small').length).toBeGreaterThanOrEqual(35);
    const big = numbersOf(starts, 'big');
    expect(big.toSorted((a, b) => Math.floor(a / 30) - Math.floor(b / 30))).toEqual(range(180));
  });

  test.each([
    ['one batch', 2],
    ['several batches', 6],
  ])('a key has one share although it has many batch keys with %s each', async (_, perKey) => {
    const starts: Work[] = [];
    const { job } = recorded({
      batch: { size: 2, key: ({ tenant, n }: Work) => (tenant === 'big' ? Math.floor(n / perKey) : tenant) },
      handle: undefined,
      handleBatch: (items) => void starts.push(...items.map(({ data }) => data)),
    });
    const { queue, drain, residue } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, backlog('big', 240));
    await queue.pushMany(job, backlog('small', 120));
    await drain(3);
    expectShares(starts.slice(0, 200), { big: 1, small: 1 });
    expect(starts).toHaveLength(360);
    await expect.poll(residue).toEqual([]);
  });

  test('a key has one share although a hundred of its users have been held back', async () => {
    const [starts, held] = [[] as Work[], latch()];
    const user = ({ tenant, n }: Work) => (tenant === 'big' ? n % 100 : `small ${n}`);
    const handle = (data: Work) => (starts.push(data), held.opened);
    const { job } = recorded({ concurrency: { max: 1, key: user }, handle });
    const { queue, another, drain } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, backlog('big', 400));
    const stop = new AbortController();
    const first = another({ grace: '1m' }).work({ concurrency: 101, signal: stop.signal });
    await expect.poll(() => queue.counts()).toMatchObject({ default: { running: 100, waiting: 300 } });
    await queue.pushMany(job, backlog('small', 200));
    await expect.poll(() => starts.length).toBe(101);
    stop.abort();
    held.open();
    await first;
    await drain(1);
    // Each user's next job has had its turn already, when the key was alone.
    expectShares(starts.slice(220, 420), { big: 1, small: 1 });
    expect(starts).toHaveLength(600);
  });

  test('keys share a limit that has a key by weight, however many users they have', async () => {
    const [starts, held] = [[] as Work[], latch()];
    const user = ({ tenant, n }: Work) => `${tenant} ${n % (tenant === 'big' ? 30 : 2)}`;
    const concurrency = [
      { max: 1, key: () => 'region' },
      { max: 5, key: user },
    ];
    const { job } = recorded({ concurrency, handle: (data: Work) => (starts.push(data), held.opened) });
    const { queue, work, residue } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, [...backlog('big', 60), ...backlog('small', 60)]);
    work(10);
    await expect.poll(() => queue.counts()).toMatchObject({ default: { running: 1, waiting: 119 } });
    held.open();
    await expect.poll(() => starts.length).toBe(120);
    expectShares(starts.slice(0, 100), { big: 1, small: 1 });
    await expect.poll(residue).toEqual([]);
  });

  test("cancelling the batch that has a key's turn leaves its other batches to run", async () => {
    const [starts, held] = [[] as Work[], latch()];
    const { job } = recorded({
      batch: { size: 2, key: ({ n }: Work) => n },
      handle: undefined,
      handleBatch: ([{ data }]) => (starts.push(data), held.opened),
    });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    const ids = await queue.pushMany(job, backlog('a', 6));
    work(1);
    await expect.poll(() => queue.counts()).toMatchObject({ default: { running: 1, waiting: 4 } });
    await queue.cancel(ids[1]);
    held.open();
    await expect.poll(() => numbersOf(starts, 'a'), { timeout: 8000 }).toEqual([0, 2, 3, 4, 5]);
  });

  test('a fair job shares an order with one that is not', async () => {
    const concurrency = { name: 'order', max: 1, ordered: true, key: fair.key };
    const { job, starts } = recorded({ concurrency });
    const plain = recorded({ name: 'plain', fair: undefined, concurrency }, starts).job;
    const { queue, drain } = await openQueue(kind, { jobs: [job, plain] });
    for (const data of backlog('a', 6)) await queue.push(data.n % 2 ? plain : job, data);
    await drain(3);
    expect(numbersOf(starts, 'a')).toEqual(range(6));
  });

  test('jobs that wait follow a weight that a deploy has changed', async () => {
    const starts: Work[] = [];
    const named = (name: string, weight: number) => recorded({ name, fair: { ...fair, weight } }, starts).job;
    const { queue, drain } = await openQueue(kind, { jobs: [named('light', 1), named('heavy', 3)] });
    for (const name of ['light', 'heavy']) await queue.pushMany(named(name, 1), backlog(name, 70));
    await drain(4);
    expectShares(starts.slice(0, 80), { light: 1, heavy: 3 });
  });

  test('a turn changes neither when a job is due nor when it may start', async () => {
    const dueTimes: number[] = [];
    const { job } = recorded({ handle: (_, { job }) => void dueTimes.push(Number(job.dueAt)) });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const ids = await queue.pushMany(job, backlog('a', 6));
    const later = await queue.later('1h', job, { tenant: 'a', n: 6 });
    const pushedFor = await Promise.all(ids.map(async (id) => Number((await queue.find(id))!.dueAt)));
    await drain();
    expect(dueTimes).toEqual(pushedFor);
    expect(await queue.find(later)).toMatchObject({ state: 'delayed' });
  });

  test("cancelling a key's first job leaves the rest to run", async () => {
    const { job, starts } = recorded();
    const { queue, drain, work } = await openQueue(kind, { jobs: [job] });
    const ids = await queue.pushMany(job, backlog('a', 5));
    await queue.cancel(ids[0]);
    await drain();
    await queue.push(job, { tenant: 'a', n: 5 });
    work();
    await expect.poll(() => numbersOf(starts, 'a')).toEqual([1, 2, 3, 4, 5]);
  });
});

test.each([
  [{ fair: {} }, /fair\.key/],
  [{ fair: { key: fair.key, weight: 0 } }, /fair\.weight.*from 0\.01 to 1000/s],
])('%j is refused', (options, message) => {
  expect(() => recorded(options)).toThrow(message);
});

test('a weight or an order that cannot work is refused at the push', async () => {
  const { queue } = await openQueue('memory');
  await expect(queue.push(recorded().job, { tenant: 'a', n: 0, weight: -1 })).rejects.toThrow('fair.weight');
  const { job } = recorded({ concurrency: { max: 1, ordered: true } });
  await expect(queue.push(job, { tenant: 'a', n: 0 })).rejects.toThrow('Give both the same key');
});
