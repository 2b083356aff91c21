import { randomUUID } from 'node:crypto';
import { S3 } from '@aws-sdk/client-s3';
import { createQueue, defineJob, PermanentError, unchecked } from 'drayq';
import { conformanceCases } from 'drayq/store';
import { buildApp } from 'fauxqs';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { SqsStore } from '../../examples/sqs-store/sqs-store.ts';
import { job, Trial } from '../../src/store/conformance/trial.js';

const emulator = buildApp({ logger: false });
const polls: { QueueUrl: string; WaitTimeSeconds?: number }[] = [];
emulator.addHook('preHandler', async ({ headers, body }) => {
  if (headers['x-amz-target'] === 'AmazonSQS.ReceiveMessage') polls.push(body as (typeof polls)[number]);
});
const aws = {
  endpoint: await emulator.listen({ host: '127.0.0.1', port: 0 }),
  region: 'us-east-1',
  credentials: { accessKeyId: 'test', secretAccessKey: 'test' },
  forcePathStyle: true,
};
await new S3(aws).createBucket({ Bucket: 'jobs' });
afterAll(() => emulator.close());

function setUp() {
  const prefix = randomUUID().slice(0, 8);
  return () => {
    const store = new SqsStore({ bucket: 'jobs', aws });
    store.configure({ prefix });
    return store;
  };
}

describe.concurrent('conformance', () => {
  for (const { name, run } of conformanceCases({ setUp, capabilities: [], tick: 1000 })) test(name, run);
});

describe.concurrent('through the real worker', () => {
  const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };
  const queueOf = (...jobs) =>
    createQueue({
      store: new SqsStore({ bucket: 'jobs', aws }),
      prefix: `p${randomUUID().slice(0, 8)}`,
      jobs,
      logger,
    });

  test('a job is retried, fails, is listed, and runs again after retry', async () => {
    const starts: string[] = [];
    let isBroken = true;
    const onFailed = vi.fn();
    const greet = defineJob({
      name: 'greet',
      data: unchecked<{ name: string }>(),
      retry: { tries: 2, backoff: [] },
      onFailed,
      handle({ name }, { job }) {
        starts.push(`${name} ${job.attempt}`);
        if (isBroken && name === 'Ada') throw new Error('no mailbox');
      },
    });
    const queue = queueOf(greet);
    const [id] = await queue.pushMany(greet, [{ name: 'Ada' }, { name: 'Grace' }]);
    await queue.work({ stopWhenEmpty: true });
    expect(starts.splice(0).sort()).toEqual(['Ada 1', 'Ada 2', 'Grace 1']);
    expect(onFailed).toHaveBeenCalledOnce();
    expect(await queue.jobs({ state: 'failed' })).toMatchObject([
      { id, reason: 'threw', data: { name: 'Ada' } },
    ]);

    isBroken = false;
    await queue.retry(id);
    await queue.work({ stopWhenEmpty: true });
    expect(starts).toEqual(['Ada 1']);
    expect(await queue.jobs({ state: 'failed' })).toEqual([]);
    await queue.close();
  });

  test('failed jobs are forgotten', async () => {
    const doomed = defineJob({ name: 'doomed', handle: () => Promise.reject(new PermanentError('no')) });
    const queue = queueOf(doomed);
    await Promise.all([queue.push(doomed), queue.on('mail').push(doomed)]);
    await queue.work({ queues: ['default', 'mail'], stopWhenEmpty: true });
    expect(await queue.forget('all')).toBe(2);
    expect(await queue.jobs({ state: 'failed' })).toEqual([]);
    await queue.close();
  });

  test('a queue counts as empty only after a long poll, and a busy one is not kept waiting', async () => {
    const job = defineJob({
      name: 'job',
      queue: 'busy',
      handle: () => void waitsBeforeJob.push(...waitsAt('idle')),
    });
    const waitsBeforeJob: unknown[] = [];
    const waitsAt = (name: string) =>
      polls.filter(({ QueueUrl }) => QueueUrl.endsWith(`-${name}`)).map((poll) => poll.WaitTimeSeconds);
    const queue = queueOf(job);
    await queue.push(job);
    await queue.work({ queues: ['idle', 'busy'], stopWhenEmpty: true });
    expect(waitsBeforeJob).toEqual([0]);
    expect([waitsAt('idle').at(-1), waitsAt('busy').at(-1)]).toEqual([1, 1]);
    await queue.close();
  });

  test('a feature that the store lacks is refused', async () => {
    const once = defineJob({ name: 'once', unique: { until: 'finished' }, handle() {} });
    await expect(queueOf(once).push(once)).rejects.toThrow(/unique capability, which Amazon SQS lacks/);
  });

  test('a priority is refused on a push too', async () => {
    const plain = defineJob({ name: 'plain', handle() {} });
    await expect(queueOf(plain).push(plain, undefined, { priority: 1 })).rejects.toThrow(
      'plain: priority needs a store with the order capability',
    );
  });
});

test('a delay beyond what SQS allows is made in several hops', async () => {
  const trial = new Trial(setUp(), 1000);
  const minutesOn = (minutes: number) => vi.setSystemTime(Date.now() + minutes * 60_000);
  onTestFinished(() => void vi.useRealTimers());
  await trial.add(job('a', { delay: 40 * 60_000 }));
  for (const minutes of [16, 16]) {
    minutesOn(minutes);
    expect(await trial.take()).toEqual([]);
  }
  minutesOn(9);
  expect(await trial.take()).toMatchObject([{ id: 'a', attempts: 1, abandoned: false }]);
  await trial.close();
});
