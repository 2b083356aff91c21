import type { Trial } from '../harness/model.ts';
import { sqlitePath, type Contender } from './contender.ts';

interface Link {
  connection: object;
  run(sql: string): unknown;
  /** Prepares a statement with one parameter. */
  prepare(sql: string): (value: string) => unknown;
}

async function link({ store, url }: Trial): Promise<Link> {
  if (store === 'postgres') {
    const connection = new (await import('pg')).default.Client(url);
    await connection.connect();
    return {
      connection,
      run: (sql) => connection.query(sql),
      prepare: (sql) => (value) => connection.query({ name: 'insert', text: sql, values: [value] }),
    };
  }
  if (store === 'mysql') {
    const connection = await (await import('mysql2/promise')).createConnection(url);
    return {
      connection,
      run: (sql) => connection.query(sql),
      prepare: (sql) => (value) => connection.execute(sql, [value]),
    };
  }
  const connection = new (await import('node:sqlite')).DatabaseSync(sqlitePath(url));
  connection.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL');
  return {
    connection,
    run: (sql) => connection.exec(sql),
    prepare(sql) {
      const statement = connection.prepare(sql);
      return (value) => statement.run(value);
    },
  };
}

export async function connect(
  trial: Trial,
): Promise<Link & { inTransaction(work: () => unknown): Promise<void> }> {
  const database = await link(trial);
  return {
    ...database,
    async inTransaction(work) {
      await database.run('BEGIN');
      await work();
      await database.run('COMMIT');
    },
  };
}

/** No queue: the least that a push could cost, which is a durable INSERT or a PING. */
export async function open(trial: Trial): Promise<Pick<Contender, 'push'>> {
  if (trial.store === 'redis') {
    const redis = new (await import('ioredis')).Redis(trial.url);
    return { push: () => redis.ping() };
  }
  const { run, prepare, inTransaction } = await connect(trial);
  await run(
    `CREATE TABLE bare (id ${trial.store === 'sqlite' ? 'INTEGER' : 'SERIAL'} PRIMARY KEY, data TEXT)`,
  );
  const insert = prepare(`INSERT INTO bare (data) VALUES (${trial.store === 'postgres' ? '$1' : '?'})`);
  const push: Contender['push'] = (payload) => insert(JSON.stringify(payload));
  return { push: trial.options.transaction ? (payload) => inTransaction(() => push(payload)) : push };
}
