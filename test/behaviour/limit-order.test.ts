// Where limited jobs stand among others, and that nothing holds them up for good.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineJob, unchecked } from 'drayq';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Audit } from '../../src/features/limits/audit.js';
import { MemoryStore } from '../../src/store/memory/memory-store.js';
import { mortalWorker } from '../support/mortal-worker.ts';
import { latch, openQueue, queueWith, range } from '../support/queues.ts';
import { onAllAtOnce, sharedStoreKinds, storeKinds } from '../support/stores.ts';

const data = unchecked<number>();
/** Well short of the audit, which would hide a job that was left waiting. */
const SOON = { timeout: 8000 };

describe.each(storeKinds)('on %s', (kind) => {
  test.each(['paused', 'unserved'])('a job on a queue that is %s holds no shared slot', async (state) => {
    const ran: number[] = [];
    const job = defineJob({
      name: 'job',
      data,
      concurrency: { max: 1 },
      handle: (n) => nextTurn().then(() => void ran.push(n)),
    });
    const queues = state === 'paused' ? ['idle', 'default'] : ['default'];
    const { queue, work } = await openQueue(kind, { jobs: [job], supervisors: { all: { queues } } });
    if (state === 'paused') await queue.pause('idle');
    await queue.on('idle').pushMany(job, [-1, -2]);
    await queue.pushMany(job, range(20));
    work();
    await expect.poll(() => ran, SOON).toEqual(range(20));
  });

  test('nor does one that was waiting for the slot when its queue was paused', async () => {
    const { open, opened } = latch();
    const ran: number[] = [];
    const job = defineJob({
      name: 'job',
      data,
      concurrency: { max: 1 },
      handle: (n) => (ran.push(n), opened),
    });
    const { queue, work, stateOf } = await openQueue(kind, {
      jobs: [job],
      supervisors: { all: { queues: ['default', 'idle'] } },
    });
    work();
    await queue.push(job, 0);
    await expect.poll(() => ran).toEqual([0]);
    const id = await queue.on('idle').push(job, -1);
    await expect.poll(() => stateOf(id)).toBe('waiting');
    await queue.pause('idle');
    await queue.pushMany(job, [1, 2, 3]);
    open();
    await expect.poll(() => ran, SOON).toEqual([0, 1, 2, 3]);
    await queue.resume('idle');
    await expect.poll(() => ran.at(-1), SOON).toBe(-1);
  });

  test('a limited job keeps its place ahead of a later backlog', async () => {
    const order: string[] = [];
    const { open, opened } = latch();
    const limited = defineJob({
      name: 'limited',
      data,
      rateLimit: { max: 5, per: '100ms' },
      handle: () => void order.push('limited'),
    });
    // The backlog lasts ten seconds, and the limited jobs need half of one.
    const plain = defineJob({
      name: 'plain',
      data,
      handle: () => (order.push('plain'), Promise.race([opened, lasting(50)])),
    });
    const { queue, work } = await openQueue(kind, { jobs: [limited, plain] });
    await queue.pushMany(limited, range(30));
    await queue.pushMany(plain, range(2000));
    work(10);
    await expect.poll(() => order.filter((name) => name === 'limited').length).toBe(30);
    open();
    expect(order.slice(0, 5)).toEqual(Array(5).fill('limited'));
    expect(order.lastIndexOf('limited')).toBeLessThan(400);
  });

  test('a limited job of high priority starts as soon as its limit allows', async () => {
    const order: number[] = [];
    const { open, opened } = latch();
    const limited = defineJob({
      name: 'limited',
      data,
      concurrency: { max: 1 },
      handle: (n) => (order.push(n), opened),
    });
    const plain = defineJob({ name: 'plain', data, handle: () => void order.push(-1) });
    const { queue, drain } = await openQueue(kind, { jobs: [limited, plain] });
    await queue.pushMany(limited, range(50));
    const draining = drain(1);
    await expect.poll(() => order).toEqual([0]);
    await queue.pushMany(plain, range(50));
    await queue.push(limited, 1000, { priority: 1000 });
    open();
    await draining;
    expect(order).toEqual([0, 1000, ...range(50).slice(1), ...Array(50).fill(-1)]);
  });

  test('a job expires behind a limit, with its onFailed and its event', async () => {
    const heard: string[] = [];
    const job = defineJob({
      name: 'job',
      data,
      expires: '300ms',
      rateLimit: { max: 1, per: '1h' },
      handle() {},
      onFailed: (n, { reason }) => void heard.push(`${n} ${reason}`),
    });
    const { queue, work } = await openQueue(kind, {
      jobs: [job],
      events: { failed: ({ reason }) => heard.push(reason) },
    });
    work();
    await queue.pushMany(job, range(3));
    await expect
      .poll(() => heard.toSorted(), SOON)
      .toEqual(expect.arrayContaining(['1 expired', '2 expired', 'expired']));
    expect((await queue.counts()).default).toMatchObject({ waiting: 0, pending: 0 });
  });

  test('jobs meet the limits of a new deploy', async () => {
    let [running, most] = [0, 0];
    const handle = async () => void ((most = Math.max(most, ++running)), await nextTurn(), running--);
    const version = (limits: object) => defineJob({ name: 'job', data, ...limits, handle });
    const { queue, another } = await openQueue(kind);
    const drain = (limits: object) =>
      another({ jobs: [version(limits)] }).work({ stopWhenEmpty: true, concurrency: 5 });
    await queue.pushMany(version({}), range(20));
    expect([await drain({ concurrency: { max: 2 } }), most]).toEqual([{ ran: 20 }, 2]);

    const hourly = { rateLimit: { max: 1, per: '1h' } };
    await queue.pushMany(version(hourly), range(20));
    expect(await drain(hourly)).toEqual({ ran: 1 });
    expect(await drain({ rateLimit: { max: 5, per: '1h' } })).toEqual({ ran: 4 });
    expect(await drain({})).toEqual({ ran: 15 });
  });

  test.each([{ name: 'named' }, { key: (n: number) => n % 2 }])(
    'ordered jobs go on after a deploy has given their limit another name or key (%#)',
    async (change) => {
      const version = (more: object) =>
        defineJob({ name: 'job', data, concurrency: { max: 1, ordered: true, ...more }, handle() {} });
      const { queue, work, residue } = await openQueue(kind, { jobs: [version(change)] });
      await queue.pushMany(version({}), range(12));
      work(2);
      await expect.poll(() => queue.count(), SOON).toBe(0);
      await queue.close();
      expect(await residue()).toEqual([]);
    },
  );

  test.each(['first', 'last'])(
    'cancelling the %s job does not bring back the rate limit from before a deploy',
    async (which) => {
      const version = (per: string) =>
        defineJob({ name: 'job', data, rateLimit: { max: 1, per }, handle() {} });
      const { queue, work } = await openQueue(kind, { jobs: [version('200ms')] });
      const ids = await queue.pushMany(version('1h'), range(4));
      work();
      await expect.poll(() => queue.count()).toBeLessThan(3);
      await queue.cancel(which === 'first' ? ids[2] : ids[3]);
      await expect.poll(() => queue.count(), SOON).toBe(await queue.count({ state: 'cancelled' }));
    },
  );
});

