import { randomBytes } from 'node:crypto';
import { defineJob, unchecked } from 'drayq';
import { postgresStore } from 'drayq/postgres';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { completions, HOUR, ids, job, manyJobs } from '../../../src/store/conformance/trial.js';
import { ASIDE_FOR, SIDE_TICKETS } from '../../../src/store/postgres/rota.js';
import { behindPgBouncer, pgbouncer } from '../../support/pgbouncer.ts';
import { latch, openQueue, queueWith, range } from '../../support/queues.ts';
import { startServer } from '../../support/servers.ts';
import { freshStore, type StoreAddress } from '../../support/stores.ts';
import { connectTo, trialOn, watching } from '../../support/trials.ts';
import { expectToWork, sqlKinds, unmigrated, work } from './support.ts';

function noting() {
  const ran: number[] = [];
  return {
    ran,
    note: defineJob({ name: 'note', data: unchecked<number>(), handle: (n) => void ran.push(n) }),
  };
}

async function clientOf(url: string) {
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

async function notificationsOf({ store, prefix }: StoreAddress, sideTickets = SIDE_TICKETS) {
  const listener = await clientOf(store as string);
  const heard: pg.Notification[] = [];
  await listener
    .on('notification', (notification) => heard.push(notification))
    .query(`LISTEN ${prefix}_jobs`);
  for (const ticket of sideTickets) await listener.query(`LISTEN ${prefix}_jobs_${ticket}`);
  // The server sends what it has for a connection before it answers.
  return () => listener.query('SELECT 1').then(() => heard);
}

describe.runIf(sqlKinds.includes('postgres'))('postgres', () => {
  test("it works on the application's pool, whatever its parsers and defaults, and leaves it open", async () => {
    const { store: connectionString, prefix } = unmigrated('postgres');
    const pool = new pg.Pool({
      connectionString,
      max: 1,
      options: '-c default_transaction_isolation=serializable',
      types: { getTypeParser: () => () => 'parsed' },
    });
    onTestFinished(() => pool.end());
    const trial = trialOn(() => postgresStore({ pool, prefix }));
    await trial.store.migrate!();
    await watching(trial.store);
    await expectToWork(trial);
    await trial.store.close();
    expect((await pool.query('SELECT 1 AS one')).rows).toEqual([{ one: 'parsed' }]);
    expect(() => postgresStore({ pool: new pg.Client() })).toThrow(/a Pool of pg/);
  });

  test('a schema is made, and keeps its jobs apart', async () => {
    const address = await freshStore('postgres');
    const options = { url: address.store as string, prefix: address.prefix };
    const trial = trialOn(() => postgresStore({ ...options, schema: `Jobs-${address.prefix}` }));
    await trialOn(address).add(job('elsewhere'));
    await trial.store.migrate!();
    await expectToWork(trial);
    expect(() => postgresStore({ ...options, schema: 'a"b' })).toThrow(/schema is/);
  });

  test.runIf(pgbouncer)('everything works behind PgBouncer in transaction mode', async () => {
    const { url } = await behindPgBouncer(unmigrated('postgres').store);
    const trial = trialOn(await freshStore('postgres', url));
    await watching(trial.connect());
    await expectToWork(trial);
    const jobs = manyJobs(200);
    const ran: string[] = [];
    const workers = ['a', 'b', 'c'].map((name) => work(trial.connect(), name, ran, () => ran.length >= 200));
    await Promise.all([...jobs.map((job) => trial.add(job)), ...workers]);
    expect(ran.sort()).toEqual(ids(jobs));
  });

  test.runIf(pgbouncer)(
    'behind PgBouncer a worker runs what transactions commit, and nothing else',
    async () => {
      const { url } = await behindPgBouncer(unmigrated('postgres').store);
      const { note, ran } = noting();
      const { queue, work, logs } = await openQueue('postgres', { store: url, jobs: [note], sleep: '50ms' });
      work(5);
      const client = await clientOf(url);
      for (const n of range(10)) {
        await client.query('BEGIN');
        await queue.within(client).push(note, n);
        await client.query(n % 2 === 0 ? 'COMMIT' : 'ROLLBACK');
      }
      await expect.poll(() => queue.counts()).toEqual({});
      expect([ran.sort(), logs]).toEqual([[0, 2, 4, 6, 8], []]);
    },
  );

  test('wake-ups return after the listening connection is killed, with a handful of log lines at most', async () => {
    const { note, ran } = noting();
    const { address, another, work, logs } = await openQueue('postgres', { jobs: [note], sleep: '1h' });
    const trial = trialOn(address);
    const watcher = await watching(trial.connect());
    work();
    const query = await connectTo(address);
    const listeners = `FROM pg_stat_activity WHERE query = 'LISTEN ${address.prefix}_jobs' AND state = 'idle'`;
    await expect.poll(() => query(`SELECT 1 ${listeners}`)).toHaveLength(2);
    expect(await query(`SELECT pg_terminate_backend(pid) ${listeners}`)).toHaveLength(2);
    await expect.poll(() => watcher.wakes).toBe(2);
    await trial.add(job('a'));
    await expect.poll(() => watcher.wakes).toBe(3);

    const pusher = another();
    for (const n of range(5)) {
      await pusher.push(note, n);
      await expect.poll(() => ran).toContain(n);
    }
    expect(logs.length).toBeLessThanOrEqual(3);
  });

  test('a run of single pushes is mostly kept off the channel that every worker hears', async () => {
    const address = await freshStore('postgres');
    const notifications = await notificationsOf(address, []);
    const trial = trialOn(address);
    const watcher = await watching(trial.connect());
    const startedAt = performance.now();
    for (const each of manyJobs(40)) {
      const { wakes } = watcher;
      await trial.add(each);
      await expect.poll(() => watcher.wakes, { interval: 1 }).toBeGreaterThan(wakes);
    }
    expect((await notifications()).length).toBeLessThan(2 + (performance.now() - startedAt) / ASIDE_FOR);
  });

  test('many pushes at once make few and small notifications', async () => {
    const address = await freshStore('postgres');
    const notifications = await notificationsOf(address);
    const { store } = trialOn(address);
    const startedAt = performance.now();
    await Promise.all(manyJobs(300).map((job) => store.add([job])));
    await store.close();
    const payloads = (await notifications()).map(({ payload }) => payload.split('\n').slice(2).join());
    expect(new Set(payloads)).toEqual(new Set(['q']));
    expect(payloads.length).toBeLessThan(2 + (performance.now() - startedAt) / 4);
  });

  test('transactions that push at once neither wait for each other nor notify, and share a few notifications', async () => {
    const address = await freshStore('postgres');
    const url = address.store as string;
    const notifications = await notificationsOf(address);
    // Held until all have committed, so that their number does not depend on how long that takes.
    const { open, opened } = latch();
    class SlowToNotify extends pg.Client {
      query(query, ...rest) {
        const send = () => super.query(query, ...rest);
        return /pg_notify/.test(query.text ?? query) ? opened.then(send) : send();
      }
    }
    const pool = new pg.Pool({ connectionString: url, Client: SlowToNotify });
    onTestFinished(() => pool.end());
    const queue = queueWith({ store: postgresStore({ pool }), prefix: address.prefix });
    onTestFinished(open);
    const { note } = noting();
    const clients = await Promise.all(range(20).map(() => clientOf(url)));

    for (const round of range(5)) {
      // None commits before all have pushed, which a lock that one of them kept would prevent.
      await Promise.all(
        clients.map(async (client) => {
          await client.query('BEGIN');
          await queue.within(client).push(note, round);
        }),
      );
      await Promise.all(clients.flatMap((client) => [client.query('COMMIT'), queue.push(note, round)]));
    }
    expect((await queue.counts()).default.pending).toBe(200);
    // PostgreSQL commits transactions that notify one at a time.
    expect(await notifications()).toEqual([]);

    open();
    await queue.close();
    const payloads = (await notifications()).map(({ payload }) => payload.split('\n').slice(2).join());
    expect(new Set(payloads)).toEqual(new Set(['default']));
    // The one held, one for all since, and the reminders that follow a push in a transaction.
    expect(payloads.length).toBeLessThanOrEqual(10);
  });

  test('a call waits for a full pool where the server allows no spare connection', async () => {
    const address = await freshStore('postgres');
    const [role, query] = [`${address.prefix}_app`, await connectTo(address)];
    await query(`CREATE ROLE ${role} LOGIN PASSWORD 'secret' CONNECTION LIMIT 1`);
    await query(`GRANT ALL ON ${address.prefix}_jobs, ${address.prefix}_meta TO ${role}`);
    const url = Object.assign(new URL(address.store), { username: role, password: 'secret' });
    const pool = new pg.Pool({ connectionString: url.href, max: 1 });
    onTestFinished(() => pool.end());
    const held = await pool.connect();
    const adding = trialOn(() => postgresStore({ pool, prefix: address.prefix })).add(job('a'));
    await expect.poll(() => pool.waitingCount).toBe(1);
    held.release();
    expect(await adding).toEqual({});
  });

  test("a take does not write its jobs' data to the WAL again", async () => {
    // The WAL is the whole server's.
    const server = await startServer('postgres');
    onTestFinished(() => server.stop());
    const address = await freshStore('postgres', server.url);
    const [trial, query] = [trialOn(address), await connectTo(address)];
    await trial.add(...manyJobs(1000).map((each) => ({ ...each, data: randomBytes(750).toString('hex') })));
    const written = async () => Number((await query(`SELECT pg_current_wal_insert_lsn() - '0/0' AS n`))[0].n);
    const before = await written();
    expect((await trial.offer({ limit: 1000 })).jobs).toHaveLength(1000);
    expect((await written()) - before).toBeLessThan(1000 * 750);
  });

  test('takes do not walk the 200,000 deleted jobs that an old snapshot keeps, and recover after it', async () => {
    // Any other test's open transaction would keep the rows too.
    const server = await startServer('postgres');
    onTestFinished(() => server.stop());
    const address = await freshStore('postgres', server.url);
    const [snapshot, query] = [await connectTo(address), await connectTo(address)];
    await snapshot('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
    const { store } = trialOn(address);
    await store.add(manyJobs(200_000));
    const take = { worker: 'w', queues: ['q'], limit: 400, lease: HOUR };
    for (let round = 0, done = []; round <= 500; round++) {
      done = (await store.exchange({ writes: completions(done), take })).jobs;
      expect(done).toHaveLength(round < 500 ? 400 : 0);
    }
    // A connection reports its statistics as it ends.
    await store.close();
    const statistics = `FROM pg_stat_user_indexes WHERE indexrelname = '${address.prefix}_jobs_order'`;
    await expect.poll(() => query(`SELECT 1 ${statistics} AND idx_tup_fetch >= 200000`)).toHaveLength(1);
    const entriesRead = async () =>
      Number((await query(`SELECT idx_tup_read ${statistics}`))[0].idx_tup_read);
    // From the head each time, it would be 50,000,000.
    expect(await entriesRead()).toBeLessThan(15_000_000);

    await snapshot('COMMIT');
    const size = `SELECT pg_relation_size('${address.prefix}_jobs') AS bytes`;
    await expect
      .poll(async () => (await query(`VACUUM ${address.prefix}_jobs`), Number((await query(size))[0].bytes)))
      .toBe(0);
  });
});
