// What the application or the administrator has set up around drayq's connections.
import { defineJob, PermanentError } from 'drayq';
import { mysqlStore } from 'drayq/mysql';
import { postgresStore } from 'drayq/postgres';
import mysql from 'mysql2';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { behindPgBouncer, pgbouncer } from '../support/pgbouncer.ts';
import { queueWith, range } from '../support/queues.ts';
import { freshStore } from '../support/stores.ts';
import { connectTo } from '../support/trials.ts';
import { AWKWARD, changed, expectDelivery, noting, randomName, serverKinds } from './sql-support.ts';

describe.runIf(serverKinds.includes('mysql'))("the application's mysql2 pool", () => {
  test.each<[string, mysql.PoolOptions, string?]>([
    ['a typeCast that reads text', { typeCast: (field) => field.string() }],
    ['a typeCast that drops values', { typeCast: (field) => (field.buffer(), null) }],
    ['no typeCast', { typeCast: false }],
    ['a queryFormat', { queryFormat: (text) => text.replace(/:\w+/g, 'NULL') }],
    ['named placeholders', { namedPlaceholders: true }],
    ['nested rows', { nestTables: true }],
    ['numbers as text', { supportBigNumbers: true, bigNumberStrings: true, decimalNumbers: true }],
    ['latin1', { charset: 'latin1' }],
    ['Shift JIS results', {}, 'SET character_set_results = sjis'],
    ['a time zone', { timezone: '-08:00', dateStrings: true }, `SET time_zone = '+05:00'`],
    ['changed rows only', { flags: ['-FOUND_ROWS'] }],
    ['serializable sessions', {}, 'SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE'],
  ])('with %s changes nothing that is stored or read', async (_, options, setUp) => {
    const address = await freshStore('mysql');
    const pool = mysql.createPool({ uri: address.store as string, ...options });
    if (setUp) pool.on('connection', (connection) => connection.query(setUp));
    onTestFinished(() => pool.promise().end());
    const onPool = () => ({ store: mysqlStore({ pool }), prefix: address.prefix });
    await expectDelivery(onPool(), address);
    await expectDelivery(onPool(), address, { length: 1, text: ':length' });
    await expectDelivery(address, onPool());

    const connection = await pool.promise().getConnection();
    await connection.beginTransaction();
    const queue = queueWith(address);
    const id = await queue.within(connection).push(noting().note, AWKWARD);
    await connection.commit();
    expect(connection.config.queryFormat).toBe(options.queryFormat);
    connection.release();
    expect(await queue.find(id)).toMatchObject({ data: AWKWARD });
  });
});

