import { defineJob, PermanentError } from 'drayq';
import { expect, test, vi } from 'vitest';
import { latch, openQueue } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

test.each(storeKinds)('a first step that is kept during a cancel is not repeated, on %s', async (kind) => {
  const [work, kept, rest] = [latch(), latch(), latch()];
  let runs = 0;
  const job = defineJob({
    name: 'job',
    keep: '1h',
    async handle(_, { step }) {
      const run = await step.run('first', async () => (runs++, await work.opened, runs));
      kept.open();
      await rest.opened;
      return run;
    },
  });
  const { queue, another, store, work: startWorker } = await openQueue(kind, { jobs: [job] });
  const id = await queue.push(job);
  startWorker(1, another());
  await expect.poll(() => runs).toBe(1);

  // The cancel has read the job, and writes only once the step is in the store.
  const exchange = store.exchange.bind(store);
  vi.spyOn(store, 'exchange').mockImplementationOnce(async (cancel) => {
    work.open();
    await kept.opened;
    return exchange(cancel);
  });
  await another({ store }).cancel(id);
  rest.open();
  await queue.retry(id);
  expect(await queue.result(id)).toBe(1);
});

test.each([
  ['a step', (step, work) => step.run('quick', work)],
  ['an inner step', (step, work) => step.run('outer', () => step.run('quick', work))],
])('a retry waits for the step beside %s that ended after the cancel', async (_, quickStep) => {
  const [quick, slow] = [latch(), latch()];
  let starts = 0;
  const job = defineJob({
    name: 'job',
    handle(_, { step }) {
      return Promise.all([
        step.run('slow', () => (starts++, slow.opened)),
        quickStep(step, () => quick.opened),
      ]);
    },
  });
  const { queue, work, stateOf } = await openQueue('memory', { jobs: [job] });
  const id = await queue.push(job);
  work(5);
  await expect.poll(() => starts).toBe(1);
  await queue.cancel(id);
  quick.open();
  await queue.retry(id);
  await expect.poll(async () => starts > 1 || (await stateOf(id)) === 'waiting').toBe(true);
  expect(starts).toBe(1);
  slow.open();
  await expect.poll(() => stateOf(id)).toBe('completed');
});

test.each(
  storeKinds.flatMap((kind) => [
    [kind, 'cancel'],
    [kind, 'purge'],
  ]),
)('on %s, a %s reaches the children that a failed child has left', async (kind, stop) => {
  const idle = defineJob({ name: 'idle', queue: 'idle' });
  const broken = defineJob({ name: 'broken', handle: () => Promise.reject(new PermanentError('No.')) });
  const child = defineJob({
    name: 'child',
    handle: (_, { step }) => Promise.all([step.call('idle', idle), step.call('broken', broken)]),
  });
  const root = defineJob({
    name: 'root',
    handle: (_, { step }) => step.call('child', child).catch(() => step.waitFor('help')),
  });
  const { queue, drain } = await openQueue(kind, { jobs: [root, child, broken] });
  const id = await queue.push(root);
  await drain();
  expect(await queue.count({ job: child, state: 'failed' })).toBe(1);
  expect(await queue.count({ job: idle, state: 'pending' })).toBe(1);
  await queue[stop](id);
  expect(await queue.count({ job: idle, state: 'pending' })).toBe(0);
  expect(await queue.count({ job: child, state: 'failed' })).toBe(1);
});
