import { once } from 'node:events';
import { defineJob, schedule, unchecked } from 'drayq';
import { createTestQueue, runBatch, runJob } from 'drayq/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { oneTry } from '../support/one-try.ts';

test('pushed lists the children of steps and the jobs of the schedule', async () => {
  const child = defineJob({ name: 'child', data: unchecked<number>(), handle() {} });
  const parent = defineJob({ name: 'parent', handle: (_, { step }) => step.all('each', child, [1, 2]) });
  const queue = createTestQueue({ jobs: [parent, child], schedule: [schedule(parent, {}, { every: '1h' })] });
  await queue.advance('1h');
  await queue.drain();
  expect([queue.pushed(parent), queue.pushed(child)]).toEqual([[{}], [1, 2]]);
});

test.each([
  [(step) => step.sleep('twice', '1s').then(() => step.run('twice', () => {})), 'comes twice'],
  [(step) => step.sleep('bare', 5), "step 'bare': the wait"],
])('runJob refuses the steps that a worker would, %#', async (steps, message) => {
  await expect(runJob(defineJob({ name: 'job', handle: (_, { step }) => steps(step) }))).rejects.toThrow(
    message,
  );
});

test('the test queue says which job its config lacks', async () => {
  const forgotten = defineJob({ name: 'forgotten', handle() {} });
  const queue = createTestQueue({ jobs: [defineJob({ name: 'listed', handle() {} })] });
  await queue.push(forgotten);
  const warned = once(process, 'warning');
  expect(await queue.drain()).toEqual({ ran: 0 });
  expect((await warned)[0].message).toContain('cannot run forgotten. Add it to the jobs');
});

test.each<[string, (context) => unknown]>([
  ['are raced', ({ step }) => Promise.race([step.run('a', () => 1), step.sleep('b', '1s')])],
  ['in the middle of step', ({ step }) => step.run('a', () => step.sleep('b', '1s'))],
  ['returned a snooze', ({ step, snooze }) => step.run('a', () => snooze('1s'))],
  ['not a function. Write', ({ step }) => step.run('a', Promise.resolve(1))],
  ['name is missing', ({ step }) => step.run(undefined, () => 1)],
  ['result is a Date', ({ step }) => step.run('a', () => new Date()).catch(() => {})],
  ["'a' had not finished", ({ step }) => void step.sleep('a', '1d')],
  ["'b' had not finished", ({ step }) => void step.run('a', () => {}).then(() => step.run('b', () => {}))],
  ['progress is NaN', ({ progress }) => void progress(0 / 0)],
  ['return snooze', ({ snooze }) => Promise.reject(snooze('1s'))],
])('runJob fails as a worker does: %s', async (words, handle) => {
  const { job, found } = await oneTry((_, context) => handle(context));
  expect(found!.error!.message).toContain(words);
  await expect(runJob(job, {})).rejects.toThrow(found!.error!.message);
});

test.each(['waitFor', 'call', 'all', 'allSettled'])(
  'runJob says that step.%s needs a queue, past any catch',
  async (kind) => {
    const child = defineJob({ name: 'child', handle() {} });
    const fallBack = vi.fn();
    const job = defineJob({
      name: 'job',
      handle: (_, { step }) => step[kind]('a', child, []).catch(fallBack),
    });
    await expect(runJob(job)).rejects.toThrow('the step a of job needs a queue');
    expect(fallBack).not.toHaveBeenCalled();
  },
);

test('runJob passes through sleeps, nested steps and steps side by side', async () => {
  const job = defineJob({
    name: 'job',
    async handle(_, { step, progress }) {
      await step.sleep('long', '7d');
      await step.sleep('none', 0);
      await step.sleep('until', new Date(Date.now() + 60_000));
      await progress(0.5);
      return Promise.all([step.run('outer', () => step.run('inner', () => 1)), step.run('other', () => 2)]);
    },
  });
  const reported: unknown[] = [];
  expect(await runJob(job, {}, { progress: async (value) => void reported.push(value) })).toEqual([1, 2]);
  expect(reported).toEqual([0.5]);
});

test.each<[string, (context) => unknown]>([
  ['a batch has no steps', ({ step }) => step],
  ['it has no progress', ({ progress }) => progress(1)],
  ['it has no completeWithin', ({ completeWithin }) => completeWithin({})],
])('runBatch fails as a worker does: %s', async (words, handle) => {
  const job = defineJob({ name: 'job', batch: { size: 2 }, handleBatch: (_, context) => handle(context) });
  await expect(runBatch(job, [{}])).rejects.toThrow(words);
});

test("runJob gives a batch's snooze as it gives a single job's", async () => {
  const single = defineJob({ name: 'single', handle: (_, { snooze }) => snooze('30s') });
  const batched = defineJob({
    name: 'batched',
    batch: { size: 2 },
    handleBatch: (_, { snooze }) => snooze('30s'),
  });
  const snoozed = await runJob(batched, {});
  expect(snoozed).toBeDefined();
  expect(snoozed).toEqual(await runJob(single, {}));
});

test('the helpers refuse options that they would ignore', async () => {
  expect(() => createTestQueue({}, new Date() as never)).toThrow(/options is of type Date.*among: now/);
  expect(() => createTestQueue({}, { start: new Date() } as never)).toThrow('start is not a known key');
  const job = defineJob({ name: 'job', handle() {} });
  await expect(runJob(job, {}, { attempts: 3 } as never)).rejects.toThrow('Did you mean attempt?');
  const batched = defineJob({ name: 'batched', batch: { size: 2 }, handleBatch() {} });
  await expect(runBatch(batched, [{}], { service: {} } as never)).rejects.toThrow('Did you mean services?');
});

test('the helpers refuse a transaction that is missing or not awaited', async () => {
  expect(() => createTestQueue().within(undefined as never)).toThrow('within: the transaction is undefined');
  const { job, found } = await oneTry((_, { completeWithin }) => completeWithin(Promise.resolve({})));
  expect(found!.error!.message).toContain('completeWithin: the transaction is a promise');
  await expect(runJob(job, {})).rejects.toThrow(found!.error!.message);
});

test('the test queue warns of a backoff function that fails, and not of a job that does', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const job = defineJob({
    name: 'job',
    retry: { tries: 2, backoff: (attempt) => (attempt * 1000) as never },
    handle: () => Promise.reject(new Error('no')),
  });
  const queue = createTestQueue({ jobs: [job] });
  await queue.push(job);
  expect(await queue.runFor('1m')).toEqual({ ran: 2 });
  expect(warn.mock.calls).toEqual([[expect.stringContaining('What backoff returned is 1000')]]);
});
