// Ordinary slips with steps must not drop work.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineJob } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { expect, test } from 'vitest';
import { oneTry } from '../support/one-try.ts';

test.each([
  ['pauses', (step) => step.sleep('late', '1d')],
  ['has yet to start', (step) => step.run('first', () => {}).then(() => step.run('late', () => {}))],
])('a step that is not awaited and %s fails the job', async (_, start) => {
  const { found } = await oneTry((_, { step }) => void start(step));
  expect(found!.error!.message).toContain("step 'late' had not finished");
});

test('so does one that follows a step whose error was caught', async () => {
  const { found } = await oneTry(async (_, { step }) => {
    await step.run('optional', () => Promise.reject(new Error('No.'))).catch(() => {});
    void step.sleep('late', '1d');
  });
  expect(found!.error!.message).toContain("step 'late' had not finished");
});

test.each([
  ['returns', () => {}, undefined],
  ['snoozes', (snooze) => snooze('1h'), 'delayed'],
])(
  'a handler that catches the error of one of its steps and %s leaves the others behind',
  async (_, leave, state) => {
    const { found } = await oneTry((_, { step, snooze }) =>
      Promise.all([
        step.waitFor('approval'),
        step.run('charge', () => Promise.reject(new Error('Declined.'))),
      ]).catch(() => leave(snooze)),
    );
    expect(found?.state).toBe(state);
  },
);

test('so does one that catches the failure of a child', async () => {
  const child = defineJob({
    name: 'child',
    retry: { tries: 1 },
    handle: () => Promise.reject(new Error('No.')),
  });
  const parent = defineJob({
    name: 'parent',
    keep: '1h',
    handle: (_, { step }) =>
      Promise.all([step.call('call', child), step.waitFor('approval')]).catch(() => 'caught'),
  });
  const queue = createTestQueue({ jobs: [parent, child] });
  const id = await queue.push(parent);
  await queue.drain();
  expect(await queue.find(id)).toMatchObject({ state: 'completed', result: 'caught' });
});

test('step.run names a promise in place of a function', async () => {
  const { found } = await oneTry((_, { step }) => step.run('pay', Promise.resolve()));
  expect(found!.error!.message).toContain('the work is not a function');
});

test('a child that would wait behind its ordered parent is refused', async () => {
  const concurrency = { max: 1, ordered: true, name: 'account' };
  const child = defineJob({ name: 'child', concurrency, handle() {} });
  const parent = defineJob({
    name: 'parent',
    concurrency,
    handle: (_, { step }) => step.call('call', child),
  });
  const queue = createTestQueue({ jobs: [parent, child] });
  const id = await queue.push(parent);
  await queue.drain();
  expect((await queue.find(id))!.error!.message).toContain("child has this job's ordered key");
});

test('so is one that would wait behind its ordered grandparent', async () => {
  const concurrency = { max: 1, ordered: true, name: 'account' };
  const child = defineJob({ name: 'child', concurrency, handle() {} });
  const parent = defineJob({ name: 'parent', handle: (_, { step }) => step.call('call', child) });
  const top = defineJob({ name: 'top', concurrency, handle: (_, { step }) => step.call('call', parent) });
  const queue = createTestQueue({ jobs: [top, parent, child] });
  const id = await queue.push(top);
  await queue.drain();
  expect((await queue.find(id))!.error?.message).toContain("child has its ancestor top's ordered key");
});

test.each([
  ['a step', (step, work) => step.run('date', work)],
  ['an inner step', (step, work) => step.run('outer', () => step.run('date', work).catch(() => 'hidden'))],
])('the step beside %s with a mistake is kept, so a retry does not repeat it', async (_, mistaken) => {
  let charges = 0;
  let date: unknown = new Date();
  const job = defineJob({
    name: 'job',
    handle: (_, { step }) =>
      Promise.all([step.run('charge', () => nextTurn().then(() => ++charges)), mistaken(step, () => date)]),
  });
  const queue = createTestQueue({ jobs: [job] });
  const id = await queue.push(job);
  await queue.drain();
  expect((await queue.find(id))!.error!.message).toContain("step 'date': result is a Date");
  date = 'today';
  await queue.retry(id);
  await queue.drain();
  expect([await queue.result(id), charges]).toEqual([[1, 'today'], 1]);
});
