import assert from 'node:assert';
import { defineJob, schedule, type Config } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test } from 'vitest';

const START = Date.parse('2030-01-01T00:00:00Z');
const open = (config: Config) => createTestQueue(config, { now: new Date(START) });

describe('runFor', () => {
  test('runs sleeps, retries, timeouts, limits and ticks, each at its time', async () => {
    const seen: string[] = [];
    const note = (what: string) => void seen.push(`${what} ${(Number(queue.now()) - START) / 3_600_000}`);
    const trial = defineJob({
      name: 'trial',
      queue: 'mail',
      retry: { tries: 2, backoff: ['5h'] },
      async handle(_, { step, job }) {
        await step.sleep('a day', '1d');
        await step.run('remind', () => note('reminded'));
        await step.waitFor('paid', { timeout: '2d' });
        note(`try ${job.attempt} at`);
        throw new Error('no');
      },
    });
    const limited = defineJob({
      name: 'limited',
      rateLimit: { max: 1, per: '2h' },
      handle: () => note('limited'),
    });
    const weekly = defineJob({ name: 'weekly', handle: () => note('weekly') });
    const queue = open({
      jobs: [trial, limited],
      schedule: [schedule(weekly, {}, { cron: '0 0 * * mon,tue' })],
    });
    await queue.push(trial);
    await queue.pushMany(limited, [{}, {}]);

    expect(await queue.runFor('7d')).toEqual({ ran: 8 });
    expect(seen).toEqual([
      'limited 0',
      'limited 2',
      'reminded 24',
      'try 1 at 72',
      'try 2 at 77',
      'weekly 144',
      'weekly 168',
    ]);
    await queue.runFor('1h');
    expect(queue.now()).toEqual(new Date('2030-01-08T01:00:00Z'));
  });

  test('passes over jobs in a paused queue, and fails those that expire there on time', async () => {
    const job = defineJob({ name: 'job', expires: '1h', handle() {} });
    const queue = open({ jobs: [job] });
    await queue.pause('default');
    const id = await queue.later('1h', job);
    expect(await queue.runFor('1d')).toEqual({ ran: 0 });
    expect(await queue.find(id)).toMatchObject({
      reason: 'expired',
      endedAt: new Date('2030-01-01T02:00:00Z'),
    });
  });

  test('refuses what is not a duration', async () => {
    await expect(open({}).runFor('soon' as never)).rejects.toThrow(/runFor: the time is 'soon'/);
  });
});

test.each([
  ['once', 1],
  ['skip', 0],
] as const)('two calls of advance are one outage for an entry with missed: %s', async (missed, ran) => {
  const job = defineJob({ name: 'job', handle() {} });
  const queue = open({ schedule: [schedule(job, {}, { every: '1h', missed })] });
  await queue.advance('5h');
  await queue.advance('90m');
  expect(queue.pushed(job)).toEqual([]);
  expect(await queue.drain()).toEqual({ ran });
});

describe('an assertion that fails in a handler', () => {
  expect.extend({ toBeFine: () => ({ pass: false, message: () => 'not fine' }) });
  const jestLike = () => Object.assign(new Error('expect(received)'), { matcherResult: { pass: false } });

  test.each([
    ['node:assert', () => assert.strictEqual(1, 2), /strictly equal/],
    ['Vitest', () => expect(1).toBe(2), /expected 1 to be 2/],
    ['an added matcher', () => expect(1).toBeFine(), /not fine/],
    ["an error of Jest's shape", () => Promise.reject(jestLike()), /expect\(received\)/],
  ])('rejects drain, even if the job would be retried without end: %s', async (_, handle, message) => {
    const heard: unknown[] = [];
    const job = defineJob({ name: 'job', retry: { tries: 'unlimited', backoff: [] }, handle });
    const queue = open({ jobs: [job], events: { retrying: ({ error }) => heard.push(error) } });
    await queue.push(job);
    await expect(queue.drain()).rejects.toThrow(message);
    expect(String(heard[0])).toMatch(message);
  });

  test('rejects runFor from a step or onFailed, and leaves the clock there', async () => {
    const job = defineJob({
      name: 'job',
      retry: { tries: 1 },
      async handle(_, { step }) {
        await step.sleep('wait', '1d');
        await step.run('check', () => assert.fail('in the step'));
      },
      onFailed: () => assert.fail('in onFailed'),
    });
    const plain = defineJob({
      name: 'plain',
      retry: { tries: 1 },
      handle: () => Promise.reject(new Error('no')),
      onFailed: job['~spec'].onFailed,
    });
    for (const [failing, message, day] of [
      [job, 'in the step', 2],
      [plain, 'in onFailed', 1],
    ] as const) {
      const queue = open({ jobs: [failing] });
      await queue.push(failing);
      await expect(queue.runFor('8d')).rejects.toThrow(message);
      expect(queue.now().getUTCDate()).toBe(day);
    }
  });
});

test.each(['started', 'completed', 'failed'])(
  'an assertion that fails in events.%s rejects drain',
  async (name) => {
    const job = defineJob({
      name: 'job',
      retry: { tries: 1 },
      handle: () => (name === 'failed' ? Promise.reject(new Error('no')) : undefined),
    });
    const queue = open({ jobs: [job], events: { [name]: () => assert.fail('in the listener') } });
    await queue.push(job);
    await expect(queue.drain()).rejects.toThrow('in the listener');
  },
);