describe('a rate limit with jobs in two queues', () => {
  function withStoppedClock() {
    const [clock, ran] = [{ now: Date.now() }, [] as number[]];
    const handle = (n: number) => void ran.push(n);
    const job = defineJob({ name: 'job', data, rateLimit: { max: 1, per: '50ms' }, handle });
    const queue = queueWith({ store: new MemoryStore(() => clock.now), jobs: [job], grace: 0 });
    return { queue, job, ran, clock, waiting: () => queue.count({ state: 'waiting' }) };
  }

  test('keeps room for the more urgent one from a worker that comes sooner', async () => {
    const { queue, job, ran, clock, waiting } = withStoppedClock();
    await queue.on('bulk').pushMany(job, [0, 1]);
    await queue.work({ queues: 'bulk', stopWhenEmpty: true });
    await queue.on('urgent').push(job, 2, { priority: 1 });
    await queue.work({ queues: 'urgent', stopWhenEmpty: true });
    clock.now += 50;
    void queue.work({ queues: 'bulk' });
    await expect.poll(async () => ran.length > 1 || (await waiting()) > 0).toBe(true);
    void queue.work({ queues: 'urgent' });
    await expect.poll(() => ran[1]).toBeDefined();
    expect(ran).toEqual([0, 2]);
  });

  test('goes by the order of the queues for a worker that has both', async () => {
    const { queue, job, ran, clock, waiting } = withStoppedClock();
    void queue.work({ queues: 'high,low' });
    await queue.on('low').pushMany(job, [0, 1]);
    await expect.poll(() => ran).toEqual([0]);
    clock.now++;
    await queue.on('high').push(job, 2);
    await expect.poll(waiting).toBe(2);
    clock.now += 50;
    await expect.poll(() => ran[1]).toBeDefined();
    expect(ran).toEqual([0, 2]);
  });

  test('lets fair keys take turns, though each queue has its own worker', async () => {
    const ran: number[] = [];
    const job = defineJob({
      name: 'job',
      data,
      fair: { key: (tenant) => tenant },
      rateLimit: { max: 1, per: '30ms' },
      handle: (tenant) => void ran.push(tenant),
    });
    const queue = queueWith({ store: new MemoryStore(), jobs: [job], grace: 0 });
    await queue.on('a').pushMany(job, Array(500).fill(1));
    await queue.on('b').pushMany(job, Array(500).fill(2));
    for (const queues of ['a', 'b']) void queue.work({ queues });
    await expect.poll(() => ran.length).toBeGreaterThan(14);
    expect(ran.slice(4).join('')).not.toMatch(/111|222/);
  });
});

