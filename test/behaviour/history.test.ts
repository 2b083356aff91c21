import { hostname } from 'node:os';
import { defineJob, PermanentError, StoreUnavailableError, unchecked, type JobInfo } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test, vi } from 'vitest';
import { describeWait } from '../../src/job/waiting-on.js';
import { startNode } from '../support/processes.ts';
import { latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const worker = `${hostname()}:${process.pid}`;
const idle = defineJob({ name: 'idle', queue: 'unserved' });

describe.each(storeKinds)('%s', (kind) => {
  test('a retried job keeps its tries and its log, and watch follows it to its end', async () => {
    const [halfway, end] = [latch(), latch()];
    let isBroken = true;
    const job = defineJob({
      name: 'job',
      keepLog: true,
      async handle(_, { log, progress }) {
        if (isBroken) {
          for (const n of range(120)) log.debug('line %d', n);
          throw new PermanentError('broken');
        }
        await halfway.opened;
        log.child({ part: 2 }).warn({ err: new Error('slow') }, 'nearly');
        await progress(50);
        await end.opened;
        return null;
      },
    });
    const { queue, work, drain } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    expect(await queue.find(id)).toMatchObject({ startedAt: null, worker: null, log: [], waitingOn: null });
    await drain();
    isBroken = false;
    await queue.retry(id);

    const seen: JobInfo[] = [];
    for await (const info of queue.watch(id)) {
      seen.push(info);
      [work, halfway.open, end.open][seen.length - 1]?.();
    }
    const states = seen.map(({ state, progress }) => `${state} ${progress}`);
    expect(states).toEqual(['pending null', 'running null', 'running 50', 'completed 50']);
    const { pushedAt, errors, startedAt, endedAt, log } = seen[3];
    expect(seen[3]).toMatchObject({ worker, errors: [{ message: 'broken', worker }] });
    expect(seen[2]).toMatchObject({ worker, startedAt: expect.any(Date) });
    // A worker's reading of the store's clock may lag by a round trip.
    const times = [Number(pushedAt) - 1000, errors[0].startedAt, errors[0].at, startedAt, endedAt].map(
      Number,
    );
    expect(times).toEqual(times.toSorted());
    expect(log).toHaveLength(100);
    expect([log[0], log[99]]).toMatchObject([
      { level: 'debug', message: 'line 21', attempt: 1, at: expect.any(Date) },
      { level: 'warn', message: 'nearly', fields: { part: 2, err: { message: 'slow' } } },
    ]);
    expect(await queue.result(job, id)).toBeNull();
  });

  test('a waiting job says what it waits on', async () => {
    const { open, opened } = latch();
    const handlers = {
      sleep: (step) => step.sleep('nap', '1h'),
      signal: (step) => Promise.all([step.run('first', () => 1), step.waitFor('approval')]),
      children: (step) => step.all('parts', idle, [{}, {}, {}]),
      many: (step) => Promise.all(range(101).map((n) => step.waitFor(`vote ${n}`, { timeout: '1h' }))),
    };
    const steps = defineJob({
      name: 'steps',
      data: unchecked(),
      handle: (name, { step }) => handlers[name](step),
    });
    const rateLimit = { max: 1, per: '1h' };
    const rated = defineJob({ name: 'rated', concurrency: { max: 5 }, rateLimit, handle() {} });
    const single = defineJob({
      name: 'single',
      concurrency: { max: 1 },
      rateLimit: { max: 9, per: '1h' },
      handle: () => opened,
    });
    const { queue, work } = await openQueue(kind, { jobs: [steps, rated, single] });
    const ids = [
      ...(await queue.pushMany(steps, Object.keys(handlers))),
      ...(await queue.pushMany(rated, [{}, {}, {}])).slice(1),
      ...(await queue.pushMany(single, [{}, {}])).slice(1),
    ];
    work(4);
    await expect.poll(() => queue.count({ job: idle })).toBe(3);
    await queue.cancel((await queue.jobs({ job: idle }))[0].id);
    const byRate = { kind: 'rate-limit', limit: { max: 1, per: 3_600_000 } };
    await expect
      .poll(() => Promise.all(ids.map(async (id) => (await queue.find(id))!.waitingOn)))
      .toEqual([
        { kind: 'sleep', step: 'nap', until: expect.any(Date) },
        { kind: 'signal', step: 'approval', until: null },
        { kind: 'children', step: 'parts', ended: 1, total: 3 },
        { kind: 'signal', step: 'vote 0', until: expect.any(Date) },
        ...[byRate, byRate],
        { kind: 'concurrency', limit: { max: 1 } },
      ]);
    open();
  });

  test('a job waits on the limit that is full, and for its turn where none is', async () => {
    const { open, opened } = latch();
    const key = () => 'tenant';
    const single = defineJob({
      name: 'single',
      concurrency: [{ max: 50 }, { max: 1, key }],
      handle: () => opened,
    });
    const ordered = defineJob({
      name: 'ordered',
      fair: { key },
      concurrency: [{ max: 50 }, { max: 1, key, ordered: true }],
      handle() {},
    });
    const roomy = defineJob({ name: 'roomy', queue: 'unserved', rateLimit: { max: 1000, per: '1s' } });
    const { queue, work } = await openQueue(kind, { jobs: [single, ordered] });
    await queue.later('1h', ordered);
    const ids = [
      (await queue.pushMany(single, [{}, {}, {}]))[2],
      await queue.push(ordered),
      (await queue.pushMany(roomy, Array(40).fill({})))[39],
    ];
    work(4);
    await expect.poll(() => queue.count({ job: single, state: 'running' })).toBe(1);
    const oneAtATime = { kind: 'concurrency', limit: { max: 1 } };
    await expect
      .poll(() => Promise.all(ids.map(async (id) => (await queue.find(id))!.waitingOn)))
      .toEqual([oneAtATime, oneAtATime, { kind: 'turn' }]);
    open();
  });

  test('workers delete failed jobs after keepFailed', async () => {
    const handle = () => Promise.reject(new PermanentError('no'));
    const jobs = [
      defineJob({ name: 'long', keepFailed: '1h', handle }),
      defineJob({ name: 'brief', handle }),
    ];
    const { queue, drain } = await openQueue(kind, { jobs, keepFailed: '20ms' });
    for (const job of jobs) await queue.push(job);
    await expect
      .poll(() => drain().then(() => queue.jobs()))
      .toMatchObject([{ job: 'long', state: 'failed' }]);
  });
});

test('a wait on a rate limit with costs is not told in starts', async () => {
  const rateLimit = { max: 200_000, per: '1m', cost: 150_000 };
  const embed = defineJob({ name: 'embed', rateLimit, handle() {} });
  const queue = createTestQueue({ jobs: [embed] });
  const ids = await queue.pushMany(embed, [{}, {}]);
  await queue.drain();
  const { waitingOn } = (await queue.find(ids[1]))!;
  expect(waitingOn).toEqual({ kind: 'rate-limit', limit: { max: 200_000, per: 60_000 }, cost: 150_000 });
  expect(describeWait(waitingOn!)).toBe('its rate limit of 200,000 in 1m, of which it needs 150,000');
});

test('keep comes from the job, then its supervisor, then the config', async () => {
  const define = (name: string, options = {}) => defineJob({ name, ...options, handle: () => name });
  const jobs = [
    define('none', { keep: 0 }),
    define('own', { keep: '1h' }),
    define('mail', { queue: 'mail' }),
    define('other'),
  ];
  const supervisors = { mail: { queues: ['mail'], keep: '2h' }, rest: {} };
  const queue = createTestQueue({ jobs, keep: '3h', supervisors });
  const ids = await Promise.all(jobs.map((job) => queue.push(job)));
  const result = queue.result(jobs[3], ids[3]);
  await queue.drain();
  expect(await result).toBe('other');
  await expect(queue.result(jobs[1], ids[3])).rejects.toThrow('is other, not own');
  for (const left of [['own', 'mail', 'other'], ['mail', 'other'], ['other'], []]) {
    expect((await queue.jobs()).map(({ job }) => job)).toEqual(left);
    await queue.advance('1h');
  }
});

test('by default a failed job stays', async () => {
  const job = defineJob({ name: 'job', handle: () => Promise.reject(new PermanentError('no')) });
  const queue = createTestQueue({ jobs: [job], keep: '1h' });
  await queue.push(job);
  await queue.runFor('500w');
  expect(await queue.count({ state: 'failed' })).toBe(1);
});

test('a kept line is bounded, and never fails its job', async () => {
  const circular: Record<string, unknown> = {};
  circular.self = circular;
  const job = defineJob({
    name: 'job',
    keep: '1h',
    keepLog: true,
    handle(_, { log }) {
      log.info(circular, 'x'.repeat(5000));
      log.info({ text: 'x'.repeat(5000) });
      log.info({ big: 1n }, 'NUL \0 and half a pair \ud800');
      log.error(new Error('thrown'));
    },
  });
  const queue = createTestQueue({ jobs: [job] });
  const id = await queue.push(job);
  await queue.drain();
  expect((await queue.find(id))!.log).toMatchObject([
    { message: `${'x'.repeat(1000)}…`, fields: { omitted: 'not JSON' } },
    { message: '', fields: { omitted: 'too long' } },
    { fields: { big: '1' } },
    { level: 'error', message: 'thrown' },
  ]);
});

test('a thousand watchers share their reads, and end with their job, their signal or their queue', async () => {
  const job = defineJob({ name: 'job', handle() {} });
  const { queue, store } = await openQueue('memory');
  const ids = await queue.pushMany(
    job,
    range(1000).map(() => ({})),
  );
  const read = vi.spyOn(store, 'read');
  const left = new AbortController();
  const seen = ids.map((): string[] => []);
  const watching = ids.map(async (id, index) => {
    for await (const { state } of queue.watch(id, { signal: index === 0 ? left.signal : undefined }))
      seen[index].push(state);
  });
  await expect.poll(() => seen.flat().length).toBe(1000);
  await expect.poll(() => read.mock.calls.length).toBeGreaterThan(20);
  const sizes = read.mock.calls.slice(0, 20).flatMap(([{ headers }]) => headers?.length ?? []);
  expect(Math.min(...sizes)).toBeGreaterThanOrEqual(250);

  left.abort();
  await queue.purge(ids[1]);
  await queue.cancel(ids[2]);
  await Promise.all(watching.slice(0, 3));
  expect(seen.slice(0, 3)).toEqual([['pending'], ['pending'], ['pending', 'cancelled']]);
  const outcomes = Promise.allSettled(watching.slice(3));
  await queue.close();
  for (const outcome of await outcomes)
    expect(outcome).toMatchObject({ reason: { message: expect.stringMatching(/was closed/) } });
  expect(await queue.watch('unknown').next()).toMatchObject({ done: true });
});

test('a queue that is closed while it reads many waits does not connect again for the rest', async () => {
  const job = defineJob({ name: 'job', keep: '1h', handle() {} });
  const { queue, store } = await openQueue('memory');
  const ids = await queue.pushMany(
    job,
    range(600).map(() => ({})),
  );
  const timedOut = latch();
  const read = vi.spyOn(store, 'read').mockImplementation(async () => {
    await timedOut.opened;
    throw new StoreUnavailableError('The store has not answered.');
  });
  const results = Promise.allSettled(ids.map((id) => queue.result(id)));
  await expect.poll(() => read.mock.calls.length).toBe(1);
  await queue.close();
  await results;
  timedOut.open();
  await new Promise(setImmediate);
  expect(read).toHaveBeenCalledOnce();
});

test('a result that times out while the store is down does not claim that the job is still there', async () => {
  const job = defineJob({ name: 'job', keep: '1h', handle() {} });
  const { queue, store, drain } = await openQueue('memory', { jobs: [job] });
  const id = await queue.push(job);
  await drain();
  vi.spyOn(store, 'read').mockRejectedValue(new StoreUnavailableError('The store is down.'));
  await expect(queue.result(id, { timeout: 0 })).rejects.toMatchObject({
    name: 'TimedOutError',
    message: expect.stringMatching(/store is down or slow.*may have ended/),
  });
});

test('a watch ends with an AbortSignal.timeout that nothing else refers to', async () => {
  const script = `
    import { createQueue, defineJob } from 'drayq';
    const queue = createQueue({ store: 'memory:' });
    const id = await queue.push(defineJob({ name: 'job', handle() {} }));
    for await (const _ of queue.watch(id, { signal: AbortSignal.timeout(500) })) setImmediate(gc);
    console.log('ended');`;
  const { ended } = startNode(['--expose-gc', '--input-type=module', '-e', script]);
  expect(await ended).toMatchObject({ code: 0, stdout: 'ended\n' });
}, 15_000);
