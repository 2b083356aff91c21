import { defineJob, exponential, PermanentError, schedule, unchecked, type Config } from 'drayq';
import { createTestQueue, runJob, type TestQueue } from 'drayq/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { range, recordingLogger } from '../support/queues.ts';

const START = new Date('2030-01-01T00:00:00Z');
const open = (config: Config, now = START) => createTestQueue(config, { now });
const seconds = (queue: TestQueue) => (queue.now().getTime() - START.getTime()) / 1000;

async function pass(queue: TestQueue, times: number, step: string) {
  await queue.drain();
  for (let time = 0; time < times; time++) {
    await queue.advance(step);
    await queue.drain();
  }
}

describe('retries', () => {
  const startsOf = async (options: object, config: Config = {}, delay: string | 0 = 0) => {
    const starts: number[] = [];
    const job = defineJob({
      name: 'job',
      ...options,
      handle: () => Promise.reject(new Error(String(starts.push(seconds(queue))))),
    });
    const queue = open({ jobs: [job], ...config });
    await queue.later(delay, job);
    await queue.advance(delay);
    await pass(queue, 40, '10s');
    expect((await queue.jobs()).map(({ state }) => state)).toEqual(['failed']);
    return starts;
  };

  test('the default is three tries, 10 s and 60 s apart', async () => {
    expect(await startsOf({})).toEqual([0, 10, 70]);
  });

  test("a job's word beats its supervisor's, which beats the config's", async () => {
    const config = { tries: 2, backoff: '20s', supervisors: { main: { tries: 4 } } };
    expect(await startsOf({}, config)).toEqual([0, 20, 40, 60]);
    expect(await startsOf({ retry: { backoff: ['10s', '30s'] } }, config)).toEqual([0, 10, 40, 70]);
  });

  test('retry.for counts from the first start, and expires from the due time, however long the delay', async () => {
    const starts = await startsOf({ retry: { for: '1m', backoff: '20s' }, expires: '1m' }, {}, '1d');
    expect(starts.map((time) => time - 86_400)).toEqual([0, 20, 40, 60]);
  });

  test('a job that snoozes 300 times and then throws has had one try, and gets the first pause', async () => {
    const starts: [number, number][] = [];
    const job = defineJob({
      name: 'job',
      retry: { backoff: ['10s', '1h'], for: '30s' },
      expires: '1s',
      handle(_, { job, snooze }) {
        if (starts.push([seconds(queue), job.attempt]) <= 300) return snooze('10s');
        if (job.attempt === 1) throw new Error('now');
      },
    });
    const queue = open({ jobs: [job] });
    await queue.push(job);
    await pass(queue, 305, '10s');
    expect(starts.slice(299)).toEqual([
      [2990, 1],
      [3000, 1],
      [3010, 2],
    ]);
  });

  test('attempt 100,000 of an exponential backoff is capped', () => {
    const pause = exponential({ base: '1s', max: '1h' })(100_000, null) as { milliseconds: number };
    expect(pause.milliseconds).toBeGreaterThanOrEqual(2_700_000);
    expect(pause.milliseconds).toBeLessThanOrEqual(3_600_000);
  });

  test('a retried job gets a new expires, and is kept for a day although its keep is shorter', async () => {
    const job = defineJob({ name: 'job', expires: '1m', keep: '1h', handle: () => 'ok' });
    const queue = open({ jobs: [job] });
    const id = await queue.push(job);
    await queue.advance('1m');
    expect(await queue.drain()).toEqual({ ran: 0 });
    await queue.retry(id);
    await queue.advance('59s');
    await queue.drain();
    await queue.advance('23h 59m');
    expect(await queue.result(id)).toBe('ok');
    await queue.advance('1m');
    expect([await queue.find(id), await queue.counts()]).toEqual([null, {}]);
  });

  test.each([
    ['unknown-job', defineJob({ name: 'other', handle() {} })],
    ['invalid-data', defineJob({ name: 'job', data: z.string(), handle() {} })],
  ])('a job that no worker can read fails as %s after 15 minutes', async (reason, known) => {
    const queue = open({ jobs: [known] });
    const id = await queue.push(defineJob({ name: 'job', data: z.number() }), 1);
    await pass(queue, 14, '1m');
    expect(await queue.find(id)).toMatchObject({ state: 'delayed', attempts: 0 });
    await pass(queue, 1, '1m');
    expect(await queue.find(id)).toMatchObject({ state: 'failed', reason, attempts: 0 });
  });

  test('a job that costs more than a lowered max is blamed on the limit, and not on the schema', async () => {
    const version = (max: number) =>
      defineJob({
        name: 'job',
        data: z.number(),
        rateLimit: { max, per: '1s', cost: (n) => n },
        handle() {},
      });
    const logger = recordingLogger();
    const queue = open({ jobs: [version(5)], logger });
    const id = await queue.push(version(10), 8);
    await pass(queue, 16, '1m');
    expect(logger.lines.find(({ level }) => level === 'warn')?.message).toMatch(/limits refuse the job.*max/);
    expect(await queue.find(id)).toMatchObject({
      state: 'failed',
      reason: 'invalid-data',
      error: { message: expect.stringContaining('costs 8, and the rateLimit allows 5') },
    });
  });
});

