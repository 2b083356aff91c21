// Ordinary slips in a handler must not make a job vanish, run early or show its data.
import { once } from 'node:events';
import { defineJob, unchecked } from 'drayq';
import { createTestQueue, runJob } from 'drayq/testing';
import { describe, expect, test } from 'vitest';
import { openQueue, recordingLogger } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

describe.each(storeKinds)('on %s', (kind) => {
  test('maxWait does not bring forward a debounced push that has a time of its own', async () => {
    const job = defineJob({ name: 'sync', debounce: { wait: '1s', maxWait: '10s' }, handle() {} });
    const { queue } = await openQueue(kind);
    const id = await queue.later('1h', job);
    const first = (await queue.find(id))!.dueAt;
    await queue.later('1h', job);
    expect(+(await queue.find(id))!.dueAt).toBeGreaterThanOrEqual(+first);
  });
});

async function failureOf(handle, config = {}) {
  const job = defineJob({ name: 'slip', data: unchecked(), retry: { tries: 1 }, handle });
  const logger = recordingLogger();
  const queue = createTestQueue({ jobs: [job], logger, ...config });
  const id = await queue.push(job, { token: 'SECRET' });
  await queue.drain();
  return { job, found: await queue.find(id), log: logger.lines.map(({ text }) => text).join('\n') };
}

test('a snooze that is not returned fails the job, in a worker and in runJob', async () => {
  const { job, found } = await failureOf(async (_, { snooze }) => void snooze('1s'));
  expect(found!.state).toBe('failed');
  expect(found!.error!.message).toContain('Write "return snooze(…)"');
  await expect(runJob(job, {})).rejects.toThrow('Write "return snooze(…)"');
});

test.each([
  ['thrown', (_, { snooze }) => Promise.reject(snooze('1s'))],
  ['followed by a pause', (_, { snooze, step }) => (snooze('1s'), step.sleep('rest', '1h'))],
])('so does one that is %s', async (_, handle) => {
  expect((await failureOf(handle)).found!.error!.message).toContain('Write "return snooze(…)"');
});

test('a snooze is not kept as the result of a step', async () => {
  const { found } = await failureOf((_, { step, snooze }) => step.run('call', () => snooze('1s')));
  expect(found!.error!.message).toContain("step 'call' returned a snooze");
});

test('a job that a middleware skips, or that returns after its timeout, completes with a warning', async () => {
  const skipped = await failureOf(() => {}, { middleware: [async () => {}] });
  expect([skipped.found, skipped.log]).toEqual([null, expect.stringContaining('did not call next()')]);

  const leave = (_, { signal }) => once(signal, 'abort');
  const left = await failureOf(leave, { timeout: '5ms' });
  expect([left.found, left.log]).toEqual([null, expect.stringContaining('signal.throwIfAborted()')]);
});

test('of a thrown object that is not an Error, only the keys and the status are logged', async () => {
  const { log } = await failureOf((data) => Promise.reject({ status: 422, body: data }));
  expect(log).toContain('{ status: 422, body }');
  expect(log).not.toContain('SECRET');
});

test('an AggregateError keeps what is behind it', async () => {
  const parts = [new Error('refused at ::1'), new Error('refused at 127.0.0.1')];
  const { found } = await failureOf(() => Promise.reject(new AggregateError(parts)));
  expect(found!.error!.message).toBe('refused at ::1; refused at 127.0.0.1');
  expect(found!.error!.stack).toContain('Caused by: Error: refused at ::1');
});

test('later names the order of its arguments', async () => {
  const job = defineJob({ name: 'remind', handle() {} });
  await expect(createTestQueue().later(job, '5m')).rejects.toThrow('the delay comes before the job');
});
