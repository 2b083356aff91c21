import type { Client, ClientConfig, Pool, PoolConfig } from 'pg';
import { messageOf } from '../../support/errors.js';
import { loadDriver } from '../../support/packages.js';
import { CONNECT_TIMEOUT, SPARE_CONNECTIONS, SPARE_IDLE_TIME } from '../sql/server/driver.js';
import type { Failure, ServerConnection, ServerDriver } from '../sql/server/driver.js';
import { sql, type Sql } from '../sql/statement.js';
import { PostgresConnection } from './connection.js';

const FAILURES: [RegExp, Failure][] = [
  // A serialization failure, a deadlock, a unique key that another commit claimed first.
  [/^(40001|40P01|23505)$/, 'conflict'],
  [/^(28|3D000)/, 'login'],
  [/^42501$/, 'denied'],
  [/^(42P01|42883|3F000)$/, 'missing'],
  [/^53100$/, 'full'],
  [/^22P05$/, 'unstorable'],
  // The connection, resources, a shutdown or timeout, a standby, an idle transaction, a lock timeout.
  [/^(08|53|57|58|25006|25P03|55P03)/, 'unavailable'],
];

function ignore(): void {}

function optionsLike({ options }: Pool): PoolConfig {
  // The pool hides its password from a spread.
  return {
    ...options,
    password: options.password,
    keepAlive: true,
    connectionTimeoutMillis: CONNECT_TIMEOUT,
  };
}

export class PostgresDriver implements ServerDriver {
  readonly privileges = {
    use: 'SELECT, INSERT, UPDATE and DELETE on the tables of drayq, and USAGE on their schema',
    migrate: 'USAGE and CREATE on the schema, and has to own the tables of drayq that are there',
  };
  /** Of the store's own pool. */
  readonly #options: PoolConfig | undefined;
  #pool: Pool | undefined;
  #spare: Pool | undefined;

  constructor(source: { options: PoolConfig } | { pool: Pool }) {
    if ('pool' in source) this.#pool = source.pool;
    else this.#options = source.options;
  }

  isFull(): boolean {
    const pool = this.#openPool();
    return !this.#options && pool.totalCount - pool.idleCount + pool.waitingCount >= pool.options.max;
  }

  async connect(from: 'pool' | 'spare'): Promise<ServerConnection> {
    const pool = this.#openPool();
    const client = await (from === 'spare' ? this.#openSpare(pool) : pool).connect();
    return new PostgresConnection(client, this.#options !== undefined);
  }

  /** A connection like the pool's, but outside it. */
  newClient(): Client {
    const pool = this.#openPool() as Pool & { Client: new (config: ClientConfig) => Client };
    return new pool.Client(optionsLike(pool));
  }

  /** The search path skips a schema that the user may not use, as if its tables were not there. */
  findHidden(table: Sql): Sql {
    return sql`SELECT format('%I.%I', nspname, relname) FROM pg_catalog.pg_class
      JOIN pg_catalog.pg_namespace ON pg_namespace.oid = relnamespace
      WHERE relname = ${table.text} AND NOT has_schema_privilege(relnamespace, 'USAGE')
        AND nspname = ANY (regexp_split_to_array(replace(current_setting('search_path'), '$user', current_user), '[", ]+'))`;
  }

  classify(error: unknown): Failure {
    const { severity, code = '', routine } = error as { severity?: string; code?: string; routine?: string };
    const message = messageOf(error);
    // Every connection of the pool was in use.
    if (message === 'timeout exceeded when trying to connect') return 'conflict';
    // The driver and PgBouncer give these no code of their own.
    if (/^SASL|authentication failed|^no such (user|database)/.test(message)) return 'login';
    if (severity === undefined) return 'unreachable';
    // The user's other connections may be the pool's own, and one of them is soon free.
    if (code === '53300' && /for role/.test(message)) return 'conflict';
    // The search path has no schema that the user may use.
    if (routine === 'RangeVarGetCreationNamespace') return 'denied';
    return FAILURES.find(([codes]) => codes.test(code))?.[1] ?? 'refused';
  }

  async close(): Promise<void> {
    await (this.#options ? this.#pool : this.#spare)?.end();
  }

  #openSpare(pool: Pool): Pool {
    const size = {
      min: 0,
      max: SPARE_CONNECTIONS,
      idleTimeoutMillis: SPARE_IDLE_TIME,
      allowExitOnIdle: true,
    };
    return (this.#spare ??= new (pool.constructor as typeof Pool)({ ...optionsLike(pool), ...size })
      // The application may set its search path there.
      .on('connect', (client) => pool.emit('connect', client))
      .on('error', ignore));
  }

  #openPool(): Pool {
    return (this.#pool ??= new (loadDriver<{ Pool: typeof Pool }>('pg', 'The PostgreSQL store').Pool)({
      ...this.#options,
      fallback_application_name: 'drayq',
      connectionTimeoutMillis: CONNECT_TIMEOUT,
      allowExitOnIdle: true,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
    }).on('error', ignore));
  }
}
