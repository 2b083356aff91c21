import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineJob, unchecked } from 'drayq';
import { MemoryStore } from 'drayq/store';
import { describe, expect, test } from 'vitest';
import { latch, openQueue, queueWith, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

type Call = { tenant: string; tokens?: number; slots?: number };

const data = unchecked<Call>();
const key = ({ tenant }: Call) => tenant;
const cost = ({ tokens = 1 }: Call) => tokens;
const calls = (length: number, call: Call) => range(length).map(() => call);

function mostInAnySpan(starts: (Call & { at: number })[], span: number, amount: (call: Call) => number) {
  const from = (start: number) => starts.filter(({ at }) => at >= start && at < start + span);
  return Math.max(...starts.map(({ at }) => from(at).reduce((sum, call) => sum + amount(call), 0)));
}

describe.each(storeKinds)('combined limits on %s', (kind) => {
  test('every limit of a list holds, across workers', async () => {
    const starts: (Call & { at: number })[] = [];
    const running: string[] = [];
    const most = { all: 0, ofTenant: 0 };
    const job = defineJob({
      name: 'job',
      data,
      fair: { key },
      rateLimit: [
        { name: 'requests', max: 20, per: '100ms' },
        { name: 'tokens', max: 100, per: '100ms', cost },
        { max: 4, per: '50ms', key },
      ],
      concurrency: [{ max: 5 }, { max: 2, key }],
      async handle(call) {
        starts.push({ ...call, at: Date.now() });
        most.all = Math.max(most.all, running.push(call.tenant));
        most.ofTenant = Math.max(most.ofTenant, running.filter((tenant) => tenant === call.tenant).length);
        await nextTurn();
        running.splice(running.indexOf(call.tenant), 1);
      },
    });
    const { queue, work, another, residue } = await openQueue(kind, { jobs: [job] });
    const workers = range(3).map(() => another());
    for (const worker of workers) work(4, worker);
    await queue.pushMany(
      job,
      range(120).map((n) => ({ tenant: `t${n % 4}`, tokens: 1 + ((n * 7) % 16) })),
    );
    await expect.poll(() => starts.length).toBe(120);
    expect(mostInAnySpan(starts, 100, () => 1)).toBeLessThanOrEqual(20);
    expect(mostInAnySpan(starts, 100, cost)).toBeLessThanOrEqual(100);
    expect(mostInAnySpan(starts, 50, ({ tenant }) => Number(tenant === 't0'))).toBeLessThanOrEqual(4);
    expect(most.all).toBeLessThanOrEqual(5);
    expect(most.ofTenant).toBeLessThanOrEqual(2);
    await Promise.all(workers.map((worker) => worker.close()));
    await expect.poll(residue).toEqual([]);
  });

  test.each([undefined, { key }])(
    'a tenant at its own limit uses nothing of the shared ones (%#)',
    async (fair) => {
      const started: string[] = [];
      const { opened } = latch();
      const job = defineJob({
        name: 'job',
        data,
        fair,
        rateLimit: [
          { max: 6, per: '1h' },
          { max: 2, per: '1h', key },
        ],
        concurrency: { max: 6 },
        handle: ({ tenant }) => (started.push(tenant), opened),
      });
      const { queue, work } = await openQueue(kind, { jobs: [job] });
      const noisy = await queue.pushMany(job, calls(300, { tenant: 'noisy' }));
      work(10);
      await expect.poll(() => started).toEqual(['noisy', 'noisy']);
      // Asked now, since all three limits hold it back once the others run.
      await expect
        .poll(async () => (await queue.find(noisy[2]))?.waitingOn)
        .toMatchObject({ kind: 'rate-limit', limit: { max: 2 } });
      await queue.pushMany(
        job,
        ['a', 'a', 'b', 'b'].map((tenant) => ({ tenant })),
      );
      await expect.poll(() => started.toSorted()).toEqual(['a', 'a', 'b', 'b', 'noisy', 'noisy']);
    },
  );

  test('limits in opposite orders do not deadlock', async () => {
    let [running, most, finished] = [0, 0, 0];
    const handle = async () => {
      most = Math.max(most, ++running);
      await nextTurn();
      running--;
      finished++;
    };
    const limits = ['left', 'right'].map((name) => ({ name, max: 1 }));
    const jobs = [limits, limits.toReversed()].map((concurrency, n) =>
      defineJob({ name: `job${n}`, queue: `q${n}`, concurrency, handle }),
    );
    const { queue, work, another } = await openQueue(kind, { jobs });
    for (const queues of ['q0,q1', 'q1,q0'])
      work(undefined, another({ supervisors: { all: { queues, concurrency: 4 } } }));
    await Promise.all(range(30).map((n) => queue.push(jobs[n % 2])));
    await expect.poll(() => finished).toBe(30);
    expect(most).toBe(1);
  });

  test.each(['default', 'other'])('cheap jobs do not starve a costly one on the queue %s', async (name) => {
    const started: number[] = [];
    const job = defineJob({
      name: 'job',
      data,
      rateLimit: [
        { max: 10, per: '100ms', cost },
        { max: 1000, per: '1s', key },
      ],
      handle: (call) => void started.push(cost(call)),
    });
    const { queue, work } = await openQueue(kind, {
      jobs: [job],
      supervisors: { all: { queues: 'default,other', concurrency: 3 } },
    });
    await queue.pushMany(job, calls(5, { tenant: 'cheap' }));
    await queue.on(name).push(job, { tenant: 'costly', tokens: 10 });
    work();
    // They come for as long as the costly job has not started.
    while (!started.includes(10) && started.length < 60) {
      const before = started.length;
      await queue.pushMany(job, calls(3, { tenant: 'cheap' }));
      await expect.poll(() => started.length).toBeGreaterThan(before);
    }
    expect(started).toContain(10);
  });

  test('concurrency.max can come from the data', async () => {
    const started: string[] = [];
    const { opened } = latch();
    const job = defineJob({
      name: 'job',
      data,
      concurrency: { max: ({ slots }) => slots!, key },
      handle: ({ tenant }) => (started.push(tenant), opened),
    });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    await queue.pushMany(job, [
      ...calls(5, { tenant: 'free', slots: 1 }),
      ...calls(5, { tenant: 'pro', slots: 3 }),
    ]);
    work(10);
    await expect.poll(() => queue.counts()).toMatchObject({ default: { running: 4, waiting: 6 } });
    await expect.poll(() => started.toSorted()).toEqual(['free', 'pro', 'pro', 'pro']);
  });
});

test.each([
  [101, /costs 101, and the rateLimit tokens allows 100/],
  [0, /rateLimit\.cost.*above 0/s],
  [NaN, /tokens|rateLimit\.cost/],
])('a cost of %d is refused at the push', async (tokens, message) => {
  const job = defineJob({ name: 'job', data, rateLimit: { name: 'tokens', max: 100, per: '1m', cost } });
  const { queue } = await openQueue('memory');
  await expect(queue.push(job, { tenant: 'a', tokens })).rejects.toThrow(message);
  expect(await queue.counts()).toEqual({});
});

test('a message says which limit of a list has a bad key', async () => {
  const concurrency = [{ max: 1 }, { max: 1, key: () => undefined as never }];
  const { queue } = await openQueue('memory');
  await expect(queue.push(defineJob({ name: 'job', concurrency }))).rejects.toThrow(
    'concurrency[1].key returned',
  );
});

test.each([
  [{ rateLimit: [] }, /from 1 to 10/],
  [{ concurrency: range(11).map(() => ({ max: 1 })) }, /from 1 to 10/],
  [{ concurrency: range(2).map(() => ({ max: 1, name: 'twice' })) }, /comes twice/],
  [{ concurrency: range(2).map(() => ({ max: 1, ordered: true })) }, /ordered/],
  [{ concurrency: { max: 1, cost: 2 } }, /cost/],
  [{ rateLimit: [{ max: 5, per: '1s', cost: 10 }] }, /rateLimit\[0\]\.cost is 10.*max of 5/s],
])('a list that cannot work is refused (%#)', (options, message) => {
  expect(() => defineJob({ name: 'job', ...options })).toThrow(message);
});

test('a costly job keeps the room that it has waited for while it waits for a permit', async () => {
  const rateLimit = { name: 'tokens', max: 10, per: '30s', cost: (cost: number) => cost } as const;
  const [concurrency, holds, started] = [{ name: 'database', max: 1 }, [latch(), latch()], [] as string[]];
  const define = (name: string, options: object, hold?: (n: number) => unknown) =>
    defineJob({
      name,
      data: unchecked<number>(),
      ...options,
      handle: (n) => (started.push(name), hold?.(n)),
    });
  const [cheap, costly] = [define('cheap', { rateLimit }), define('costly', { rateLimit, concurrency })];
  const other = define('other', { concurrency }, (n) => holds[n].opened);
  const startsOf = (name: string) => expect.poll(() => started.filter((each) => each === name).length);
  let skipped = 0;
  const store = new MemoryStore(() => Date.now() + skipped);
  const queue = queueWith({ store, jobs: [cheap, costly, other], grace: 0 });
  void queue.work({ concurrency: 20 });

  await queue.push(other, 0);
  await queue.pushMany(cheap, Array(10).fill(1));
  await startsOf('cheap').toBe(10);
  skipped = 15_000;
  await queue.push(costly, 8);
  await queue.push(other, 1);
  holds[0].open();
  await startsOf('other').toBe(2);
  await queue.pushMany(cheap, Array(10).fill(1));
  await expect.poll(() => queue.count({ state: 'waiting' })).toBe(11);
  skipped = 31_000;
  await startsOf('cheap').toBe(12);
  holds[1].open();
  await startsOf('costly').toBe(1);
});
