import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineJob, PermanentError, schedule, StoreUnavailableError, unchecked } from 'drayq';
import type { Config, Queue } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import type { StoreQueue } from '../../src/client/queue.ts';
import { listSchedules } from '../../src/features/schedule/listing.ts';
import { Scheduler } from '../../src/features/schedule/scheduler.ts';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';
import { complaints, latch, openQueue, queueWith, range, recordingLogger } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const START = Date.parse('2030-01-01T00:00:00Z');
const HOUR = 3_600_000;
const hour = (n: number) => new Date(START + n * HOUR);
const yearly = { cron: '0 0 1 1 *' };
const idsOf = (entries: { id: string }[]) => entries.map(({ id }) => id);
const backendOf = (queue: Queue) => (queue as StoreQueue).backend;

/** A job that notes the data and due time of each run. */
function noting(options: object = {}) {
  const runs: { data: unknown; at: number }[] = [];
  const job = defineJob({
    name: 'report',
    data: unchecked(),
    ...options,
    handle(data, { job }) {
      runs.push({ data, at: job.dueAt.getTime() });
      if (data === 'bad') throw new PermanentError('no');
    },
  });
  return { job, runs, hours: () => runs.map(({ at }) => (at - START) / HOUR) };
}

function expectEveryTickOnce(times: number[], every: number) {
  const sorted = times.toSorted((a, b) => a - b);
  expect(sorted).toEqual(sorted.map((_, index) => sorted[0] + index * every));
}

