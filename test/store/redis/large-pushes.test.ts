import { StoreFullError } from 'drayq';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ids, job, keyed, manyJobs } from '../../../src/store/conformance/trial.js';
import { Connection } from '../../../src/store/redis/connection.js';
import { trialOn } from '../../support/trials.ts';
import { hasRedis, ownServer } from './support.ts';

// Enough for three scripts.
const COUNT = 20_000;
const JOBS = manyJobs(COUNT).map(({ id }) => keyed(id, {}, id));

describe.runIf(hasRedis)('a push that is too large for one script', () => {
  test('is added in pieces, with its duplicates, before the push that follows it', async () => {
    const { url, admin } = await ownServer();
    const trial = trialOn({ url });
    const lastId = JOBS.at(-1)!.id;
    // Another client looks after each script. Looking in a loop could miss the pieces.
    const seen = new Set<number>();
    const { run } = Connection.prototype;
    const spy = vi.spyOn(Connection.prototype, 'run').mockImplementation(async function (script, args) {
      const reply = await run.call(this, script, args);
      seen.add(await admin.hlen('{drayq}:jobs:2'));
      return reply;
    });
    onTestFinished(() => spy.mockRestore());
    const adding = Promise.all([
      trial.store.add([...JOBS, keyed('twin', {}, JOBS[0].id)]),
      trial.add(keyed('later', {}, lastId)),
    ]);
    await expect.poll(() => seen.has(COUNT)).toBe(true);
    expect(seen.size).toBeGreaterThan(2);
    expect(await adding).toEqual([new Map([['twin', JOBS[0].id]]), { later: lastId }]);
    expect(ids(await trial.take({ limit: 2 * COUNT }))).toEqual(ids(JOBS));
    expect(await admin.exists('{drayq}:pushes')).toBe(0);
  });

  test.each([
    ['staged', 0],
    ['accepted', COUNT],
  ])('and is cut off once it is %s leaves %i jobs after a sweep', async (stage, count) => {
    const { url, admin } = await ownServer();
    const trial = trialOn({ url });
    // The server refuses the step that would come next, and the pusher gives up there as if it had died.
    await trial.now();
    await admin.acl('SETUSER', 'default', stage === 'staged' ? '-rename' : '-lpop');
    await expect(trial.store.add(JOBS)).rejects.toThrow();
    await admin.acl('SETUSER', 'default', '+@all');
    await trial.sweep();
    const [token] = await admin.zrange('{drayq}:pushes', 0, '-1');
    expect(await admin.llen(`{drayq}:${stage}:${token}`)).toBe(3);

    await admin.zadd('{drayq}:pushes', 0, token);
    await trial.sweep();
    expect(await admin.hlen('{drayq}:jobs:2')).toBe(count);
    expect(await admin.exists('{drayq}:pushes', `{drayq}:${stage}:${token}`)).toBe(0);
  });

  test('is refused whole by a server that it fills', async () => {
    const { url, admin } = await ownServer();
    const trial = trialOn({ url });
    await trial.add(job('a'));
    const used = Number(/used_memory:(\d+)/.exec(await admin.info('memory'))![1]);
    await admin.config('SET', 'maxmemory', used + 5e6);
    const data = 'x'.repeat(300);
    await expect(trial.store.add(JOBS.map((job) => ({ ...job, data })))).rejects.toThrow(StoreFullError);
    expect(await admin.keys('{drayq}:staged:*')).toEqual([]);
    expect(ids(await trial.take())).toEqual(['a']);
  });
});
