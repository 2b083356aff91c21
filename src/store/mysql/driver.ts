import type { Socket } from 'node:net';
import type { createPool, Pool, PoolConnection, PoolOptions, ResultSetHeader } from 'mysql2';
import { loadDriver } from '../../support/packages.js';
import type { Mode } from '../sql/engine.js';
import type { Failure, ServerConnection, ServerDriver } from '../sql/server/driver.js';
import type { Row, Sql } from '../sql/statement.js';

const CONNECT_TIMEOUT = 5000;
/** The server ends a silent connection after twice this, which frees the rows of a frozen process. */
const MAX_IDLE = 30_000;

// At REPEATABLE READ, a take would lock the gaps that pushes insert into.
const READ_COMMITTED = 'TRANSACTION ISOLATION LEVEL READ COMMITTED';
const SESSION = `SET SESSION ${READ_COMMITTED}; SET SESSION autocommit = 1, wait_timeout = ${(2 * MAX_IDLE) / 1000}`;
const BEGIN_READ = ['SET TRANSACTION ISOLATION LEVEL REPEATABLE READ', 'START TRANSACTION READ ONLY'];

const FAILURES: [number[], Failure][] = [
  // A deadlock, a unique key that another commit claimed first, a row or table that changed meanwhile.
  [[1213, 1062, 1020, 1412], 'conflict'],
  [[1044, 1045, 1046, 1049, 1130, 1698, 3159], 'login'],
  [[1146], 'missing'],
  // A full disk, too many connections, a shutdown, a lock timeout, a replica, a killed or idle connection.
  [[1021, 1114, 1040, 1203, 1053, 1180, 1205, 1290, 1792, 1836, 1317, 1927, 4031], 'unavailable'],
];

type Connection = PoolConnection & { stream: Socket };

export class MysqlDriver implements ServerDriver {
  readonly #options: PoolOptions | undefined;
  /** When each connection of the store's own pool was last released. */
  readonly #releasedAt = new WeakMap<Connection, number>();
  #pool: Pool | undefined;

  constructor(source: { options: PoolOptions } | { pool: Pool }) {
    if ('pool' in source) this.#pool = source.pool;
    else this.#options = source.options;
  }

  async connect(): Promise<ServerConnection> {
    const connection = await new Promise<Connection>((resolve, reject) =>
      this.#openPool().getConnection((error, opened) =>
        error ? reject(error) : resolve(opened as Connection),
      ),
    );
    if (!this.#options) return borrowed(connection);
    const releasedAt = this.#releasedAt.get(connection);
    if (releasedAt !== undefined && Date.now() - releasedAt > MAX_IDLE) {
      destroy(connection);
      return this.connect();
    }
    return this.#own(connection, releasedAt === undefined);
  }

  classify(error: unknown): Failure {
    const { errno, sqlState } = error as { errno?: number; sqlState?: string };
    const known = FAILURES.find(([numbers]) => numbers.includes(errno!));
    return known?.[1] ?? (sqlState === undefined ? 'unavailable' : 'refused');
  }

  async close(): Promise<void> {
    const pool = this.#options && this.#pool;
    if (pool) await new Promise((resolve) => pool.end(resolve));
  }

  #openPool(): Pool {
    return (this.#pool ??= loadDriver<{ createPool: typeof createPool }>(
      'mysql2',
      'The MySQL store',
    ).createPool({
      ...this.#options,
      connectTimeout: CONNECT_TIMEOUT,
      multipleStatements: true,
    }));
  }

  /** What starts a transaction is sent along with its first statement. */
  #own(connection: Connection, isNew: boolean): ServerConnection {
    let preamble: string[] = [];
    connection.stream.ref();
    return {
      async begin(mode: Mode) {
        if (isNew) await send(connection, SESSION);
        if (mode !== 'statement') preamble = mode === 'read' ? BEGIN_READ : ['START TRANSACTION'];
        return mode !== 'statement';
      },
      async query(statement) {
        const before = preamble;
        preamble = [];
        const result = await send(connection, [...before, inline(statement)].join('; '));
        return rowsOf(before.length > 0 ? (result as unknown[]).at(-1) : result);
      },
      release: () => {
        this.#releasedAt.set(connection, Date.now());
        connection.stream.unref();
        connection.release();
      },
      destroy: () => destroy(connection),
    };
  }
}

/** Counts on nothing about the session, and leaves it as it was. */
function borrowed(connection: Connection): ServerConnection {
  return {
    async begin(mode) {
      for (const text of mode === 'read' ? BEGIN_READ : [`SET ${READ_COMMITTED}`, 'START TRANSACTION']) {
        await send(connection, text);
      }
      return true;
    },
    query: async (statement) => rowsOf(await send(connection, inline(statement))),
    release: () => connection.release(),
    destroy: () => destroy(connection),
  };
}

function send(connection: Connection, sql: string): Promise<unknown> {
  const options = { sql, rowsAsArray: true, typeCast: true, nestTables: false, namedPlaceholders: false };
  return new Promise((resolve, reject) =>
    connection.query(options, (error, result) => (error ? reject(error) : resolve(result))),
  );
}

function rowsOf(result: unknown): Row[] {
  return Array.isArray(result) ? (result as Row[]) : [[(result as ResultSetHeader).affectedRows]];
}

function destroy(connection: Connection): void {
  connection.destroy();
  // The driver only closes its own half, and would wait for a frozen server to close the other.
  connection.stream.destroy();
}

/**
 * Writes the parameters into the statement, as mysql2 does. But its escapes hold only in the usual
 * sql_mode and character sets, so text that would need any is written in hex.
 */
function inline({ text, params }: Sql): string {
  let index = 0;
  return text.replace(/\?/g, () => {
    const value = params[index++]!;
    if (typeof value === 'number') return String(value);
    return /[^ -&(-[\]-~]/.test(value) ? `x'${Buffer.from(value).toString('hex')}'` : `'${value}'`;
  });
}
