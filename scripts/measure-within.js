// Times BEGIN, one write and COMMIT: a push through `within` against the driver's bare INSERT.
// Needs Node 24 and a build. It starts throwaway servers.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { createQueue, defineJob, unchecked } from 'drayq';
import { mysqlStore } from 'drayq/mysql';
import { postgresStore } from 'drayq/postgres';
import { sqliteStore } from 'drayq/sqlite';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { startServer } from '../test/support/servers.ts';

const ROUNDS = 15;
const TRANSACTIONS = 60;
const job = defineJob({ name: 'job', data: unchecked(), handle() {} });
const data = { orderId: 12345, email: 'ada@example.com' };

/** Microseconds for each transaction: the median of rounds in which the ways take turns. */
async function measure(name, connection, store, insert) {
  const run = (sql) => (connection.query ? connection.query(sql) : connection.exec(sql));
  await store.migrate();
  await run('CREATE TABLE bare (id VARCHAR(64) PRIMARY KEY, data TEXT)');
  const direct = createQueue({ store });
  const relayed = createQueue({ store: 'memory:', outbox: store, jobs: [job] });
  let count = 0;
  const ways = {
    INSERT: () => insert([String(1e9 + count++), JSON.stringify(data)]),
    within: () => direct.within(connection).push(job, data),
    outbox: () => relayed.within(connection).push(job, data),
  };
  const times = { INSERT: [], within: [], outbox: [] };
  for (let round = 0; round < ROUNDS; round++) {
    for (const [way, write] of Object.entries(ways)) {
      const start = performance.now();
      for (let index = 0; index < TRANSACTIONS; index++) {
        await run('BEGIN');
        await write();
        await run('COMMIT');
      }
      times[way].push(((performance.now() - start) * 1000) / TRANSACTIONS);
    }
  }
  const medians = Object.entries(times).map(([way, all]) => [
    way,
    Math.round(all.sort((a, b) => a - b)[ROUNDS >> 1]),
  ]);
  console.log(name, Object.fromEntries(medians));
  await Promise.all([direct.close(), relayed.close()]);
}

async function onServer(kind, connect, makeStore, insert) {
  const server = await startServer(kind);
  try {
    const connection = await connect(server.url);
    await measure(kind, connection, makeStore({ url: server.url }), (values) =>
      connection.query(insert, values),
    );
    await connection.end();
  } finally {
    await server.stop();
  }
}

await onServer(
  'postgres',
  (url) => new pg.Client(url).connect(),
  postgresStore,
  'INSERT INTO bare VALUES ($1, $2)',
);
await onServer('mysql', mysql.createConnection, mysqlStore, 'INSERT INTO bare VALUES (?, ?)');

const folder = mkdtempSync(join(tmpdir(), 'drayq-within-'));
const database = new DatabaseSync(join(folder, 'app.db'));
database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL');
let statement;
await measure('sqlite', database, sqliteStore({ database }), (values) =>
  (statement ??= database.prepare('INSERT INTO bare VALUES (?, ?)')).run(...values),
);
database.close();
rmSync(folder, { recursive: true });