describe('limits', () => {
  test('10 a minute: one push at 0 s, nine at 59 s and ten at 60 s', async () => {
    const starts: number[] = [];
    const job = defineJob({
      name: 'job',
      data: z.number(),
      rateLimit: { max: 10, per: '1m' },
      handle: () => void starts.push(seconds(queue)),
    });
    const queue = open({ jobs: [job] });
    await queue.push(job, 0);
    await pass(queue, 1, '59s');
    await queue.pushMany(job, range(9));
    await pass(queue, 1, '1s');
    await queue.pushMany(job, range(10));
    await pass(queue, 70, '1s');
    expect(starts).toEqual([0, ...range(9).map(() => 59), 60, ...range(9).map(() => 119)]);
  });

  test('a backlog does not burst after the workers were down, and priority counts within it', async () => {
    const seen: number[] = [];
    const job = defineJob({
      name: 'job',
      data: z.number(),
      rateLimit: { max: 3, per: '1m' },
      handle: (n) => void seen.push(n),
    });
    const queue = open({ jobs: [job] });
    await queue.pushMany(job, range(20));
    await queue.drain();
    await queue.push(job, 99, { priority: 1 });
    await queue.advance('1h');
    expect(await queue.drain()).toEqual({ ran: 3 });
    expect(seen).toContain(99);
  });

  test('the answer to a 429 holds back the whole key, and no other', async () => {
    const starts: string[] = [];
    const job = defineJob({
      name: 'job',
      data: unchecked<string>(),
      rateLimit: { max: (key) => (key === 'a' ? 100 : 50), per: '1s', key: (key) => key },
      handle: (key, { snooze }) =>
        starts.push(`${key} ${seconds(queue)}`) === 1 ? snooze('30s', { rateLimit: true }) : undefined,
    });
    const queue = open({ jobs: [job] });
    await queue.pushMany(job, ['a', 'a', 'b']);
    await pass(queue, 4, '10s');
    expect(starts).toEqual(['a 0', 'b 0', 'a 30', 'a 30']);
  });

  test('a debounced job that pushes keep putting off holds up no other key', async () => {
    const starts: string[] = [];
    const job = defineJob({
      name: 'job',
      data: z.string(),
      debounce: { wait: '10s', key: (key) => key },
      rateLimit: { max: 1, per: '1m' },
      handle: (key) => void starts.push(`${key} ${seconds(queue)}`),
    });
    const queue = open({ jobs: [job] });
    await queue.pushMany(job, ['a', 'busy', 'c']);
    await pass(queue, 1, '10s');
    for (let pushes = 0; pushes < 40; pushes++) {
      await queue.push(job, 'busy');
      await pass(queue, 1, '5s');
    }
    await pass(queue, 2, '5s');
    expect(starts).toEqual(['a 10', 'c 70', 'busy 215']);
  });

  test.each([
    [{ rateLimit: { max: 1, per: '1m' } }, [0, 60]],
    [{ concurrency: { max: 1 } }, [0, 0]],
    [{ concurrency: { max: 1, ordered: true } }, [900, 900]],
  ] as const)(
    'a job that no worker can read holds up others only if it is ordered: %j',
    async (limit, expected) => {
      const starts: number[] = [];
      const job = defineJob({
        name: 'job',
        data: z.number(),
        ...limit,
        handle: () => void starts.push(seconds(queue)),
      });
      const queue = open({ jobs: [job] });
      await queue.pushMany(defineJob({ name: 'job', data: unchecked(), ...limit }), ['bad', 1, 2]);
      await pass(queue, 16, '1m');
      expect(starts).toEqual(expected);
    },
  );

  test('debounce waits after the last push, up to maxWait', async () => {
    const runs: string[] = [];
    const job = defineJob({
      name: 'job',
      data: z.number(),
      debounce: { wait: '10s', maxWait: '25s' },
      handle: (n) => void runs.push(`${n} at ${seconds(queue)}`),
    });
    const queue = open({ jobs: [job] });
    for (const n of range(7)) {
      await queue.push(job, n);
      await pass(queue, 5, '1s');
    }
    await pass(queue, 10, '1s');
    expect(runs).toEqual(['4 at 25', '6 at 40']);
  });
});

