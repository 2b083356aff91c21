// The Redis store's own migration, from what drayq 0.1 wrote and beside its real scripts.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { HOUR, ids, job, keyed, manyJobs, type Trial } from '../../src/store/conformance/trial.js';
import { STORED_STATES } from '../../src/store/jobs.js';
import { hasRedis, ownServer } from '../store/redis/support.ts';
import { trialOn } from '../support/trials.ts';
import { FIXTURES, load } from './dump.ts';

const RELEASE = '38057ee';
const WEEK = 7 * 24 * HOUR;
const DUMP = readFileSync(join(FIXTURES, '1/redis.jsonl'), 'utf8');
const OLD_TAKE = {
  worker: 'old',
  queues: ['q'],
  limit: 10,
  lease: HOUR,
  onlyIf: { group: '$control', key: 'workers', value: null },
};

let releaseFolder: string | undefined;

/** The Redis store of the release, from the repository's history. */
async function oldStoreOn(url: string) {
  if (!releaseFolder) {
    releaseFolder = mkdtempSync(join(process.env.DRAYQ_TEST_FOLDER!, 'release-'));
    const cwd = join(import.meta.dirname, '../..');
    const input = execFileSync('git', ['archive', RELEASE, 'src/store', 'src/support'], { cwd });
    execFileSync('tar', ['-x', '-C', releaseFolder], { input });
  }
  const store = (await import(join(releaseFolder, 'src/store/redis/redis-store.ts'))).redisStore({ url });
  onTestFinished(() => store.close());
  return store;
}

async function everyJob(trial: Trial, queue: string) {
  const lists = STORED_STATES.map((state) => trial.list(state, { queue, maxData: Infinity }));
  return (await Promise.all(lists)).flat();
}

async function deleteEverything(trial: Trial, queues: string[]) {
  for (const queue of queues) expect(await trial.finish(...(await everyJob(trial, queue)))).toEqual([]);
  await trial.sweep();
}