describe.each(storeKinds)('schedules on %s', (kind) => {
  test('are set, replaced, listed in pages and removed, and leave nothing behind', async () => {
    const { job } = noting();
    const { queue, another, residue } = await openQueue(kind);
    const awkward = [`it's "ü", \\ 🚚 %_`, `${'x'.repeat(199)}a`, `${'x'.repeat(199)}b`, '$a', 'A'];
    const plain = ['a', 'a:1', 'a:10', 'a:2', 'b'];
    await Promise.all([...plain, ...awkward].map((id) => queue.schedules.set(id, schedule(job, id, yearly))));
    await queue.schedules.set(
      'b',
      schedule(job, { n: 2 }, { cron: '0 8 29 2 *', timezone: 'Asia/Tokyo', queue: 'mail' }),
    );

    const { schedules } = another();
    expect(await schedules.get('b')).toEqual({
      ...{
        id: 'b',
        source: 'set',
        job: 'report',
        queue: 'mail',
        data: { n: 2 },
        missed: 'once',
        isPaused: false,
      },
      ...{ timing: '0 8 29 2 * (Asia/Tokyo)', cron: '0 8 29 2 *', timezone: 'Asia/Tokyo', every: null },
      ...{ nextAt: expect.toSatisfy((at) => at.toISOString().endsWith('02-28T23:00:00.000Z')) },
      ...{ lastAt: null, lastJobId: null, lastOutcome: null },
    });
    expect([await queue.counts(), await queue.jobs()]).toEqual([{}, []]);

    const seen: string[] = [];
    for (let page; (page = await schedules.list({ limit: 3, after: seen.at(-1) })).length > 0;) {
      seen.push(...idsOf(page));
      for (const { id } of page) expect(await schedules.remove(id)).toBe(true);
    }
    expect(seen.filter((id) => plain.includes(id))).toEqual(plain);
    expect(seen.toSorted()).toEqual([...plain, ...awkward].sort());
    const gone = [schedules.get('a'), schedules.remove('a'), schedules.pause('a'), schedules.resume('a')];
    expect(await Promise.all(gone)).toEqual([null, false, false, false]);
    expect(await residue()).toEqual([]);
  });

  test('reach workers that run, and give one job for each tick while they are set again and again', async () => {
    const { job, runs } = noting();
    const { queue, another, work, logs } = await openQueue(kind, { jobs: [job] });
    const machines = range(3).map(() => another());
    for (const machine of machines) work(2, machine);
    await queue.push(job, 'ready');
    await expect.poll(() => runs.splice(0).length).toBe(1);

    for (let version = 0; runs.length < 10; version++) {
      await Promise.all(
        machines.map(({ schedules }, n) =>
          schedules.set('a', schedule(job, [version, n], { every: '50ms' })),
        ),
      );
      await nextTurn();
    }
    await queue.schedules.pause('a');
    const { lastAt } = (await queue.schedules.get('a'))!;
    await expect
      .poll(() => queue.counts())
      .toSatisfy((counts) => !counts.default?.pending && !counts.default?.running);
    expectEveryTickOnce(
      runs.map(({ at }) => at),
      50,
    );
    expect(Math.max(...runs.map(({ at }) => at))).toBe(Number(lastAt));
    expect(complaints(logs)).toEqual([]);
  });

  test.each(['pause', 'remove'] as const)(
    'a tick that was on its way is not added once %s has resolved',
    async (stop) => {
      const [reached, released] = [latch(), latch()];
      const held = z.number().refine(async () => (reached.open(), await released.opened, true));
      const { job, runs } = noting({ data: held });
      const { queue, another, store } = await openQueue(kind);
      await queue.schedules.set('a', schedule(noting().job, 1, { every: '1ms' }));
      const dueAt = Number((await queue.schedules.get('a'))!.nextAt);
      await expect.poll(async () => (await store.read({})).now).toBeGreaterThan(dueAt);

      const working = another({ jobs: [job] }).work({ stopWhenEmpty: true });
      await reached.opened;
      expect(await queue.schedules[stop]('a')).toBe(true);
      released.open();
      await working;
      expect(runs).toEqual([]);
    },
  );

  test('show how their last job ended, and can be run by hand while paused', async () => {
    const { job } = noting();
    const { queue, drain } = await openQueue(kind, {
      jobs: [job],
      schedule: [schedule(job, 'good', yearly)],
    });
    const { schedules } = queue;
    await schedules.set('a', schedule(job, 'bad', yearly));
    const ids = idsOf(await schedules.list());
    expect(ids).toEqual([expect.stringMatching(/^config:report:/), 'a']);
    const outcomes = async () => (await schedules.list()).map(({ lastOutcome }) => lastOutcome);

    for (const id of ids) await schedules.pause(id);
    const jobs = [await schedules.runNow(ids[0]), await schedules.runNow('a')];
    expect(await outcomes()).toEqual([null, null]);
    await drain();
    expect(await schedules.list()).toMatchObject([
      {
        isPaused: true,
        nextAt: null,
        lastAt: expect.any(Date),
        lastJobId: jobs[0],
        lastOutcome: 'completed',
      },
      { isPaused: true, lastJobId: jobs[1], lastOutcome: 'failed' },
    ]);
    await queue.retry(jobs[1]);
    expect(await outcomes()).toEqual(['completed', null]);
    await queue.cancel(await schedules.runNow('a'));
    await drain();
    expect(await outcomes()).toEqual(['completed', 'cancelled']);

    await schedules.runNow('a');
    await schedules.remove('a');
    expect(await drain()).toEqual({ ran: 1 });
  });

  test('show an outcome although each job ends after the next has been pushed', async () => {
    const { job } = noting();
    const { queue, drain, residue } = await openQueue(kind, { jobs: [job] });
    const { schedules } = queue;
    const outcome = async () => (await schedules.get('a'))!.lastOutcome;
    const pushSlowJob = async (data: string) => {
      await schedules.set('a', schedule(job, data, yearly));
      const id = await schedules.runNow('a');
      await queue.reschedule(id, '1h');
      return id;
    };
    const end = async (id: string) => (await queue.reschedule(id, 0), drain());
    const [first, second, third] = [
      await pushSlowJob('bad'),
      await pushSlowJob('bad'),
      await pushSlowJob('good'),
    ];
    expect(await outcome()).toBe(null);
    await end(first);
    expect(await outcome()).toBe('failed');
    const fourth = await pushSlowJob('good');
    expect(await schedules.get('a')).toMatchObject({ lastJobId: fourth, lastOutcome: 'failed' });
    await end(third);
    await end(second);
    expect(await outcome()).toBe('completed');

    await schedules.remove('a');
    await end(fourth);
    await queue.forget('all');
    expect(await residue()).toEqual([]);
  });

  test('that fall due together and share a unique key push one job', async () => {
    const { job, runs } = noting({ unique: { until: 'finished', key: () => 'all' } });
    const { queue, drain, store } = await openQueue(kind, { jobs: [job] });
    for (const n of range(3)) await queue.schedules.set(`${n}`, schedule(job, n, { every: '1ms' }));
    const dueAt = Number((await queue.schedules.get('2'))!.nextAt);
    await expect.poll(async () => (await store.read({})).now).toBeGreaterThan(dueAt);
    await drain();
    expect(runs).toHaveLength(1);
    expect((await queue.schedules.list()).flatMap(({ lastOutcome }) => lastOutcome ?? [])).toEqual([
      'completed',
    ]);
  });

  test.each([{ unique: { until: 'finished' } }, { debounce: { wait: '1s' } }])(
    'that are run by hand twice at once give the id of their one job, with %o',
    async (options) => {
      const { job } = noting(options);
      const { queue, another } = await openQueue(kind, { jobs: [job] });
      await queue.schedules.set('a', schedule(job, {}, yearly));
      const machines = [queue, queue, another()];
      const ids = await Promise.all(machines.map(({ schedules }) => schedules.runNow('a')));
      const [stored, ...others] = idsOf(await queue.jobs());
      expect([ids, others]).toEqual([[stored, stored, stored], []]);
      expect((await queue.schedules.get('a'))!.lastJobId).toBe(stored);
    },
  );

  test('a rolling deploy with two configs neither loses nor doubles a tick', async () => {
    const { job, runs } = noting();
    const configWith = (...names: string[]) => ({
      schedule: names.map((name) => schedule(job, name, { every: '40ms' })),
    });
    const timesOf = (name: string) => runs.filter(({ data }) => data === name).map(({ at }) => at);
    const fewMore = async (name: string) => {
      const before = timesOf(name).length;
      await expect.poll(() => timesOf(name).length).toBeGreaterThan(before + 3);
    };
    const { queue, another, work, drain } = await openQueue(kind, { jobs: [job], grace: '10s' });
    const [old, next] = [another(configWith('kept', 'dropped')), another(configWith('kept', 'added'))];
    work(2, old);
    await fewMore('dropped');
    work(2, next);
    await fewMore('added');
    await fewMore('dropped');
    await old.close();
    const listed = async () => (await queue.schedules.list()).map(({ data }) => data).sort();
    await expect.poll(listed).toEqual(['added', 'kept']);
    await fewMore('kept');
    await next.close();
    await drain();
    for (const name of ['kept', 'dropped', 'added']) expectEveryTickOnce(timesOf(name), 40);
  });
});