test('a signal that comes after its timeout is too late, even if no worker ran in between', async () => {
  const job = defineJob({
    name: 'job',
    keep: '1h',
    handle: async (_, { step }) => (await step.waitFor('go', { timeout: '1m' })) ?? 'timed out',
  });
  const queue = open({ jobs: [job] });
  const id = await queue.push(job);
  await queue.drain();
  await queue.advance('1d');
  await queue.signal(id, 'go');
  await queue.drain();
  expect(await queue.result(id)).toBe('timed out');
});

test('a signal that comes during an earlier step counts for a wait that has no time left', async () => {
  const job = defineJob({
    name: 'job',
    keep: '1h',
    async handle(_, { step, job }) {
      await step.run('ask', () => queue.signal(job.id, 'go', 'yes'));
      return (await step.waitFor('go', { timeout: 0 })) ?? 'timed out';
    },
  });
  const queue: TestQueue = open({ jobs: [job] });
  const id = await queue.push(job);
  await queue.drain();
  expect(await queue.result(id)).toBe('yes');
});

describe('the schedule', () => {
  const ticksOf = async (
    options: Parameters<typeof schedule>[2],
    from: string,
    times: number,
    step: string,
  ) => {
    const ticks: string[] = [];
    const job = defineJob({
      name: 'job',
      handle: (_, { job }) => void ticks.push(job.dueAt.toISOString().slice(5, 16)),
    });
    await pass(open({ schedule: [schedule(job, {}, options)] }, new Date(from)), times, step);
    return ticks;
  };
  const paris = (cron: string, from: string, hours: number) =>
    ticksOf({ cron, timezone: 'Europe/Paris' }, from, hours * 4, '15m');

  test("dueAt stays the tick's time through snoozes and retries, and in onFailed", async () => {
    const seen: string[] = [];
    const job = defineJob({
      name: 'job',
      retry: { tries: 2 },
      handle(_, { job, snooze }) {
        if (seen.push(job.dueAt.toISOString()) === 1) return snooze('10s');
        throw new Error('no');
      },
      onFailed: (_, { job }) => void seen.push(job.dueAt.toISOString()),
    });
    const queue = open({ schedule: [schedule(job, {}, { every: '1h' })] });
    await pass(queue, 1, '1h');
    await pass(queue, 3, '10s');
    await queue.retry('all');
    await queue.drain();
    expect(seen).toEqual(Array(5).fill('2030-01-01T01:00:00.000Z'));
  });

  test('a daily time fires once on the days when the clocks change', async () => {
    expect(await paris('30 1 * * *', '2030-03-30T12:00Z', 48)).toEqual(['03-31T00:30', '03-31T23:30']);
    expect(await paris('30 2 * * *', '2030-03-30T12:00Z', 48)).toEqual(['03-31T01:30', '04-01T00:30']);
    expect(await paris('30 1 * * *', '2030-10-26T12:00Z', 48)).toEqual(['10-26T23:30', '10-28T00:30']);
    expect(await paris('30 2 * * *', '2030-10-26T12:00Z', 48)).toEqual(['10-27T00:30', '10-28T01:30']);
  });

  test.each(['03-31', '10-27'])('an hourly entry fires every real hour on %s', async (day) => {
    const from = new Date(Date.parse(`2030-${day}T00:00Z`) - 60_000).toISOString();
    expect(await paris('0 * * * *', from, 5)).toEqual(range(5).map((hour) => `${day}T0${hour}:00`));
  });

  test('missed ticks are made up once, or skipped', async () => {
    expect(await ticksOf({ every: '1h' }, '2030-01-01T00:10Z', 1, '5h')).toEqual(['01-01T05:00']);
    expect(await ticksOf({ every: '1h', missed: 'skip' }, '2030-01-01T00:10Z', 1, '5h')).toEqual([]);
  });

  test('a bad expression, zone or data is refused', async () => {
    const job = defineJob({ name: 'digest', data: z.object({ n: z.number() }), handle() {} });
    expect(() => schedule(job, { n: 1 }, { cron: '61 * * * *' })).toThrow(/digest: cron is '61/);
    expect(() => schedule(job, { n: 1 }, { cron: '0 0 30 2 *' })).toThrow(/never comes/);
    expect(() => schedule(job, { n: 1 }, { cron: '* * * * *', timezone: 'Paris' })).toThrow(/IANA/);
    await expect(open({ schedule: [schedule(job, {} as never, { every: '1s' })] }).drain()).rejects.toThrow(
      /digest: data.n/,
    );
  });
});

describe('services, middleware and events', () => {
  test('services are made once and disposed, and middleware scopes them for each try', async () => {
    const events: string[] = [];
    const job = defineJob({ name: 'job', keep: '1h', handle: (_, { services }) => services.user });
    const queue = open({
      jobs: [job],
      services: () => (events.push('made'), { db: { [Symbol.dispose]: () => events.push('disposed') } }),
      middleware: [
        async ({ job }, next) => void (await next({ services: { user: job.id } })),
        (_, next) => next({}),
        ({ services }, next) => next({ services: { user: `${services.user}!` } }),
      ],
    });
    const ids = await queue.pushMany(job, [{}, {}]);
    await pass(queue, 1, '1s');
    expect(await Promise.all(ids.map((id) => queue.result(id)))).toEqual(ids.map((id) => `${id}!`));
    await queue.close();
    expect(events).toEqual(['made', 'disposed']);
  });

  test('a middleware that forgets to await does not lose the error', async () => {
    const job = defineJob({ name: 'job', handle: async () => Promise.reject(new PermanentError('no')) });
    const queue = open({ jobs: [job], middleware: (_, next) => void next() });
    const id = await queue.push(job);
    await queue.drain();
    expect(await queue.find(id)).toMatchObject({ state: 'failed' });
  });

  test('listeners hear of each try, and one that throws changes nothing', async () => {
    const heard: unknown[] = [];
    const error = new Error('no');
    const job = defineJob({
      name: 'job',
      data: z.boolean(),
      retry: { tries: 2, backoff: [] },
      handle: (ok) => (ok ? 1 : Promise.reject(error)),
    });
    const queue = open({
      jobs: [job],
      events: {
        started: () => Promise.reject(new Error('listener')),
        completed: () => heard.push('completed'),
        retrying: (event) => heard.push(['retrying', event.job.attempt, event.error]),
        failed: (event) => heard.push(['failed', event.job.attempt, event.reason]),
      },
    });
    await queue.pushMany(job, [true, false]);
    await queue.drain();
    expect(heard).toEqual(['completed', ['retrying', 1, error], ['failed', 2, 'threw']]);
  });

  test('pushed lists what was pushed, and runJob runs one handler', async () => {
    const job = defineJob({
      name: 'job',
      queue: 'mail',
      data: z.object({ n: z.number().default(2) }),
      handle: ({ n }, { services }) => n * (services.factor as number),
    });
    const queue = open({ jobs: [job], services: () => ({ factor: 1 }) });
    await queue.within({}).push(job, { n: 1 });
    expect(await queue.drain()).toEqual({ ran: 1 });
    expect(queue.pushed(job)).toEqual([{ n: 1 }]);
    expect(await runJob(job, {}, { services: { factor: 3 } })).toBe(6);
    await expect(runJob(job, { m: 1 } as never)).rejects.toThrow(/data.m/);
  });

  test("runJob refuses a step's result that a worker would", async () => {
    const returning = (value: unknown) =>
      defineJob({ name: 'job', handle: (_, { step }) => step.run('load', () => value) });
    await expect(runJob(returning(new Date()))).rejects.toThrow(/job: step 'load': result is a Date/);
    expect(await runJob(returning({ a: 1, b: undefined }))).toStrictEqual({ a: 1 });
    expect(await runJob(returning(undefined))).toBeUndefined();
  });
});
