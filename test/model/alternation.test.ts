// How jobs with and without `fair` share workers and limits, on a simulated clock.
import { describe, expect, test, vi } from 'vitest';
import { AUDIT_EVERY } from '../../src/features/limits/audit.js';
import { range } from '../support/queues.ts';
import { cost, many, scene, tenant, type Work } from './scene.ts';
import { seedWithoutAudit } from './simulation.ts';

// drayq keeps its pauses from fake timers, and the simulation would race ahead of them.
vi.mock(import('../../src/support/timers.js'), async (original) => ({
  ...(await original()),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

const fair = { key: tenant };
const perUser = { concurrency: { max: 1, key: (work: Work) => work.user! } };
const sharedRate = { rateLimit: { name: 'crm', max: 10, per: '1s' } };
const sharedSlots = (max: number) => ({ concurrency: { name: 'crm', max } });
const ofTenants = (tenants: number) => range(400).map((n) => ({ tenant: n % tenants }));
const ofUsers = (length: number, from = 0) => range(length).map((n) => ({ user: `${(from + n) % 50}` }));

describe.each([
  ['no limits', {}, {}],
  ['a limit with room', {}, { rateLimit: { max: 1000, per: '1s' } }],
  ['a limit for each user', {}, perUser],
  ['an order for each user', {}, { concurrency: { ...perUser.concurrency, ordered: true } }],
  ['the same rate limit', sharedRate, sharedRate],
  ['the same rate limit and one for each user', sharedRate, { ...sharedRate, ...perUser }],
  ['the same concurrency limit', sharedSlots(2), sharedSlots(2)],
  ['the same single permit', sharedSlots(1), sharedSlots(1)],
])('beside a later backlog with %s', (_, fairLimits, otherLimits) => {
  test.each([
    { tenants: 1, pushes: 1, workers: 1 },
    { tenants: 40, pushes: 1, workers: 3 },
    { tenants: 2, pushes: 100, workers: 3 },
  ])('fair jobs get about half of the starts: %o', async ({ tenants, pushes, workers }) => {
    seedWithoutAudit(1);
    const { simulation, starts, define, push, work } = scene(Number(workers > 1));
    const jobs = [define('fair', { fair, ...fairLimits }, 100), define('other', otherLimits, 100)];
    await push(jobs[0], ofTenants(tenants));
    for (const n of range(pushes))
      await simulation.runFor(1).then(() => push(jobs[1], ofUsers(400 / pushes, 4 * n)));
    for (let n = 0; n < workers; n++) await work(jobs, { concurrency: workers > 1 ? 1 : 4 });
    await simulation.runFor(100_000, () => starts.length >= 250);
    const share = starts.slice(50, 250).filter(({ name }) => name === 'fair').length / 200;
    expect(share).toBeGreaterThanOrEqual(0.35);
    expect(share).toBeLessThanOrEqual(0.65);
  });
});

test.each([
  ['no limits', {}],
  ['a limit for each user', perUser],
])('light keys get their half of one slot beside a backlog with %s', async (_, limits) => {
  seedWithoutAudit(1);
  const { simulation, starts, startsOf, define, push, work } = scene();
  const jobs = [define('fair', { fair: { ...fair, weight: 0.3 } }, 100), define('other', limits, 100)];
  await push(jobs[0], ofTenants(2));
  await simulation.runFor(1).then(() => push(jobs[1], ofUsers(400)));
  await work(jobs, { concurrency: 1 });
  await simulation.runFor(100_000, () => starts.length >= 100);
  expect(startsOf('fair').length).toBeCloseTo(50, -1);
});

test.each([
  ['no limits', {}, 1500],
  ['a limit for each user', perUser, AUDIT_EVERY + 1500],
])('a fair job passes an earlier backlog with %s', async (_, limits, within) => {
  const { simulation, startsOf, define, push, work } = scene();
  const jobs = [define('fair', { fair }, 100), define('other', limits, 100)];
  await push(jobs[1], ofUsers(1000));
  await work(jobs, { concurrency: 2 });
  await simulation.runFor(1000);
  await push(jobs[0], [{ tenant: 'new' }]);
  await simulation.runFor(within);
  expect(startsOf('fair')).toHaveLength(1);
});

test.each([
  ['fair', 9, 1],
  ['other', 1, 9],
])('costly %s jobs and cheap ones both get through their limit', async (_, fairCost, otherCost) => {
  seedWithoutAudit(1);
  const { simulation, startsOf, define, push, work } = scene();
  const rateLimit = { name: 'tokens', max: 10, per: '1s', cost };
  const jobs = [define('fair', { fair, rateLimit }), define('other', { rateLimit })];
  await push(jobs[0], many(400, { tenant: 'a', cost: fairCost }));
  await push(jobs[1], many(400, { cost: otherCost }));
  await work(jobs);
  await simulation.runFor(20_000);
  expect(Math.min(startsOf('fair').length, startsOf('other').length)).toBeGreaterThanOrEqual(15);
});

test.each([0, 1, 3])(
  'both kinds get through a rate limit from queues with their own workers, %i ms away',
  async (latency) => {
    seedWithoutAudit(1);
    const { simulation, starts, startsOf, define, push, work } = scene(latency);
    const rateLimit = { name: 'crm', max: 1, per: '1s' };
    const jobs = [
      define('fair', { fair, rateLimit, queue: 'a' }),
      define('other', { rateLimit, queue: 'b' }),
    ];
    await push(jobs[0], ofTenants(2));
    await push(jobs[1], many(100));
    for (const queue of ['a', 'b']) await work(jobs, { queues: [queue] });
    await simulation.runFor(100_000, () => starts.length >= 60);
    expect(Math.min(startsOf('fair').length, startsOf('other').length)).toBeGreaterThanOrEqual(18);
  },
);

test('a stream of plain jobs does not give fair jobs all of a limit that they share', async () => {
  seedWithoutAudit(1);
  const { simulation, startsOf, define, push, work } = scene();
  const rateLimit = { name: 'crm', max: 1, per: '200ms' };
  const jobs = [define('fair', { fair, rateLimit }), define('other', { rateLimit }), define('plain', {}, 20)];
  await push(jobs[0], ofTenants(2));
  await push(jobs[1], many(400));
  await work(jobs, { concurrency: 1 });
  for (let n = 0; n < 400; n++) await push(jobs[2], [{}]).then(() => simulation.runFor(19));
  expect(Math.min(startsOf('fair').length, startsOf('other').length)).toBeGreaterThanOrEqual(12);
});

describe.each([
  ['a higher priority', { priority: 1 }],
  ['an earlier queue', { queue: 'first' }],
])('between jobs of %s', (_, options) => {
  test.each([1, 2, 6])('both kinds get about half of %i slots', async (concurrency) => {
    seedWithoutAudit(1);
    const { simulation, startsOf, define, push, work } = scene();
    const jobs = [define('fair', { fair }, 100), define('other', {}, 100), define('urgent', options, 1)];
    await push(jobs[0], ofTenants(2));
    await simulation.runFor(1).then(() => push(jobs[1], many(400)));
    await work(jobs, { concurrency, queues: ['first', 'default'] });
    while (startsOf('fair').length + startsOf('other').length < 100)
      await push(jobs[2], [{}]).then(() => simulation.runFor(60));
    expect(Math.min(startsOf('fair').length, startsOf('other').length)).toBeGreaterThanOrEqual(40);
  });
});

test.each([
  ['a higher priority', { priority: 1 }],
  ['an earlier queue', { queue: 'first' }],
])('fair jobs do not pass those of %s', async (_, options) => {
  const { simulation, starts, define, push, work } = scene();
  const jobs = [define('fair', { fair }, 100), define('other', options, 100)];
  await push(jobs[0], ofTenants(2));
  await push(jobs[1], many(100));
  await work(jobs, { concurrency: 2, queues: ['first', 'default'] });
  await simulation.runFor(10_000, () => starts.length >= 100);
  expect(starts.slice(0, 100).filter(({ name }) => name === 'fair')).toEqual([]);
});