describe.runIf(serverKinds.includes('postgres'))('postgres', () => {
  test.each<[string, object, string?]>([
    ['parsers', { types: { getTypeParser: () => () => 'parsed' } }],
    ['binary results', { binary: true }],
    ['LATIN1', {}, `SET client_encoding = 'LATIN1'`],
    [
      'other formats',
      {},
      `SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'German'; SET extra_float_digits = -10`,
    ],
    ['old string escapes', {}, 'SET standard_conforming_strings = off'],
  ])("the application's pool with %s changes nothing that is stored or read", async (_, options, setUp) => {
    const address = await freshStore('postgres');
    const onConnect = (client) => client.query(setUp ?? '');
    const pool = new pg.Pool({ connectionString: address.store as string, max: 1, onConnect, ...options });
    onTestFinished(() => pool.end());
    const session = async () => (await pool.query('SHOW ALL')).rows;
    // Loading it adds settings to the list.
    await pool.query(`LOAD 'plpgsql'`);
    const before = await session();
    const onPool = () => ({ store: postgresStore({ pool }), prefix: address.prefix });
    await expectDelivery(onPool(), address);
    await expectDelivery(address, onPool());
    expect(await session()).toEqual(before);
  });

  test.each(['a URL', 'a pool', ...(pgbouncer ? ['PgBouncer'] : [])])(
    'where the default is serializable, writes through %s are read committed',
    async (way) => {
      const [shared, name] = [await freshStore('postgres'), randomName()];
      const admin = await connectTo(shared);
      await admin(`CREATE ROLE ${name} LOGIN SUPERUSER PASSWORD 's3cret'`);
      await admin(`ALTER ROLE ${name} SET default_transaction_isolation = serializable`);
      await admin(`CREATE TABLE ${name} (level text);
        CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS
          $$ BEGIN INSERT INTO ${name} VALUES (current_setting('transaction_isolation')); RETURN NULL; END $$;
        CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON ${shared.prefix}_jobs EXECUTE FUNCTION ${name}()`);
      const direct = changed(shared.store, { username: name, password: 's3cret' });
      const url = way === 'PgBouncer' ? (await behindPgBouncer(direct)).url : direct;
      const pool = new pg.Pool({ connectionString: url });
      onTestFinished(() => pool.end());
      const config = () => ({ ...shared, store: way === 'a pool' ? postgresStore({ pool }) : url });
      await expectDelivery(config(), config());
      expect(await admin(`SELECT DISTINCT level FROM ${name}`)).toEqual([{ level: 'read committed' }]);
      expect((await pool.query('SHOW transaction_isolation')).rows).toEqual([
        { transaction_isolation: 'serializable' },
      ]);
    },
  );

  test('in a LATIN1 database, a job ends although its result or error has a character that it lacks', async () => {
    const [shared, name] = [await freshStore('postgres'), randomName()];
    await (
      await connectTo(shared)
    )(`CREATE DATABASE ${name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`);
    const store = postgresStore({ url: changed(shared.store, { pathname: `/${name}` }) });
    const returns = defineJob({ name: 'returns', handle: () => '5 €' });
    const throws = defineJob({ name: 'throws', handle: () => Promise.reject(new PermanentError('5 €')) });
    const parent = defineJob({ name: 'parent', handle: (_, { step }) => step.call('child', returns) });
    const queue = queueWith({ store, keep: '1h', jobs: [returns, throws, parent] });
    await queue.backend.store.migrate();
    const ids = await Promise.all([returns, throws, parent].map((job) => queue.push(job)));
    await queue.work({ stopWhenEmpty: true });
    for (const id of ids) await expect(queue.result(id)).rejects.toThrow('Use a UTF8 database.');
    const states = await Promise.all(ids.map(async (id) => (await queue.find(id))!.state));
    expect(states).toEqual(['completed', 'failed', 'failed']);
  });

  test.runIf(pgbouncer)(
    "a worker behind PgBouncer in transaction mode does not fill the pooler's log",
    async () => {
      const address = await freshStore('postgres');
      const { url, log } = await behindPgBouncer(address.store as string);
      const { ran, note } = noting();
      void queueWith({ ...address, store: url, jobs: [note], sleep: '50ms' }).work();
      const pusher = queueWith(address);
      for (const n of range(20)) {
        await pusher.push(note, n);
        await expect.poll(() => ran).toContain(n);
      }
      // The one that finds out that notifications are not passed on.
      expect(log().match(/WARNING/g)?.length ?? 0).toBeLessThanOrEqual(1);
    },
  );

  test.runIf(pgbouncer)('a worker behind PgBouncer in session mode is woken', async () => {
    const address = await freshStore('postgres');
    const { url } = await behindPgBouncer(address.store as string, 'session');
    const { ran, note } = noting();
    void queueWith({ ...address, store: url, jobs: [note], sleep: '1h' }).work();
    const query = await connectTo(address);
    const listeners = `SELECT 1 FROM pg_stat_activity WHERE query = 'LISTEN ${address.prefix}_jobs' AND state = 'idle'`;
    await expect.poll(() => query(listeners)).toHaveLength(1);
    const pusher = queueWith(address);
    for (const n of range(3)) {
      await pusher.push(note, n);
      await expect.poll(() => ran).toContain(n);
    }
  });
});
