import { describe, expect, test } from 'vitest';
import { HOUR, ids, job, manyJobs } from '../../../src/store/conformance/trial.js';
import type { NewJob } from '../../../src/store/jobs.js';
import { sqlAccessOf } from '../../../src/store/sql/access.js';
import { runAsync, type Program } from '../../../src/store/sql/statement.js';
import { freshStore, leftovers, type StoreAddress } from '../../support/stores.ts';
import { connectTo, trialOn } from '../../support/trials.ts';
import { serverKinds, sqlKinds, unmigrated, work } from './support.ts';

async function begin(address: StoreAddress) {
  const access = sqlAccessOf(trialOn(address).store)!;
  const query = await connectTo(address);
  await query('BEGIN');
  const run = <Result>(program: Program<Result>) =>
    runAsync(program, ({ text, params }) => query(text, params));
  return { access, query, run, add: (...jobs: NewJob[]) => run(access.add(jobs)) };
}

const keyed = (id: string, name: string, untilTaken = false) => job(id, { key: { name, untilTaken } });

describe.each(sqlKinds)('%s', (kind) => {
  test("jobs added in an application's transaction go with it", async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    const { access, query, run, add } = await begin(address);
    expect(await add(job('a'), keyed('b', 'k'), keyed('c', 'k'))).toEqual(new Map([['c', 'b']]));
    expect(await run(access.readIdentity())).toBe(await access.identity());
    await query('ROLLBACK');
    await query('BEGIN');
    await add(job('d'), keyed('e', 'k'));
    await query('COMMIT');
    expect(ids(await trial.take())).toEqual(['d', 'e']);
  });

  test('looking for tables that are not there leaves the transaction usable', async () => {
    const { access, query, run } = await begin(unmigrated(kind));
    expect(await run(access.readIdentity())).toBeNull();
    expect(await query('SELECT 1 AS one')).toEqual([{ one: 1 }]);
  });
});

describe.each(serverKinds)('%s', (kind) => {
  test('a duplicate keeps a holder that is waiting to start from being taken until the commit', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    await trial.add(keyed('a', 'k', true), job('b'));
    const { query, add } = await begin(address);
    expect(await add(keyed('c', 'k', true))).toEqual(new Map([['c', 'a']]));
    expect(ids(await trial.take())).toEqual(['b']);
    await query('COMMIT');
    expect(ids(await trial.take())).toEqual(['a']);
  });

  test('open transactions hold up neither unrelated pushes nor workers', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    await trial.add(job('a', { queue: 'other', key: { name: 'held', untilTaken: false } }));
    const [first, second] = [await begin(address), await begin(address)];
    await first.add(job('b'), keyed('c', 'k'), keyed('d', 'held'));
    await second.add(job('e'), keyed('f', 'j'), keyed('g', 'l'));
    await trial.finish(await trial.start(job('h')));
    await second.query('COMMIT');
    await first.query('COMMIT');
    expect(await trial.take()).toHaveLength(5);
  });

  // InnoDB locks the gaps around a deleted index entry when the same key is inserted again.
  test.skipIf(kind === 'mysql')('nor does one that uses a key again', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    await trial.finish(await trial.start(keyed('a', 'used')));
    const { query, add } = await begin(address);
    await add(keyed('b', 'used'));
    await trial.finish(await trial.start(job('c')));
    await query('COMMIT');
    expect(ids(await trial.take())).toEqual(['b']);
  });

  test('a row that a stalled transaction has locked does not keep other leases from being renewed', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    await trial.add(job('a'), job('b'));
    await trial.take({ lease: 1 });
    const { query } = await begin(address);
    await query(`DELETE FROM ${address.prefix}_jobs WHERE id = 'a'`);
    expect(ids(await trial.store.renew({ worker: 'w', lease: HOUR })).sort()).toEqual(['a', 'b']);
    expect(await trial.take({ worker: 'other' })).toEqual([]);
  });

  test('a write that loses a deadlock is repeated', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    await trial.store.add([job('a'), job('b'), ...manyJobs(100, { queue: 'other' })]);
    const jobs = (await trial.take()).map((job) => ({ job, set: null }));
    const [{ query }, observer] = [await begin(address), await connectTo(address)];
    const table = `${address.prefix}_jobs`;
    // PostgreSQL ends the first to check for a deadlock, and MySQL the one that has written less.
    if (kind === 'postgres') await query(`SET LOCAL deadlock_timeout = '1min'`);
    await query(`UPDATE ${table} SET attempts = 5 WHERE id >= 'b'`);
    const committed = trial.store.commit({ jobs });
    await expect
      .poll(() => observer(`SELECT id FROM ${table} WHERE id = 'a' FOR UPDATE SKIP LOCKED`))
      .toEqual([]);
    await query(`UPDATE ${table} SET attempts = 5 WHERE id = 'a'`);
    await query('COMMIT');
    expect(await committed).toBe(true);
    expect(await trial.find('a')).toBeNull();
  });

  test('ten workers and ten pushers run each of 10,000 jobs once', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    const ran: string[] = [];
    const pushed: string[] = [];
    const pushers = Array.from({ length: 10 }, async (_, pusher) => {
      const store = trial.connect();
      for (let batch = 0; batch < 20; batch++) {
        const jobs = manyJobs(50, {}, `${batch}-${pusher}-`);
        jobs[0].key = { name: jobs[0].id, untilTaken: batch % 2 === 0 };
        await store.add(jobs);
        pushed.push(...ids(jobs));
      }
    });
    const workers = pushers.map((_, index) =>
      work(trial.connect(), `w${index}`, ran, () => ran.length >= 10_000),
    );
    await Promise.all([...pushers, ...workers]);
    expect(ran.sort()).toEqual(pushed.sort());
    expect(await leftovers(address)).toEqual([]);
  });
});
