// The migration of the SQL stores from format 1, seen through the store contract.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { HOUR, ids, job, type Trial } from '../../src/store/conformance/trial.js';
import { STORED_STATES } from '../../src/store/jobs.js';
import { sqlKinds, unmigrated } from '../store/sql/support.ts';
import { connectTo, trialOn } from '../support/trials.ts';
import { dumpName, FIXTURES, load } from './dump.ts';
import { buildRelease } from './release.ts';

const WEEK = 7 * 24 * HOUR;
const ORDERED_LANE = 'c:vSISsxRYlKNc3gbhzBieX_';

let release: Awaited<ReturnType<typeof buildRelease>>;
beforeAll(async () => void (release = await buildRelease()));
afterAll(() => release.remove());

async function formatOne(kind: string) {
  const address = unmigrated(kind);
  await load(address.store, address.prefix, readFileSync(join(FIXTURES, '1', dumpName(kind)), 'utf8'));
  const old = release.openStore(address);
  onTestFinished(() => old.close());
  return { address, old, trial: trialOn(address) };
}

async function everyJob(store) {
  const jobs = [];
  for (const queue of await store.queues())
    for (const state of STORED_STATES.filter((state) => store.locked || !/limited|cancelled/.test(state)))
      jobs.push(...(await store.list({ queue, state, limit: 1000, maxData: 2 ** 20 })));
  return jobs.sort((a, b) => (a.id < b.id ? -1 : 1));
}

async function expectMigrated(trial: Trial, before: { id; queue; lane; state; meta; at; dueAt }[]) {
  const expected = before
    .filter(({ queue }) => queue !== '$limits')
    .map((job) => {
      const isOrdered = job.lane === ORDERED_LANE;
      const isNextForRate = job.state === 'waiting' && job.lane !== null;
      const state = isNextForRate || (job.state === 'parked' && !isOrdered) ? 'pending' : job.state;
      const at = isNextForRate ? job.dueAt : job.at;
      const hasKey = /"key(UntilStart)?"/.test(job.meta ?? '');
      return {
        ...job,
        state,
        at,
        hasKey,
        isLimited: isOrdered,
        lane: isOrdered ? job.lane : null,
        line: null,
      };
    });
  expect(expected).toHaveLength(30);
  expect(await everyJob(trial.store)).toEqual(expected);
  expect((await trial.lane(ORDERED_LANE)).map(({ state }) => state)).toEqual(['delayed', 'parked', 'parked']);
  expect(await trial.group('$gates')).toEqual({});
  expect(await trial.group('$control')).toEqual({});
  expect(await trial.group('$queues')).toEqual({ control: '{"paused":["mail"]}' });
}

