import { describe, expect, test } from 'vitest';
import { completions, HOUR, ids, job, manyJobs, takeOf } from '../../../src/store/conformance/trial.js';
import type { NewJob } from '../../../src/store/jobs.js';
import { runAsync, type Program } from '../../../src/store/sql/statement.js';
import { freshStore, leftovers, type StoreAddress } from '../../support/stores.ts';
import { connectTo, trialOn } from '../../support/trials.ts';
import { serverKinds, sqlKinds, unmigrated, work } from './support.ts';

async function begin(address: StoreAddress) {
  const access = trialOn(address).store.sql!;
  const query = await connectTo(address);
  await query('BEGIN');
  const run = <Result>(program: Program<Result>) =>
    runAsync(program, ({ text, params }) => query(text, params));
  return {
    access,
    query,
    run,
    add: (...jobs: NewJob[]) => run(access.exchange({ add: jobs })).then(({ duplicates }) => duplicates),
  };
}

const keyed = (id: string, name: string, untilTaken = false) =>
  job(id, { key: { name, hold: untilTaken ? 'untilTaken' : 'firm' } });

describe.each(sqlKinds)('%s', (kind) => {
  test("jobs added in an application's transaction go with it", async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    const { access, query, run, add } = await begin(address);
    expect(await add(job('a'), keyed('b', 'k'), keyed('c', 'k'))).toEqual(new Map([['c', 'b']]));
    expect((await run(access.findTables()))!.identity).toBe(await access.identity());
    await query('ROLLBACK');
    await query('BEGIN');
    await add(job('d'), keyed('e', 'k'));
    await query('COMMIT');
    expect(ids(await trial.take())).toEqual(['d', 'e']);
  });

  test('looking for tables that are not there leaves the transaction usable', async () => {
    const { access, query, run } = await begin(unmigrated(kind));
    expect(await run(access.findTables())).toBeNull();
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
    await trial.add(job('a', { queue: 'other', key: { name: 'held', hold: 'firm' } }));
    const [first, second] = [await begin(address), await begin(address)];
    await first.add(job('b'), keyed('c', 'k'), keyed('d', 'held'));
    await second.add(job('e'), keyed('f', 'j'), keyed('g', 'l'));
    await trial.finish(await trial.start(job('h')));
    await second.query('COMMIT');
    await first.query('COMMIT');
    expect(await trial.take()).toHaveLength(5);
  });

  test('nor do those that push jobs which expire, duplicates among them', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    const expiring = (id: string, key = null) => job(id, { expiresIn: HOUR, key });
    const key = { name: 'held', hold: 'firm' };
    await trial.add({ ...expiring('a', key), queue: 'other' });
    const { query, add } = await begin(address);
    await add(expiring('b'), expiring('c'), expiring('d', key));
    await trial.add(expiring('e'), expiring('f'));
    await trial.finish(...(await trial.take()));
    await query('COMMIT');
    expect(ids(await trial.take())).toEqual(['b', 'c']);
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

  test('a write to a job that a transaction has locked is refused, and holds up neither the others nor the take', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    await trial.add(job('a'), job('b'), job('c'), job('d'));
    const [a, b, c, d] = await trial.take();
    await trial.add(job('e'), job('f', { isLimited: true }), job('g', { isLimited: true }));
    const { query } = await begin(address);
    for (const id of ['a', 'c', 'f'])
      await query(`SELECT 1 FROM ${address.prefix}_jobs WHERE id = '${id}' FOR UPDATE`);

    const failing = (job) => ({ jobs: [{ job, set: { state: 'failed', at: 1 } }] });
    const writes = [...completions([a, b]), failing(c), failing(d)];
    const take = takeOf({ admitted: await trial.list('limited') });
    const { refused, jobs } = await trial.store.exchange({ writes, take });
    expect([refused, ids(jobs)]).toEqual([
      [0, 2],
      ['g', 'e'],
    ]);
    await query('COMMIT');
    expect((await trial.store.exchange({ writes })).refused).toEqual([1, 3]);
  });

  test('a job that a long transaction commits late is found ahead of those that were read before', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    const limited = { isLimited: true, lane: 'l' };
    const { query, add } = await begin(address);
    await add(job('a', limited), job('delayed', { delay: HOUR, queue: 'p' }));
    await trial.connect().add([job('b', limited), job('later', { delay: 2 * HOUR, queue: 'p' })]);
    const look = async () => {
      const { fronts, lanes } = await trial.readInPlan({
        fronts: [{ name: 'q', limit: 9 }],
        lanes: [{ name: 'l', limit: 9 }],
      });
      const { nextAt, now } = await trial.offer({ queues: ['p'] });
      return [ids(fronts[0].limited), ids(lanes[0]), Math.round((nextAt! - now) / HOUR)];
    };
    for (let times = 0; times < 2; times++) expect(await look()).toEqual([['b'], ['b'], 2]);
    await query('COMMIT');
    expect(await look()).toEqual([['a', 'b'], ['a', 'b'], 1]);
  });

  test('a write that loses a deadlock is repeated', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    const record = (key: string, value: string) => ({ group: '$g', key, value });
    await trial.write({ records: [record('a', '0'), record('b', '0')] });
    await trial.store.add(manyJobs(100));
    const [{ query }, observer] = [await begin(address), await connectTo(address)];
    const table = `${address.prefix}_records`;
    // PostgreSQL ends the first to check for a deadlock, and MySQL the one that has written less.
    if (kind === 'postgres') await query(`SET LOCAL deadlock_timeout = '1min'`);
    await query(`UPDATE ${address.prefix}_jobs SET attempts = 5`);
    await query(`UPDATE ${table} SET content = '1' WHERE name = '$g b'`);
    const written = trial.write({ records: [record('a', '2'), record('b', '2')] });
    await expect
      .poll(() => observer(`SELECT name FROM ${table} WHERE name = '$g a' FOR UPDATE SKIP LOCKED`))
      .toEqual([]);
    await query(`UPDATE ${table} SET content = '1' WHERE name = '$g a'`);
    await query('COMMIT');
    expect(await written).toBe(true);
    expect(await trial.group('$g')).toEqual({ a: '2', b: '2' });
  });

  test('a plan whose process blocks loses its lock, and starts again', async () => {
    const address = await freshStore(kind);
    const trial = trialOn(address);
    const counter = { group: '$g', key: 'count' };
    let starts = 0;
    await trial.store.locked!(['lock'], function* () {
      starts++;
      const { records } = yield { records: [counter] };
      if (starts === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3500);
      return { writes: [{ records: [{ ...counter, value: `${records[0]} ${starts}` }] }] };
    });
    expect(await trial.group('$g')).toEqual({ count: 'null 2' });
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
        jobs[0].key = { name: jobs[0].id, hold: batch % 2 === 0 ? 'untilTaken' : 'firm' };
        await store.add(jobs);
        pushed.push(...ids(jobs));
      }
    });
    const workers = pushers.map((_, index) =>
      work(trial.connect(), `w${index}`, ran, () => ran.length >= 10_000),
    );
    await Promise.all([...pushers, ...workers]);
    expect(ran.sort()).toEqual(pushed.sort());
    await trial.sweep();
    expect(await leftovers(address)).toEqual([]);
  });
});