describe('a schedule that is set at run time', () => {
  const open = (config: Config) => createTestQueue(config, { now: hour(0) });

  test('shares a write with those set at the same time, and the last for an id wins', async () => {
    const { job } = noting();
    const queue = open({});
    const locked = vi.spyOn(backendOf(queue).store, 'locked');
    const setAll = (ids: number) =>
      Promise.all(range(600).map((n) => queue.schedules.set(`${n % ids}`, schedule(job, n, yearly))));
    await setAll(600);
    expect(locked.mock.calls.length).toBeLessThan(6);
    locked.mockClear();
    await setAll(600);
    expect(locked).not.toHaveBeenCalled();
    await setAll(2);
    expect(await queue.schedules.list({ limit: 2 })).toMatchObject([{ data: 598 }, { data: 599 }]);
    locked.mockRejectedValueOnce(new Error('down'));
    await expect(queue.schedules.set('a', schedule(job, 1, yearly))).rejects.toThrow('down');
    await queue.schedules.set('a', schedule(job, 1, yearly));
    expect(await queue.schedules.list({ limit: 1000 })).toHaveLength(601);
  });

  test('does not wait out an outage that those before it have just met', async () => {
    const { job } = noting();
    const queue = open({});
    const timedOut = latch();
    const read = vi.spyOn(backendOf(queue).store, 'read').mockImplementation(async () => {
      await timedOut.opened;
      throw new StoreUnavailableError('The store has not answered.');
    });
    const setting = Promise.allSettled(
      range(600).map((n) => queue.schedules.set(`${n}`, schedule(job, n, yearly))),
    );
    await nextTurn();
    timedOut.open();
    expect(new Set((await setting).map(({ status }) => status))).toEqual(new Set(['rejected']));
    expect(read).toHaveBeenCalledOnce();
  });

  test('keeps a tick that is due when it is set again, unless its times change', async () => {
    const { job, runs } = noting();
    const queue = open({ jobs: [job] });
    for (const id of ['same', 'data', 'times'])
      await queue.schedules.set(id, schedule(job, id, { every: '1h' }));
    await queue.advance('90m');
    await queue.schedules.set('same', schedule(job, 'same', { every: '1h' }));
    await queue.schedules.set('data', schedule(job, 'new', { every: '1h' }));
    await queue.schedules.set('times', schedule(job, 'times', { every: '3h' }));
    await queue.drain();
    expect(runs.map(({ data }) => data).sort()).toEqual(['new', 'same']);
    expect(await queue.schedules.get('times')).toMatchObject({ nextAt: hour(3), every: 3 * HOUR });
  });

  test('makes up no tick of the time that it was paused or removed, and stays paused when it is set', async () => {
    const { job, hours } = noting();
    const queue = open({ jobs: [job] });
    const set = (every: '1h' | '30m' = '1h') => queue.schedules.set('a', schedule(job, {}, { every }));
    await set('30m');
    await queue.schedules.pause('a');
    await set();
    await queue.runFor('150m');
    await queue.schedules.resume('a');
    await queue.runFor('1h');
    await queue.schedules.remove('a');
    await queue.runFor('2h');
    await set();
    await queue.advance('1h');
    await queue.schedules.resume('a');
    await queue.drain();
    expect(hours()).toEqual([3, 6]);
  });

  test.each([
    ['once', [5]],
    ['skip', []],
  ] as const)('with missed: %s, after an outage', async (missed, expected) => {
    const { job, hours } = noting();
    const queue = open({ jobs: [job] });
    await queue.schedules.set('a', schedule(job, {}, { every: '1h', missed }));
    await queue.advance('330m');
    await queue.runFor('30m');
    expect(hours()).toEqual([...expected, 6]);
  });

  test('is pushed with the options of the code that the workers have now', async () => {
    const queue = open({ jobs: [noting({ queue: 'reports', priority: 3 }).job] });
    await queue.pause('reports');
    await queue.schedules.set('a', schedule(noting().job, {}, { every: '1h' }));
    await queue.runFor('1h');
    expect(await queue.jobs()).toMatchObject([{ queue: 'reports', priority: 3 }]);
    await queue.schedules.set('b', schedule(noting().job, {}, { every: '1h', queue: 'mail' }));
    expect(await queue.schedules.list()).toMatchObject([{ queue: 'reports' }, { queue: 'mail' }]);
  });

  test.each([
    ['unknown-job', defineJob({ name: 'other', handle() {} })],
    ['invalid-data', noting({ data: z.string() }).job],
  ])('fails where it can be seen if a deploy has broken it: %s', async (reason, deployed) => {
    const queue = open({ jobs: [deployed], logger: recordingLogger() });
    await queue.schedules.set('a', schedule(noting().job, 1, { every: '1h' }));
    await queue.runFor('90m');
    const { lastOutcome, lastJobId, nextAt } = (await queue.schedules.get('a'))!;
    expect([lastOutcome, (await queue.find(lastJobId!))?.reason, nextAt]).toEqual([
      'failed',
      reason,
      hour(2),
    ]);
  });

  test('that cannot be read holds up no other, and its data stays out of the log', async () => {
    const { job, hours } = noting();
    const logger = recordingLogger();
    const queue = open({ jobs: [job], logger });
    await queue.schedules.set('a', schedule(job, {}, { every: '1h' }));
    const { store } = backendOf(queue);
    await store.add([{ ...store.added.at(-1), id: 'damaged', data: 'secret' }]);
    await queue.runFor('1h');
    expect(hours()).toEqual([1]);
    expect(complaints(logger.lines)).toEqual([
      { id: 'damaged', message: expect.stringMatching(/left out\. It is not JSON\.$/) },
    ]);
  });

  test('is refused with a bad id, entry or data, and in place of an entry of the config', async () => {
    const job = defineJob({ name: 'report', data: z.number(), handle() {} });
    const entry = schedule(job, 1, yearly);
    const { schedules } = open({ schedule: [entry] });
    const [{ id }] = await schedules.list();
    for (const bad of [undefined, '', ' a', 'a\n', 'x'.repeat(201)])
      await expect(schedules.set(bad!, entry)).rejects.toThrow(
        /schedules.set: the id .* 1 to 200 characters/,
      );
    await expect(schedules.set('a', job as never)).rejects.toThrow(/Give what schedule\(/);
    await expect(schedules.set('a', schedule(job, 'x' as never, yearly))).rejects.toThrow(/report: data/);
    await expect(schedules.set(id, entry)).rejects.toThrow(/Change the config/);
    await expect(schedules.remove(id)).rejects.toThrow(/Remove it there, or pause it/);
    await expect(schedules.runNow('a')).rejects.toThrow(/no schedule with the id 'a'/);
    await expect(schedules.list({ limit: 0 })).rejects.toThrow(/limit is 0/);
    expect(idsOf(await schedules.list())).toEqual([id]);
  });

  test('costs an idle worker no read, and many that fall due together are all pushed', async () => {
    const { job, runs } = noting();
    const queue = open({ jobs: [job] });
    const { store } = backendOf(queue);
    const idleRound = async () => {
      const spies = (['read', 'list', 'exchange'] as const).map((method) => vi.spyOn(store, method));
      await new Scheduler(backendOf(queue)).tick();
      const answers = await Promise.all(spies.flatMap((spy) => spy.mock.results.map(({ value }) => value)));
      vi.restoreAllMocks();
      return JSON.stringify(answers, (key, value) => (key === 'nextAt' ? undefined : value));
    };
    const withNone = await idleRound();
    for (const n of range(1200)) await queue.schedules.set(`${n}`, schedule(job, n, { cron: '0 1 * * *' }));
    expect(await idleRound()).toBe(withNone);
    await queue.runFor('1h');
    expect(runs.map(({ data }) => data as number).sort((a, b) => a - b)).toEqual(range(1200));
  });
});

describe('workers that come and go', () => {
  /** Each `run` is a process that starts at that hour, works until nothing is due, and ends. */
  function deployments() {
    let now = START;
    const store = Object.assign(new MemoryStore(() => now), { close: async () => {} });
    const { job, hours } = noting();
    const entry = schedule(job, {}, { every: '1h' });
    const at = (time: number, config: Config) => (
      (now = Math.round(START + time * HOUR)),
      queueWith({ store, ...config })
    );
    const run = (time: number, config: Config) => at(time, config).work({ stopWhenEmpty: true });
    return { store, job, entry, hours, at, run, having: { schedule: [entry] }, lacking: { jobs: [job] } };
  }

  test('an entry that is put back in the config starts with its next tick', async () => {
    const { run, at, having, lacking, hours } = deployments();
    await run(0, having);
    await run(0.5, lacking);
    expect(await at(1, lacking).schedules.list()).toEqual([]);
    expect(await at(5.5, having).schedules.list()).toMatchObject([{ nextAt: hour(6) }]);
    expect(await listSchedules(backendOf(at(5.5, having)), { limit: 9, asWorkersRun: true })).toEqual([]);
    await run(5.5, having);
    await run(6, having);
    expect(hours()).toEqual([6]);
  });

  test('a tick that passed during a deploy is made up, even if a worker without the entry starts first', async () => {
    const { run, having, lacking, hours } = deployments();
    await run(0, having);
    await run(1.1, lacking);
    await run(1.2, having);
    expect(hours()).toEqual([1]);
  });

  test('another application on the same store does not make an entry absent', async () => {
    const { run, having, hours } = deployments();
    await run(0, having);
    await run(0.5, { queue: 'other', jobs: [defineJob({ name: 'other', handle() {} })] });
    await run(2.5, having);
    expect(hours()).toEqual([2]);
  });

  test('a paused entry of the config stays paused, and is forgotten after a month away', async () => {
    const { run, at, having, lacking, hours } = deployments();
    const { schedules } = at(0, having);
    const [{ id }] = await schedules.list();
    await schedules.pause(id);
    for (const [time, config] of [
      [1, having],
      [2, lacking],
      [4, having],
      [5, having],
      [6, lacking],
    ] as const)
      await run(time, config);
    expect([hours(), (await schedules.get(id))?.isPaused]).toEqual([[], true]);
    await run(31 * 24, lacking);
    expect((await schedules.get(id))?.isPaused).toBe(false);
  });

  test.each([
    [2, []],
    [1, [2]],
  ])('the tick that format 1 recorded at hour %d is honoured', async (recorded, expected) => {
    const { run, store, entry, having, hours } = deployments();
    const record = { group: '$schedule', key: entry.id };
    await store.exchange({ writes: [{ records: [{ ...record, value: String(Number(hour(recorded))) }] }] });
    await run(2.5, having);
    expect([hours(), (await store.read({ records: [record] })).records]).toEqual([expected, [null]]);
  });

  test('ticks in the hands of a process that dies are pushed by the next', async () => {
    const { run, at, store, job, entry, lacking, hours } = deployments();
    await at(0, {}).schedules.set('a', entry);
    const exchange = store.exchange.bind(store);
    const dying = vi
      .spyOn(store, 'exchange')
      .mockImplementation((call) => (call.take ? exchange(call) : Promise.reject(new Error('died'))));
    await expect(new Scheduler(backendOf(at(1, { jobs: [job] }))).tick()).rejects.toThrow('died');
    dying.mockRestore();
    await run(1.002, lacking);
    expect(hours()).toEqual([1]);
  });

  test('a worker that joins others does not take the ticks that they are behind with for missed', async () => {
    const { at, store } = deployments();
    const { job, runs } = noting();
    await at(0, {}).schedules.set('a', schedule(job, {}, { every: '1s', missed: 'skip' }));
    const peer = { id: 'peer', startedAt: START, seenAt: START + 4000, lease: 10_000 };
    await store.exchange({
      writes: [{ records: [{ group: '$workers', key: 'peer', value: JSON.stringify(peer) }] }],
    });
    await at(5 / 3600, { jobs: [job] }).work({ stopWhenEmpty: true });
    expect(runs.map(({ at }) => at - START)).toEqual([1000, 2000, 3000, 4000, 5000]);
  });
});
