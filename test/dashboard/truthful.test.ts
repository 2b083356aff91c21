import { defineJob, schedule } from 'drayq';
import { createDashboard } from 'drayq/dashboard';
import express from 'express';
import { expect, test } from 'vitest';
import { announceWorker, type WorkerInfo } from '../../src/features/monitoring/presence.js';
import { Statistics } from '../../src/features/monitoring/statistics.ts';
import { formatMetrics } from '../../src/monitor/prometheus.js';
import { readStatus } from '../../src/monitor/status.js';
import { HOUR, job } from '../../src/store/conformance/trial.js';
import type { Store } from '../../src/store/contract.js';
import { aborted, latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';
import { inChromium, visit } from './chromium.ts';
import { anyone, listen } from './support.ts';

const endless = defineJob({ name: 'endless', handle: (_, { signal }) => aborted(signal) });

/** A worker with ten slots that takes nothing. */
async function announceBusy(store: Store, busy: number) {
  const seenAt = (await store.read({})).now;
  const worker = { id: 'w', queues: ['default'], concurrency: 10, busy, seenAt, lease: 0 };
  await announceWorker(store, worker as WorkerInfo);
}

test.each(storeKinds)('on %s, the wait on a limit is measured, and a sleep is not', async (kind) => {
  const limited = defineJob({
    name: 'limited',
    queue: 'limited',
    rateLimit: { max: 1, per: '1h' },
    handle() {},
  });
  const sleeper = defineJob({ name: 'sleeper', handle: (_, { step }) => step.sleep('nap', '1h') });
  const { queue } = await openQueue(kind, { jobs: [limited, sleeper] });
  await queue.pushMany(
    limited,
    range(3).map(() => ({})),
  );
  await queue.push(sleeper);
  void queue.work({ queues: ['default', 'limited'] });

  await expect
    .poll(() => readStatus(queue.backend))
    .toMatchObject([
      { queue: 'default', waiting: 1, oldestHeldBack: null },
      { queue: 'limited', waiting: 2, oldestDue: null, oldestHeldBack: expect.any(Number) },
    ]);
  const queues = await readStatus(queue.backend);
  expect(formatMetrics(true, queues, null, new Statistics())).toContain(
    `drayq_oldest_held_back_seconds{queue="limited"} ${queues[1].oldestHeldBack! / 1000}\n`,
  );
});

test.each(storeKinds)('on %s, waiting for a worker or a batch is no wait on a limit', async (kind) => {
  const jobs = [
    defineJob({ name: 'batch', queue: 'batch', batch: { size: 100, wait: '1h' }, handleBatch() {} }),
    defineJob({ name: 'fair', queue: 'fair', fair: { key: () => 'tenant' }, handle() {} }),
    defineJob({ name: 'roomy', queue: 'roomy', rateLimit: { max: 1000, per: '1s' }, handle() {} }),
  ];
  const { queue } = await openQueue(kind, { jobs });
  for (const each of jobs) await queue.pushMany(each, Array(40).fill({}));
  void queue.work({ queues: ['batch'] });
  await expect.poll(() => queue.count({ queue: 'batch', state: 'waiting' })).toBe(40);

  expect(await readStatus(queue.backend)).toMatchObject([
    { queue: 'batch', oldestDue: null, oldestHeldBack: null },
    { queue: 'fair', waiting: 39, oldestDue: expect.any(Number), oldestHeldBack: null },
    { queue: 'roomy', waiting: 39, oldestDue: expect.any(Number), oldestHeldBack: null },
  ]);
});

test.each(storeKinds)(
  'on %s, a job that a limit has just let go has not waited for a worker',
  async (kind) => {
    const limited = defineJob({ name: 'limited', rateLimit: { max: 1, per: '1h' }, handle() {} });
    const { queue, store, drain } = await openQueue(kind, { jobs: [limited] });
    const ids = await queue.pushMany(limited, [{}, {}]);
    await drain();
    const { headers, now } = await store.read({ headers: [ids[1]] });
    const set = { state: 'limited', at: now - HOUR, dueAt: now - HOUR } as const;
    await store.exchange({ writes: [{ jobs: [{ job: headers[0]!, set }] }] });
    const waitWith = async (busy: number) => {
      await announceBusy(store, busy);
      return (await readStatus(queue.backend))[0].oldestDue;
    };

    expect((await readStatus(queue.backend))[0].oldestDue).toBeGreaterThanOrEqual(HOUR);
    expect(await waitWith(10)).toBeGreaterThanOrEqual(HOUR);
    expect(await waitWith(2)).toBeNull();
    await queue.pause('default');
    expect(await waitWith(2)).toBeGreaterThanOrEqual(HOUR);
  },
);

test.each(storeKinds)('on %s, a backlog stays that of its rate limit while a burst starts', async (kind) => {
  const limited = defineJob({ name: 'limited', rateLimit: { max: 10, per: '1h' }, handle() {} });
  const { queue, store, drain } = await openQueue(kind, { jobs: [limited] });
  await queue.pushMany(limited, Array(8).fill({}));
  await drain();
  await queue.pushMany(limited, Array(40).fill({}));
  await announceBusy(store, 0);

  expect(await readStatus(queue.backend)).toMatchObject([
    { pending: 1, oldestDue: null, oldestHeldBack: expect.any(Number) },
  ]);
});

test.each(storeKinds)('on %s, a job whose sleep is over counts as due before any take', async (kind) => {
  const sleeper = defineJob({ name: 'sleeper', handle: (_, { step }) => step.sleep('nap', '1h') });
  const { queue, store, drain } = await openQueue(kind, { jobs: [sleeper] });
  const id = await queue.push(sleeper);
  await drain();
  const { headers, now } = await store.read({ headers: [id] });
  await store.exchange({
    writes: [{ jobs: [{ job: headers[0]!, set: { state: 'waiting', at: now - HOUR } }] }],
  });

  const [{ oldestDue }] = await readStatus(queue.backend);
  expect(oldestDue).toBeGreaterThanOrEqual(HOUR);
});

inChromium(() => {
  test('it points out a job whose worker has died, a starved queue and a wait on a limit', async () => {
    const { queue, store } = await openQueue('sqlite', { jobs: [endless] });
    const dueAt = Date.now() - HOUR;
    await store.add([
      ...['orphan', 'first', 'first', 'second'].map((name, n) =>
        job(`j${n}`, { name: 'endless', queue: name, data: '{}', dueAt }),
      ),
      // Without a job in front of it, the workers' audit would let the parked one go.
      job('ahead', { queue: 'slow', dueAt: Date.now() + HOUR, isLimited: true, lane: 'lane' }),
      job('held', { queue: 'slow', dueAt, isLimited: true, isParked: true, lane: 'lane' }),
    ]);
    await store.exchange({ writes: [], take: { worker: 'dead', queues: ['orphan'], limit: 1, lease: HOUR } });
    void queue.work({ queues: ['first', 'second'], concurrency: 1 });
    const { page, sees } = await visit(await listen(createDashboard(queue, anyone)));

    await sees('No job starts in second');
    await expect
      .poll(() => page.locator('.queues .lead').allTextContents())
      .toEqual(['first working', 'orphan no worker', 'second starved', 'slow no worker']);
    await sees('oldest on a limit for 1h');
  });

  test('a hang is not shown as live, and an expired login asks to sign in', async () => {
    const { queue } = await openQueue('memory');
    const hang = latch();
    let intercept: express.RequestHandler | undefined;
    const app = express()
      .get('/login', (_, response) => void response.send('<h1>Login</h1>'))
      .use((request, response, next) => (intercept ? intercept(request, response, next) : next()))
      .use(createDashboard(queue, anyone));
    const { page, sees } = await visit(await listen(app));
    const isLive = () => page.locator('.connection').getByText('Live').waitFor();
    await isLive();

    intercept = (_request, _response, next) => hang.opened.then(next);
    await page.getByText('Not updating').waitFor({ timeout: 15_000 });
    hang.open();
    await isLive();

    const logins: express.RequestHandler[] = [
      (_, response) => response.redirect('/login'),
      (_, response) => void response.send('<h1>Login</h1>'),
    ];
    for (const [index, login] of logins.entries()) {
      intercept = login;
      await page.getByRole('link', { name: ['Workers', 'Schedule'][index], exact: true }).click();
      await page.getByRole('heading', { name: ['Workers', 'Schedule'][index] }).waitFor();
      await sees('Sign in again');
    }
  });

  test('the schedule counts down only for entries that a worker runs', async () => {
    const [old, current] = ['old', 'current'].map((name) => defineJob({ name, handle() {} }));
    const daily = (each) => [schedule(each, {}, { every: '1d' })];
    const { queue, another, work } = await openQueue('sqlite', {
      jobs: [old, current],
      schedule: daily(old),
    });
    const { page, sees } = await visit(`${await listen(createDashboard(queue, anyone))}#/schedule`);
    const nextOf = (name: string) =>
      page.getByRole('row', { name }).locator('[data-label=Next]').textContent();
    await sees('No worker is running');
    expect(await nextOf('old')).toBe('no worker');

    work(1, another({ schedule: daily(current) }));
    await expect.poll(() => nextOf('current')).toMatch(/^in /);
    expect(await nextOf('old')).toBe('no worker');
    expect(await page.getByText('No worker is running').count()).toBe(0);
  });

  test('a wait that timed out is told from one that got its signal', async () => {
    const asking = defineJob({
      name: 'asking',
      keep: '1h',
      async handle(_, { step }) {
        await step.waitFor('answered', { timeout: '1h' });
        await step.waitFor('ignored', { timeout: '1ms' });
      },
    });
    const { queue, work } = await openQueue('memory', { jobs: [asking] });
    const id = await queue.push(asking);
    await queue.signal(id, 'answered', null);
    work();
    await queue.result(id);
    const { page } = await visit(`${await listen(createDashboard(queue, anyone))}#/job?id=${id}`);
    await expect
      .poll(() => page.locator('.timeline .badge').allTextContents())
      .toEqual(['done', 'timed out']);
  });
});