describe.each(sqlKinds)('%s', (kind) => {
  test('jobs, records and keys come through, and of ten migrations at once one is applied', async () => {
    const { old, trial } = await formatOne(kind);
    const before = await everyJob(old);
    const groups = [...ids(before), '$rates', '$schedule', '$activity'];
    const records = (await old.read({ groups })).groups;
    const applied = await Promise.all(Array.from({ length: 10 }, () => trial.connect().migrate!()));
    expect(applied.filter(Boolean)).toHaveLength(1);

    await expectMigrated(trial, before);
    const read = await trial.store.read({
      groups: groups.map((group) => ({ group, prefix: '' })),
      expired: 9,
    });
    expect(read.groups).toEqual(records);
    expect(read.expired.map(({ name }) => name)).toEqual(['expiring']);
    const taken = await trial.take({ queues: ['default'], limit: 100, admitted: [] });
    expect(taken.filter(({ hasKey }) => hasKey).map(({ name }) => name)).toEqual(['unique']);
    // Records still go with their jobs.
    await trial.finish(...(await everyJob(trial.store)));
    const left = await trial.store.read({ groups: ids(before).map((group) => ({ group, prefix: '' })) });
    expect(left.groups.filter(({ size }) => size > 0)).toEqual([]);
  });

  test('cancelled and ordered jobs are told from those that only look so', async () => {
    const { old, trial } = await formatOne(kind);
    const failure = (reason: string) => ({ attempt: 1, reason, error: { message: '\0 \ud800 \\u "é"' } });
    const ordered = { isOrdered: true };
    const cases = {
      cancelled: [{ failures: [failure('threw'), failure('cancelled')] }, { state: 'failed', at: 5 }],
      cancelledOnce: [{ failures: [failure('cancelled'), failure('threw')] }, { state: 'failed', at: 5 }],
      onFailed: [
        { failures: [failure('threw')], givenUp: failure('cancelled') },
        { state: 'failed', at: 5 },
      ],
      noFailures: [{ givenUp: failure('cancelled') }, { state: 'failed', at: 5 }],
      retried: [{ failures: [failure('cancelled')] }, { state: 'pending', at: 5 }],
      letOut: [ordered, { state: 'pending', at: 9, lane: 'c:a' }],
      later: [ordered, { state: 'parked', at: 8, lane: 'c:a' }],
      sooner: [ordered, { state: 'parked', at: 7, lane: 'c:a' }],
      rated: [
        { ...ordered, slot: 'c:b' },
        { state: 'parked', at: 6, lane: 'r:a' },
      ],
      running: [ordered, { lane: 'c:c' }],
      pastItsRate: [{ ...ordered, slot: 'c:d' }, { lane: null }],
      putBack: [
        { ...ordered, slot: 'c:e' },
        { state: 'pending', at: 10 },
      ],
      unordered: [
        { slot: 'c:b', note: '"isOrdered":true' },
        { state: 'parked', at: 4, lane: 'r:a' },
      ],
    };
    await old.add(
      Object.entries(cases).map(([id, [meta]]) => job(id, { meta: JSON.stringify(meta), priority: 3 })),
    );
    const take = { worker: 'w', queues: ['q'], limit: 20, lease: HOUR };
    const { jobs } = await old.exchange({ done: [], changes: [], take });
    expect(await old.commit({ jobs: jobs.map((job) => ({ job, set: cases[job.id][1] })) })).toBe(true);

    await trial.store.migrate!();
    const [cancelled, ...others] = await trial.list('cancelled');
    expect([cancelled.id, others]).toEqual(['cancelled', []]);
    expect(Math.abs(cancelled.at - WEEK - (await trial.now()))).toBeLessThan(60_000);
    expect(ids(await trial.list('failed'))).toEqual(['cancelledOnce', 'noFailures', 'onFailed']);
    expect(ids(await trial.list('limited'))).toEqual(['rated', 'letOut', 'putBack']);
    expect(ids(await trial.lane('c:a'))).toEqual(['letOut', 'sooner', 'later']);
    expect(ids(await trial.lane('c:b'))).toEqual(['rated']);
    expect(ids(await trial.lane('c:d'))).toEqual(['pastItsRate']);
    expect(ids(await trial.lane('c:e'))).toEqual(['putBack']);
    const [running] = await trial.lane('c:c');
    expect(running).toMatchObject({ id: 'running', state: 'delayed', attempts: 1, isLimited: true });
    expect(Math.abs(running.at - HOUR - (await trial.now()))).toBeLessThan(60_000);
    await trial.add(job('new', { priority: 3, lane: 'c:a', isLimited: true, isParked: true }));
    expect(ids(await trial.lane('c:a')).at(-1)).toBe('new');
    await trial.add(job('plain', { priority: 2 }));
    expect(ids(await trial.take({ admitted: [] }))).toEqual(['unordered', 'retried', 'plain']);
    for (const [id, [meta]] of Object.entries(cases))
      expect((await trial.get(id)).meta).toBe(JSON.stringify(meta));
  });

  test('a process of 0.1 gets an error from all that it tries, and changes nothing', async () => {
    const { address, old, trial } = await formatOne(kind);
    const key = { name: 'k', untilTaken: false };
    await old.add([job('held', { key }), job('next')]);
    const take = { worker: 'w', queues: ['q'], limit: 1, lease: HOUR };
    const [held] = (await old.exchange({ done: [], changes: [], take })).jobs;
    const calls = [
      (store) => store.add([job('new')]),
      (store) => store.add([job('duplicate', { key })]),
      (store) => store.exchange({ done: [], changes: [], take }),
      (store) => store.exchange({ done: [], changes: [], take: { ...take, queues: ['empty'] } }),
      (store) => store.exchange({ done: [held], changes: [], take: null }),
      (store) => store.renew({ worker: 'w', lease: HOUR, jobs: [held] }),
      (store) => store.commit({ jobs: [{ job: held, set: { state: 'failed', at: 1 } }] }),
      (store) => store.commit({ records: [{ group: '$control', key: 'workers', value: '{}' }] }),
      (store) => store.read({ jobs: ['held'] }),
      (store) => store.read({ keys: ['k'] }),
      (store) => store.list({ queue: 'q', state: 'pending', limit: 1, maxData: 1 }),
      (store) => store.counts(),
      (store) => store.sweep(),
    ];
    // One for each call, since a store that has failed once may look at the format again.
    const running = calls.map(() => release.openStore(address));
    onTestFinished(async () => void (await Promise.all(running.map((store) => store.close()))));
    for (const store of running) await store.queues();

    await trial.store.migrate!();
    const migrated = await everyJob(trial.store);
    for (const [index, call] of calls.entries())
      await expect(call(running[index]), String(call)).rejects.toThrow(/column|has no table/i);
    expect(await everyJob(trial.store)).toEqual(migrated);

    const started = release.openStore(address);
    await expect(started.add([job('new')])).rejects.toThrow(/format 2, from a newer drayq/);
    await started.close();
  });

  test('the second script of plain SQL does the whole migration', async () => {
    const { address, old, trial } = await formatOne(kind);
    const before = await everyJob(old);
    await (
      await connectTo(address)
    )(trial.store.migrationSql!()[1]);
    expect(await trial.store.migrate!()).toBe(false);
    await expectMigrated(trial, before);
  });

  // SQLite migrates in one transaction.
  test.runIf(kind !== 'sqlite')(
    'a migration that was cut short after any statement can be run again',
    async () => {
      const { address, old, trial } = await formatOne(kind);
      const before = await everyJob(old);
      const statements = trial.store.migrationSql!()[1].split(/(?<=;\n)\n(?=\S)/);
      expect(statements.length).toBeGreaterThan(10);
      const query = await connectTo(address);
      for (let count = 1; count < statements.length; count++) {
        for (const statement of statements.slice(0, count)) await query(statement);
        await expect(trial.take()).rejects.toThrow(/format 1.*npx drayq migrate/);
      }
      expect(await trial.store.migrate!()).toBe(true);
      await expectMigrated(trial, before);
    },
  );
});
