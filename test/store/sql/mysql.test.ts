import { inspect } from 'node:util';
import { StoreUnavailableError } from 'drayq';
import { mysqlStore } from 'drayq/mysql';
import mysql from 'mysql2';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ids, job, manyJobs } from '../../../src/store/conformance/trial.js';
import { startServer } from '../../support/servers.ts';
import { freshStore, leftovers } from '../../support/stores.ts';
import { connectTo, trialOn } from '../../support/trials.ts';
import { expectToWork, sqlKinds, unmigrated } from './support.ts';

test.each([
  ['mysql://app@db/shop?ssl-mode=maybe', /ssl-mode is "maybe". Use one of/],
  ['mysql://app@db/shop?ssl-ca=absent.pem', /file that ssl-ca names/],
  ['mysql://app@db', /names no database/],
])('%s is refused', (url, message) => {
  expect(() => mysqlStore({ url })).toThrow(message);
});

describe.runIf(sqlKinds.includes('mysql'))('mysql', () => {
  test.each(['callbacks', 'promises'])(
    "it works on the application's pool with %s, whatever its session, and leaves that as it was",
    async (style) => {
      const { store: uri, prefix } = unmigrated('mysql');
      const pool = mysql.createPool({ uri, connectionLimit: 1, charset: 'latin1', namedPlaceholders: true });
      onTestFinished(() => pool.promise().end());
      await pool
        .promise()
        .query(`SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES', autocommit = 0, time_zone = '+05:00'`);
      const session = async () => (await pool.promise().query(`SHOW VARIABLES LIKE '%isolation'`))[0];
      const before = await session();
      const trial = trialOn(() => mysqlStore({ pool: style === 'promises' ? pool.promise() : pool, prefix }));
      await trial.store.migrate!();
      await expectToWork(trial);
      expect(Math.abs((await trial.now()) - Date.now())).toBeLessThan(60_000);
      await trial.add(job('committed'));
      expect(await trialOn({ store: uri, prefix }).take()).toHaveLength(1);
      await trial.store.close();
      expect(await session()).toEqual(before);
    },
  );

  test("the server's defaults for commits and safe updates make no difference", async () => {
    const server = await startServer('mysql');
    onTestFinished(server.stop);
    const address = await freshStore('mysql', server.url);
    const query = await connectTo(address);
    await query(`SET GLOBAL completion_type = 'CHAIN', GLOBAL sql_safe_updates = 1`);
    const trial = trialOn(address);
    await expectToWork(trial);
    await trial.add(...manyJobs(50));
    await trial.finish(...(await trial.gather(50)));
    await trial.store.close();
    expect(await leftovers(address)).toEqual([]);
  });

  test.each([
    ['MariaDB', 1969, '70100'],
    ['MySQL', 3024, 'HY000'],
  ])('a statement that %s has timed out counts as an outage', async (_, errno, state) => {
    const address = await freshStore('mysql');
    const query = await connectTo(address);
    await query(`CREATE TRIGGER ${address.prefix} BEFORE INSERT ON ${address.prefix}_jobs FOR EACH ROW
      SIGNAL SQLSTATE '${state}' SET MYSQL_ERRNO = ${errno}`);
    await expect(trialOn(address).add(job('a'))).rejects.toThrow(StoreUnavailableError);
  });

  test('a sweep removes the expiry of a job that was deleted by hand, and no other', async () => {
    const address = await freshStore('mysql');
    const trial = trialOn(address);
    await trial.add(job('gone', { dueAt: 1, expiresIn: 1 }), job('stays', { dueAt: 1, expiresIn: 2 }));
    const query = await connectTo(address);
    await query(`DELETE FROM ${address.prefix}_jobs WHERE id = 'gone'`);
    const expired = async () => ids((await trial.store.read({ expired: 1 })).expired);
    expect(await expired()).toEqual(['stays']);
    await trial.sweep();
    expect(await expired()).toEqual(['stays']);
    await trial.change('stays', null);
    expect(await leftovers(address)).toEqual([]);
  });

  test('an add that is larger than a packet is all or none, and its failure does not show the data', async () => {
    const address = await freshStore('mysql');
    const trial = trialOn(address);
    const jobs = manyJobs(20, { data: '\\private'.repeat(2 ** 17) });
    const query = await connectTo(address);
    await query(`ALTER TABLE ${address.prefix}_jobs ADD CONSTRAINT ${address.prefix} CHECK (priority = 0)`);
    const error = await trial.add(...jobs, job('last', { priority: 1 })).catch((error) => error);
    expect(error.message).toMatch(/refused a statement/);
    expect(inspect(error)).not.toMatch(/private|70726976617465/);
    expect(await trial.list('pending')).toEqual([]);
    await trial.add(...jobs);
    expect(await trial.list('pending')).toHaveLength(20);
  });
});
