// Who waits for whom at limits, over minutes of a simulated clock.
import { defineJob } from 'drayq';
import { expect, test, vi } from 'vitest';
import { range } from '../support/queues.ts';
import { cost, data, many, scene, tenant, type Work } from './scene.ts';
import { wait } from './simulation.ts';

// drayq keeps its pauses from fake timers, and the simulation would race ahead of them.
vi.mock(import('../../src/support/timers.js'), async (original) => ({
  ...(await original()),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

test('a job whose max is 1 does not hold up those of its key that have more', async () => {
  const { simulation, starts, define, push, work } = scene();
  const job = define('job', { concurrency: { max: ({ max }: Work) => max! } }, 60_000);
  await work([job]);
  await simulation.runFor(500);
  await push(job, [{ max: 1 }, ...many(3, { max: 10 })]);
  await simulation.runFor(1000);
  expect(starts).toHaveLength(4);
});

test.each(['is paused', 'has no worker'])('a costly job whose queue %s holds up no other', async (why) => {
  const { simulation, queue, starts, longestWait, define, push, work } = scene();
  const rateLimit = { name: 'tokens', max: 200, per: '1m', cost };
  const jobs = [define('live', { rateLimit }), define('bulk', { rateLimit, queue: 'bulk' })];
  if (why === 'is paused') await simulation.finish(queue.pause('bulk'));
  await work(jobs, { queues: why === 'is paused' ? ['default', 'bulk'] : ['default'] });
  await push(jobs[1], many(2, { cost: 150 }));
  for (let second = 0; second < 120; second++) {
    await push(jobs[0], [{ cost: 2, pushedAt: simulation.now }]);
    await simulation.runFor(1000);
  }
  expect(starts).toHaveLength(120);
  expect(longestWait()).toBeLessThan(1000);
});

test.each([
  ['rateLimit', { name: 'b', max: 1, per: '1s' }],
  ['concurrency', { name: 'b', max: 2 }],
])('an urgent job gets through a busy rate limit and a busy %s', async (option, second) => {
  const { simulation, startsOf, define, push, work } = scene();
  const first = { name: 'a', max: 1, per: '1s' };
  const both =
    option === 'rateLimit' ? { rateLimit: [first, second] } : { rateLimit: first, [option]: second };
  const jobs = [
    define('a', { rateLimit: first }),
    define('b', { [option]: second }, 470),
    define('both', { ...both, priority: 10 }),
  ];
  await work(jobs);
  for (const job of jobs) {
    await push(job, many(job.name === 'both' ? 1 : 200));
    await simulation.runFor(1437);
  }
  await simulation.runFor(5000);
  expect(startsOf('both')).toHaveLength(1);
});

test('tenants that have reached their own limit while they waited for a shared one hold up no other', async () => {
  const { simulation, startsOf, define, push, work } = scene();
  const rateLimit = { name: 'api', max: 1, per: '10s' };
  const concurrency = { name: 'tenant', max: 1, key: tenant };
  const jobs = [define('sync', { rateLimit, concurrency }), define('export', { concurrency }, 3_600_000)];
  const tenants = range(5).map((tenant) => ({ tenant }));
  await work(jobs);
  await push(jobs[0], [{ tenant: 'first' }, ...tenants]);
  await simulation.runFor(100);
  await push(jobs[1], tenants);
  await push(jobs[0], [{ tenant: 'free' }]);
  await simulation.runFor(11_000);
  expect(startsOf('sync').map(tenant)).toEqual(['first', 'free']);
});

test('cheap jobs do not starve a costly one that also waits for another rate limit', async () => {
  const { simulation, startsOf, define, push, work } = scene();
  const requests = { name: 'requests', max: 5, per: '1s' };
  const tokens = { name: 'tokens', max: 1000, per: '10s', cost };
  const jobs = [
    define('cheap', { rateLimit: tokens }),
    define('ping', { rateLimit: requests }),
    define('costly', { rateLimit: [requests, tokens] }),
  ];
  await work(jobs);
  for (const round of range(290)) {
    await push(jobs[0], [{ cost: 10 }]);
    await push(jobs[1], [{}]);
    if (round === 100) await push(jobs[2], [{ cost: 900 }]);
    await simulation.runFor(130);
  }
  expect(startsOf('costly')).toHaveLength(1);
});

test('a job that costs more than a lowered max fails after 15 minutes, and holds up no other', async () => {
  const { simulation, queue, starts, longestWait, define, push, work } = scene();
  const [before, after] = [1000, 500].map((max) => define('job', { rateLimit: { max, per: '1h', cost } }));
  const [, id] = await push(before, [{ cost: 1 }, { cost: 800 }]);
  await work([after]);
  for (let minute = 0; minute < 16; minute++) {
    await push(after, [{ cost: 1, pushedAt: simulation.now }]);
    await simulation.runFor(60_000);
  }
  expect(await simulation.finish(queue.find(id))).toMatchObject({ state: 'failed', reason: 'invalid-data' });
  expect(starts).toHaveLength(17);
  expect(longestWait()).toBeLessThan(1000);
});

test('a backlog leaves a spent limit that has got a key, although another is parked in front of it', async () => {
  const { simulation, queue, startsOf, define, push, work } = scene();
  const slow = define('slow', { rateLimit: { max: 1, per: '1m' } });
  const [before, after] = [undefined, tenant].map((key) =>
    define('job', { rateLimit: { max: 1, per: '1h', key } }),
  );
  await push(slow, many(150));
  await simulation.runFor(5);
  await push(
    before,
    range(200).map((tenant) => ({ tenant })),
  );
  await simulation.finish(simulation.open({ jobs: [slow, before] }).work({ stopWhenEmpty: true }));
  expect(await simulation.finish(queue.count({ job: 'job', state: 'waiting' }))).toBe(199);
  await work([slow, after]);
  await simulation.runFor(15_000);
  expect(startsOf('job')).toHaveLength(200);
});

test.each([
  ['of a list', { concurrency: [{ max: 50 }, { max: 2, key: tenant }] }],
  ['of a fair key', { fair: { key: tenant }, concurrency: { max: 2, key: tenant } }],
])('waitingOn names the limit %s that holds the job back', async (_, options) => {
  const { simulation, queue, define, push, work } = scene();
  const job = define('job', options, 5000);
  await work([job]);
  const ids = await push(job, many(5, { tenant: 'a' }));
  await simulation.runFor(1000);
  const { waitingOn } = (await simulation.finish(queue.find(ids[2])))!;
  expect(waitingOn).toEqual({ kind: 'concurrency', limit: { max: 2 } });
});

test('a new fair key gets its turn although a plain job of lower priority has waited for long', async () => {
  const { simulation, starts, define, push, work } = scene();
  const jobs = [define('fair', { fair: { key: tenant }, priority: 1 }, 500), define('plain', {})];
  await push(jobs[1], [{}]);
  await push(jobs[0], many(1000, { tenant: 'big' }));
  await work(jobs, { concurrency: 5 });
  await simulation.runFor(5000);
  await push(jobs[0], [{ tenant: 'small' }]);
  await simulation.runFor(1100);
  expect(starts.map(tenant)).toContain('small');
});

test.each([
  ['rateLimit', { name: 'crm', max: 4, per: '400ms' }],
  ['concurrency', { name: 'crm', max: 2 }],
])('fair keys take turns with a later backlog without fair at their %s', async (option, limit) => {
  const { simulation, starts, startsOf, define, push, work } = scene();
  const jobs = [
    define('fair', { fair: { key: tenant }, [option]: limit }, 200),
    define('other', { [option]: limit }, 200),
  ];
  await work(jobs);
  await push(jobs[0], many(200, { tenant: 'a' }));
  for (const each of many(200)) await push(jobs[1], [each]).then(() => simulation.runFor(1));
  await simulation.runFor(60_000, () => starts.length >= 160);
  expect(Math.min(startsOf('fair').length, startsOf('other').length)).toBeGreaterThanOrEqual(40);

  await push(jobs[0], [{ tenant: 'new' }]);
  await simulation.runFor(1500);
  expect(starts.map(tenant)).toContain('new');
});

test('an urgent job that falls due passes the job of its fair key that a limit holds back', async () => {
  const { simulation, queue, starts, define, push, work } = scene();
  const job = define('job', { fair: { key: () => 'a' }, rateLimit: { max: 10, per: '1m', cost } });
  await work([job]);
  await push(job, [{ cost: 5 }, { cost: 9 }]);
  await simulation.finish(queue.later('1s', job, { cost: 1 }, { priority: 5 }));
  await simulation.runFor(2000);
  expect(starts.map(cost)).toEqual([5, 1]);
});

test('a debounced push that changes the key of a job moves it to another batch', async () => {
  const { simulation, push, work } = scene();
  const batches: unknown[] = [];
  const job = defineJob({
    name: 'job',
    data,
    debounce: { wait: '100ms', key: cost },
    batch: { size: 10, wait: '2s', key: tenant },
    handleBatch: (items) => void batches.push(items.map((item) => tenant(item.data))),
  });
  await work([job]);
  await push(
    job,
    range(3).map((cost) => ({ cost, tenant: 'a' })),
  );
  await simulation.runFor(500);
  await push(job, [{ cost: 1, tenant: 'b' }]);
  await simulation.runFor(10_000);
  expect(batches.toSorted()).toEqual([['a', 'a'], ['b']]);
});

test('the retry of a job that was cancelled at the head of a running batch starts no batch too many', async () => {
  const { simulation, queue, push, work } = scene();
  let [running, most] = [0, 0];
  const job = defineJob({
    name: 'job',
    data,
    batch: { size: 3, wait: '5s' },
    concurrency: { max: 2 },
    async handleBatch() {
      most = Math.max(most, ++running);
      await wait(10_000);
      running--;
    },
  });
  await work([job]);
  const [first] = await push(job, many(3));
  await simulation.runFor(100);
  await simulation.finish(queue.cancel(first));
  await simulation.runFor(1000);
  await simulation.finish(queue.retry(first));
  await push(job, many(12));
  await simulation.runFor(60_000);
  expect([most, await simulation.finish(queue.count({ state: 'waiting' }))]).toEqual([2, 0]);
});
