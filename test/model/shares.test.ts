// How fair keys share limits and workers, over hundreds of starts on a simulated clock.
import { defineJob } from 'drayq';
import { describe, expect, test, vi } from 'vitest';
import { range } from '../support/queues.ts';
import { data, many, scene, tenant, type Work } from './scene.ts';
import { seedWithoutAudit, wait } from './simulation.ts';

// drayq keeps its pauses from fake timers, and the simulation would race ahead of them.
vi.mock(import('../../src/support/timers.js'), async (original) => ({
  ...(await original()),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

const user = (work: Work) => work.user!;
const region = (work: Work) => work.region ?? 0;
const fair = { key: tenant, weight: ({ weight = 1 }: Work) => weight };
const backlog = (tenant: string, users: number, weight = 1) =>
  range(600).map((n) => ({ tenant, user: `${tenant} ${n % users}`, weight }));

/** Of the next starts, the part that is the small tenant's. */
async function shareOfSmall({ simulation, starts }: ReturnType<typeof scene>, count = 300) {
  const from = starts.length;
  await simulation.runFor(200_000, () => starts.length >= from + count);
  return starts.slice(from, from + count).filter((start) => start.tenant === 'small').length / count;
}

/** The same where it comes, with regions of its own, after two tenants have filled those that they share. */
async function shareOfNewcomer(stage: ReturnType<typeof scene>, job, { jobs, perRegion }) {
  const inRegions = (tenant: string) =>
    range(jobs).map((n) => ({ tenant, region: Math.floor(n / perRegion) }));
  for (const name of ['big', 'large']) await stage.push(job, inRegions(name));
  await stage.simulation.runFor(3000);
  await stage.push(
    job,
    range(600).map((n) => ({ tenant: 'small', region: -1 - n })),
  );
  return shareOfSmall(stage, 1200);
}

function expectAbout(share: number, expected: number) {
  expect(share).toBeGreaterThan(0.9 * expected);
  expect(share).toBeLessThan(1.1 * expected);
}

describe.each([
  ['a rate limit that opens for one job', { rateLimit: { max: 1, per: '100ms', key: region } }],
  ['a rate limit that opens for many', { rateLimit: { max: 20, per: '1s', key: region } }],
  ['a concurrency limit', { concurrency: [{ max: 3, key: region }] }],
])('at %s and has a key that tenants share', (_, limit: { concurrency?: object[] }) => {
  const perUser = { concurrency: [...(limit.concurrency ?? []), { max: 50, key: user }] };

  describe.each([1, 3])('with %i workers', (workers) => {
    async function share(stage: ReturnType<typeof scene>, job, big: Work[], small: Work[]) {
      seedWithoutAudit(1);
      for (let n = 0; n < workers; n++) await stage.work([job], { concurrency: workers > 1 ? 8 : 100 });
      for (const works of [big, small]) await stage.push(job, works).then(() => stage.simulation.runFor(300));
      return shareOfSmall(stage);
    }

    test.each([
      [3, 0.75],
      [0.25, 0.2],
    ])('a weight of %d holds', async (weight, expected) => {
      const stage = scene(Number(workers > 1));
      const job = stage.define('job', { fair, ...limit }, 100);
      expectAbout(await share(stage, job, backlog('big', 1), backlog('small', 1, weight)), expected);
    });

    test.each([50, 600])('a tenant has one share although it has %i users', async (users) => {
      const stage = scene(Number(workers > 1));
      const job = stage.define('job', { fair, ...limit, ...perUser }, 100);
      expectAbout(await share(stage, job, backlog('big', users), backlog('small', 2)), 0.5);
    });

    test('a tenant has one share although it has two kinds of job', async () => {
      seedWithoutAudit(1);
      const stage = scene(Number(workers > 1));
      const [[option, given]] = Object.entries(limit);
      const named = { [option]: { ...[given].flat()[0], name: 'region' } };
      const withRoom = { rateLimit: { max: 1000, per: '1s' }, concurrency: { max: 50 } };
      const jobs = [named, { ...withRoom, ...named }].map((limits, n) =>
        stage.define(`job${n}`, { fair, ...limits }, 100),
      );
      for (let n = 0; n < workers; n++) await stage.work(jobs, { concurrency: workers > 1 ? 8 : 100 });
      for (const job of jobs) await stage.push(job, backlog('big', 1));
      await stage.push(jobs[0], backlog('small', 1));
      await stage.simulation.runFor(2000);
      expectAbout(await shareOfSmall(stage), 0.5);
    });

    test('a tenant has one share although it has 50 batch keys', async () => {
      const stage = scene(Number(workers > 1));
      const job = defineJob({
        ...{ name: 'job', data, fair, ...limit, batch: { size: 2, key: user } },
        handleBatch: ([item]) => (stage.starts.push({ name: 'job', at: 0, ...item.data }), wait(100)),
      });
      expectAbout(await share(stage, job, backlog('big', 50), backlog('small', 1)), 0.5);
    });
  });
});

test('tenants share two rate-limited regions evenly while workers are idle', async () => {
  seedWithoutAudit(1);
  const stage = scene();
  const job = stage.define('job', { fair, rateLimit: { max: 10, per: '1s', key: region } }, 100);
  await stage.work([job], { concurrency: 100 });
  for (const tenant of ['big', 'small']) {
    await stage.push(
      job,
      range(600).map((n) => ({ tenant, region: Math.floor(n / 3) % 2 })),
    );
    await stage.simulation.runFor(300);
  }
  expectAbout(await shareOfSmall(stage), 0.5);
});

test.each([
  ['the workers', {}, 30],
  ['a limit of all jobs', { concurrency: { max: 30 } }, 200],
])('tenants that wait for many shared limits get no more of %s', async (_, wide, concurrency) => {
  seedWithoutAudit(1);
  const stage = scene();
  const job = stage.define('job', { fair, rateLimit: { max: 10, per: '1s', key: region }, ...wide }, 100);
  await stage.work([job], { concurrency });
  expectAbout(await shareOfNewcomer(stage, job, { jobs: 2000, perRegion: 50 }), 1 / 3);
});

test('a job that comes back after a start asks its family again', async () => {
  seedWithoutAudit(1);
  const stage = scene();
  const job = defineJob({
    ...{ name: 'job', data, fair, concurrency: { max: 1, key: region } },
    async handle(work, { snooze }) {
      stage.starts.push({ name: 'job', at: 0, ...work });
      await wait(50 + (stage.starts.length % 100));
      return work.tenant === 'small' ? undefined : snooze('10ms');
    },
  });
  await stage.work([job], { concurrency: 30 });
  expectAbout(await shareOfNewcomer(stage, job, { jobs: 84, perRegion: 3 }), 1 / 3);
});

test('waitingOn names the shared limit at which a tenant takes its turns', async () => {
  const { simulation, queue, define, push, work } = scene();
  const job = define('job', {
    fair,
    rateLimit: { max: 1, per: '1h', key: region },
    concurrency: { max: 5, key: user },
  });
  await work([job]);
  const ids = await push(job, backlog('big', 5).slice(0, 10));
  await simulation.runFor(1000);
  const jobs = await simulation.finish(Promise.all(ids.slice(1).map((id) => queue.find(id))));
  expect(jobs.map((each) => each!.waitingOn!.kind)).toEqual(range(9).map(() => 'rate-limit'));
});

test.each([1, 600])(
  'a new key joins the turns beside a plain backlog that came in %i pushes',
  async (pushes) => {
    seedWithoutAudit(1);
    const { simulation, starts, define, push, work } = scene();
    const jobs = [define('fair', { fair }, 100), define('plain', {}, 100)];
    await push(jobs[0], backlog('big', 1));
    for (let n = 0; n < pushes; n++) await simulation.runFor(1).then(() => push(jobs[1], many(600 / pushes)));
    await work(jobs, { concurrency: 4 });
    await simulation.runFor(2000);
    await push(jobs[0], [{ tenant: 'new' }]);
    await simulation.runFor(1500);
    expect(starts.map(tenant)).toContain('new');
  },
);

test('a debounced job that is pushed again while it waits for a shared limit still starts', async () => {
  seedWithoutAudit(1);
  const { simulation, starts, define, push, work } = scene();
  const job = define('job', {
    fair,
    rateLimit: { max: 1, per: '1s', key: region },
    debounce: { wait: '10ms', key: user },
  });
  await work([job]);
  const works = range(10).map((n) => ({ tenant: n % 2, user: `${n}` }));
  await push(job, works);
  await simulation.runFor(2500);
  await push(job, works.slice(-2));
  await simulation.runFor(20_000);
  expect(starts).toHaveLength(10);
});

test('tenants share the workers evenly at a shared limit that has more room than there are slots', async () => {
  seedWithoutAudit(1);
  const stage = scene();
  const concurrency = [
    { max: 3, key: region },
    { max: 50, key: user },
  ];
  const job = stage.define('job', { fair, concurrency }, 100);
  await stage.work([job], { concurrency: 2 });
  for (const works of [backlog('big', 50), backlog('small', 2)])
    await stage.push(job, works).then(() => stage.simulation.runFor(300));
  expectAbout(await shareOfSmall(stage), 0.5);
});

test('the jobs of a tenant go on at a shared limit when a debounced push replaces the next of them', async () => {
  seedWithoutAudit(1);
  const { simulation, starts, define, push, work } = scene();
  const job = define('job', {
    fair,
    rateLimit: { max: 1, per: '1s', key: region },
    concurrency: { max: 5, key: user },
    debounce: { wait: '10ms', key: user },
  });
  await work([job]);
  const works = backlog('big', 8).slice(0, 8);
  await push(job, works);
  await simulation.runFor(1500);
  await push(job, [works[starts.length]]);
  await simulation.runFor(10_000);
  expect(starts).toHaveLength(8);
});

describe.each([
  ['a rate limit that opens for one job', { rateLimit: { name: 'api', max: 1, per: '100ms' } }],
  ['a rate limit that opens for many', { rateLimit: { name: 'api', max: 10, per: '1s' } }],
  ['a concurrency limit', { concurrency: { name: 'api', max: 2 } }],
])('at %s', (_, limit) => {
  test.each([
    { weights: [0.25, 0.5, 1, 1, 2, 0.25, 0.5], kinds: 1, workers: 3, others: 1000 },
    { weights: [0.3, 0.3, 0.3, 0.3], kinds: 1, workers: 1, others: 1000 },
    { weights: [1, 1, 1, 1, 1, 1, 1, 1], kinds: 2, workers: 1, others: 0 },
  ])('light keys, and keys with two kinds of job, get their shares: %o', async (given) => {
    const { weights, kinds, workers, others } = given;
    seedWithoutAudit(1);
    const { simulation, starts, define, push, work } = scene(Number(workers > 1));
    const withRoom = { rateLimit: { max: 1000, per: '1s' }, concurrency: { max: 50 } };
    const jobs = [
      define('first', { fair, ...limit }, 50),
      define('second', { fair, ...withRoom, ...limit }, 50),
      define('other', limit, 50),
    ];
    const total = weights.reduce((sum, weight) => sum + weight);
    const due = weights.map((weight) => (320 * weight) / total);
    for (const [tenant, weight] of weights.entries())
      for (const job of jobs.slice(0, tenant % 3 ? kinds : 1))
        await push(job, many(Math.ceil(2 * due[tenant]), { tenant, weight }));
    await push(jobs[2], many(others));
    for (let n = 0; n < workers; n++) await work(jobs, { concurrency: workers > 1 ? 2 : 10 });
    const tenants = () => starts.flatMap((start) => start.tenant ?? []).slice(20, 340);
    await simulation.runFor(200_000, () => tenants().length === 320);
    for (const [tenant, expected] of due.entries()) {
      const got = tenants().filter((each) => each === tenant).length;
      expect(Math.abs(got - expected), `tenant ${tenant}`).toBeLessThanOrEqual(1 + expected / 10);
    }
  });
});
