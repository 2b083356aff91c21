import { defineJob } from 'drayq';
import { expect, test } from 'vitest';
import { LEASE_LAPSED } from '../../src/lifecycle/machine.js';
import { MemoryStore } from '../../src/store/memory/memory-store.js';
import { recoverJobs } from '../../src/worker/background/recover.js';
import { openQueue } from '../support/queues.ts';

const MINUTE = 60_000;
const other = defineJob({ name: 'other', handle() {} });

/** A job that a worker of the old code has just left for others. */
async function leftOnce() {
  let now = Date.now();
  const store = new MemoryStore(() => now);
  const { queue, another } = await openQueue('memory', { store, jobs: [other] });
  const id = await queue.push(defineJob({ name: 'job' }));
  const workWith = (job) => another({ jobs: [job] }).work({ stopWhenEmpty: true });
  const pass = (minutes: number) => void (now += minutes * MINUTE);
  const take = () =>
    store.exchange({ writes: [], take: { worker: 'new', queues: ['default'], limit: 1, lease: MINUTE } });
  await workWith(other);
  pass(1);
  return { queue, store, id, workWith, pass, take };
}

test.each<[string, (given: Awaited<ReturnType<typeof leftOnce>>) => Promise<unknown>]>([
  [
    'has snoozed',
    ({ workWith }) => workWith(defineJob({ name: 'job', handle: (_, { snooze }) => snooze('30m') })),
  ],
  [
    'has paused at a step',
    ({ workWith }) => workWith(defineJob({ name: 'job', handle: (_, { step }) => step.sleep('nap', '30m') })),
  ],
  ['has lost its lease', ({ take }) => take()],
  [
    'has lost its worker',
    ({ take, store }) => take().then(() => recoverJobs(store, 'new', () => LEASE_LAPSED)),
  ],
  [
    'was given new limits',
    async ({ queue, workWith }) => {
      const limited = defineJob({ name: 'job', rateLimit: { max: 1, per: '30m' }, handle() {} });
      // This one uses up the limit.
      await queue.push(limited, undefined, { priority: 1 });
      await workWith(limited);
    },
  ],
  ['was rescheduled', ({ queue, id }) => queue.reschedule(id, '30m')],
])('a job that was unreadable and %s since gets its 15 minutes anew', async (_, meanwhile) => {
  const given = await leftOnce();
  const { queue, id, workWith, pass } = given;
  await meanwhile(given);
  pass(60);
  await workWith(other);
  expect(await queue.find(id)).toMatchObject({ state: 'delayed' });
  pass(16);
  await workWith(other);
  expect(await queue.find(id)).toMatchObject({ state: 'failed', reason: 'unknown-job' });
});