test('an audit leaves a job in view under an unused rate limit, though time passes between its reads', async () => {
  const job = defineJob({ name: 'job', data, rateLimit: { max: 5, per: '1s' }, handle() {} });
  let now = Date.now();
  const store = new MemoryStore(() => ++now);
  const [first] = await queueWith({ store }).pushMany(job, range(3));
  await new Audit(store, new Map([['job', job]])).step();
  expect((await store.read({ headers: [first] })).headers).toMatchObject([{ state: 'limited' }]);
});

test.each(sharedStoreKinds)(
  'pushes that take turns keep their order on %s, whatever their clocks',
  async (kind) => {
    const ran: number[] = [];
    const job = defineJob({
      name: 'job',
      data,
      concurrency: { max: 1, ordered: true },
      handle: (n) => void ran.push(n),
    });
    const { queue, address, drain } = await openQueue(kind, { jobs: [job] });
    // A second copy of drayq, as in another process, whose ids are an hour ahead.
    vi.resetModules();
    const other = (await import('drayq')).createQueue(address);
    onTestFinished(() => other.close());
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000);
    const pushing = other.push(job, 0);
    clock.mockRestore();
    const ids = [await pushing];
    for (const n of range(200).slice(1)) ids.push(await (n % 2 ? queue : other).push(job, n));
    await drain();
    expect(ids).not.toEqual(ids.toSorted());
    expect(ran).toEqual(range(200));
  },
);

test('a key goes on by itself after rows are deleted by hand, on every store', () =>
  onAllAtOnce(storeKinds, async (kind) => {
    const ran: string[] = [];
    const job = defineJob({
      name: 'job',
      data: unchecked<string>(),
      concurrency: { max: 1, key: (task) => task[0] },
      handle: (task) => (ran.push(task), task === 'a holds' ? latch().opened : undefined),
    });
    const { queue, store, address, work, residue } = await openQueue(kind, { jobs: [job] });
    const [holder] = await queue.pushMany(job, ['a holds', 'a follows']);
    const machine = mortalWorker(store, { prefix: address.prefix, jobs: [job] });
    await expect.poll(() => ran).toEqual(['a holds']);
    await machine.kill();
    const remove = async (id: string) => {
      const [row] = (await store.read({ headers: [id] })).headers;
      expect((await store.exchange({ writes: [{ jobs: [{ job: row!, set: null }] }] })).refused).toEqual([]);
    };
    await remove(holder);
    work();
    await expect.poll(() => ran).toEqual(['a holds', 'a follows']);

    // This time the worker has been running for a while, and the row is the one that the others wait behind.
    await queue.pause('default');
    const [first] = await queue.pushMany(job, ['b leads', 'b follows']);
    await remove(first);
    await queue.resume('default');
    await expect.poll(() => ran.at(-1), { timeout: 50_000 }).toBe('b follows');
    await queue.close();
    expect(await residue()).toEqual([]);
  }));

function lasting(delay: number) {
  return new Promise((resolve) => setTimeout(resolve, delay));
}