describe.runIf(hasRedis)('Redis in format 1', () => {
  test('the dump of the release opens by itself, with every job and record', async () => {
    const { url, admin } = await ownServer();
    await load(url, 'drayq', DUMP);
    const oldTexts = await admin.hgetall('{drayq}:jobs');
    const bulky = await admin.hgetall('{drayq}:data');
    const groups = (await admin.keys('{drayq}:records:*')).filter((key) => !/\$(gates|control)/.test(key));
    const oldRecords = await Promise.all(groups.map((key) => admin.hgetall(key)));

    const trial = trialOn({ url });
    expect((await trial.store.queues()).sort()).toEqual(['default', 'mail']);
    const jobs = [...(await everyJob(trial, 'default')), ...(await everyJob(trial, 'mail'))];
    const expected = Object.entries(oldTexts).flatMap(([id, text]) => {
      const [header, name, meta, data] = text.split('\0');
      return header.endsWith('$limits') ? [] : [[id, [name, meta.slice(1) || null, bulky[id] ?? data]]];
    });
    expect(jobs).toHaveLength(expected.length);
    expect(Object.fromEntries(jobs.map(({ id, name, meta, data }) => [id, [name, meta, data]]))).toEqual(
      Object.fromEntries(expected),
    );
    expect(await Promise.all(groups.map((key) => trial.group(key.split('records:')[1])))).toEqual(oldRecords);
    expect(await trial.group('$queues')).toEqual({ control: '{"paused":["mail"]}' });
    expect(await trial.group('$gates')).toEqual({});

    const byData = Object.fromEntries(jobs.map((job) => [job.data!.replaceAll('"', ''), job]));
    const lane = 'c:vSISsxRYlKNc3gbhzBieX_';
    expect(byData).toMatchObject({
      running: { state: 'running', worker: 'gone', attempts: 1 },
      'rated 3': { state: 'pending', lane: null, isLimited: false },
      'rated 4': { state: 'pending', lane: null, isLimited: false, at: 1717199999968 },
      'ordered 1': { state: 'delayed', lane, isLimited: true },
      'ordered 2': { state: 'parked', lane, isLimited: true },
      unique: { hasKey: true },
    });
    expect((await trial.lane(lane)).map(({ id }) => id)).toEqual(
      [1, 2, 3].map((number) => byData[`ordered ${number}`].id),
    );
    expect(ids((await trial.store.read({ expired: 10 })).expired)).toEqual([byData.expiring.id]);

    const taken = await trial.take({ queues: ['default'], limit: 100, admitted: [] });
    expect(taken.filter(({ abandoned }) => abandoned)).toMatchObject([{ data: '"running"', attempts: 2 }]);
    expect(await trial.list('limited', { queue: 'default' })).toMatchObject([{ data: '"ordered 1"' }]);
    expect(await trial.holder('gCbHomR2WBQwCn1AyLJutn')).toBe(byData.unique.id);
    expect(await trial.holder('vFtjp57cynACmMOjB74j9T')).toBeNull();

    await deleteEverything(trial, ['default', 'mail']);
    expect(await trial.group('$rates')).toEqual({});
    const left = (await admin.keys('*')).filter((key) => !/:(records:\$.*|expiries:2)$/.test(key));
    expect(left.sort()).toEqual(['expiries', 'holds', 'jobs', 'meta'].map((name) => `{drayq}:${name}`));
  });

  test('cancelled jobs, lost keys and ordered jobs in every place are converted', async () => {
    const { url } = await ownServer();
    const old = await oldStoreOn(url);
    const ordered = '{"isOrdered":true}';
    const failures = (...reasons: string[]) => reasons.map((reason) => ({ reason, message: 'cut \ud83d' }));
    const metas = {
      cancelled: { failures: failures('threw', 'cancelled') },
      retried: { failures: failures('cancelled', 'threw') },
      hook: { givenUp: { failures: failures('cancelled') }, failures: failures('threw') },
    };
    await old.add([
      ...Object.entries(metas).map(([id, meta]) => job(id, { meta: JSON.stringify(meta) })),
      job('started', { key: { name: 'k', untilTaken: true } }),
      job('pastItsRate', { meta: '{"isOrdered":true,"slot":"c:d"}' }),
      job('running', { lane: 'c:a', meta: ordered }),
      job('pending', { lane: 'c:b', meta: ordered }),
      job('rated', { lane: 'r:x', meta: '{"isOrdered":true,"slot":"c:c"}' }),
      job('behind', { lane: 'c:c', meta: ordered }),
    ]);
    const change = async (id: string, set: object) =>
      expect(await old.commit({ jobs: [{ job: (await old.read({ jobs: [id] })).jobs[0], set }] })).toBe(true);
    for (const id of Object.keys(metas)) await change(id, { state: 'failed', at: 5 });
    await change('running', { state: 'pending' });
    await old.exchange({ done: [], changes: [], take: OLD_TAKE });
    await change('pending', { state: 'pending' });
    await old.add([job('successor', { key: { name: 'k', untilTaken: false } })]);

    const trial = trialOn({ url });
    const before = Date.now();
    expect([await trial.store.migrate!(), await trial.store.migrate!()]).toEqual([true, false]);
    expect(ids(await trial.list('failed'))).toEqual(['hook', 'retried']);
    const cancelled = await trial.list('cancelled');
    expect(ids(cancelled)).toEqual(['cancelled']);
    expect(cancelled[0].at).toBeGreaterThanOrEqual(before + WEEK);
    expect(cancelled[0].at).toBeLessThanOrEqual(Date.now() + WEEK);
    expect(await trial.get('started')).toMatchObject({ state: 'running', attempts: 1, hasKey: false });
    expect(await trial.get('running')).toMatchObject({ state: 'delayed', attempts: 1, isLimited: true });
    expect((await trial.get('running')).at).toBeGreaterThan(before);
    expect(ids(await trial.list('limited')).sort()).toEqual(['pending', 'rated']);
    expect([ids(await trial.lane('c:a')), ids(await trial.lane('c:c'))]).toEqual([
      ['running'],
      ['rated', 'behind'],
    ]);
    expect(ids(await trial.lane('c:d'))).toEqual(['pastItsRate']);

    await trial.finish(await trial.get('started'));
    expect(await trial.add(keyed('duplicate'))).toEqual({ duplicate: 'successor' });
  });

  test('a process of 0.1 that is still connected gets errors and changes nothing', async () => {
    const { url, admin } = await ownServer();
    const old = await oldStoreOn(url);
    await old.add([job('a'), job('b'), job('c', { dueAt: 1, lane: 'c:a' })]);
    const exchange = (fields: object) => old.exchange({ done: [], changes: [], take: null, ...fields });
    const [held] = (await exchange({ take: { ...OLD_TAKE, limit: 1 } })).jobs;
    await trialOn({ url }).store.migrate!();

    const contents = async () =>
      Promise.all((await admin.keys('*')).sort().map(async (key) => [key, await admin.dumpBuffer(key)]));
    const before = await contents();
    for (const call of [
      () => old.add([job('d')]),
      () => old.add([job('e', { key: { name: 'k', untilTaken: false } })]),
      () => exchange({ take: OLD_TAKE }),
      () => exchange({ done: [held] }),
      () => exchange({ changes: [{ job: held, set: { state: 'failed', at: 1 } }] }),
      () => old.renew({ worker: 'old', lease: HOUR }),
      () => old.renew({ worker: 'old', lease: HOUR, jobs: [] }),
      () => old.commit({ jobs: [{ job: held, set: null }] }),
      () => old.commit({ add: [job('f')], records: [{ group: '$schedule', key: 'k', value: '1' }] }),
      () => old.commit({ records: [{ group: '$rates', key: 'k', value: '1' }] }),
      () => old.commit({ records: [{ group: '$control', key: 'workers', value: '{}' }] }),
      () => old.read({ jobs: ['b'] }),
      () => old.list({ queue: 'q', state: 'pending', limit: 10, maxData: 10 }),
      () => old.counts(),
      () => old.sweep(),
    ]) {
      await expect(call(), String(call)).rejects.toThrow(/WRONGTYPE/);
    }
    expect(await contents()).toEqual(before);
    await expect((await oldStoreOn(url)).queues()).rejects.toThrow(/in format 2.*Upgrade drayq/);
  });

  test('a migration that is cut off is finished by ten at once, on a full server', async () => {
    const { url, admin } = await ownServer();
    const old = await oldStoreOn(url);
    await old.add(manyJobs(10_000));
    await old.add(manyJobs(10_000, { lane: 'c:a', meta: '{"isOrdered":true}' }, 'k'));
    await admin.config('SET', 'maxmemory', '1');

    const cutOff = expect(trialOn({ url }).store.migrate!()).rejects.toThrow(/is unavailable/);
    while (!(await admin.exists('{drayq}:jobs:1')));
    await admin.call('CLIENT', 'KILL', 'TYPE', 'normal');
    await cutOff;
    expect(await admin.hlen('{drayq}:jobs:1')).toBeGreaterThan(0);

    const trial = trialOn({ url });
    const counts = await Promise.all(Array.from({ length: 10 }, () => trial.connect().counts!()));
    for (const count of counts) expect(count.get('q')).toMatchObject({ pending: 10_000, parked: 10_000 });
    expect(ids(await trial.lane('c:a', Infinity))).toEqual(ids(manyJobs(10_000, {}, 'k')));
    expect(await trial.take({ limit: 20_000 })).toHaveLength(10_000);
  });

  test('jobs that 0.1 stored after the server was flushed under it are found', async () => {
    const { url, admin } = await ownServer();
    const old = await oldStoreOn(url);
    await old.queues();
    await admin.flushall();
    await old.add([job('a')]);
    expect(ids(await trialOn({ url }).take())).toEqual(['a']);
  });
});
