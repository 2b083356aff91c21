import type { Client, ClientConfig, Pool, PoolConfig } from 'pg';
import { messageOf } from '../../support/errors.js';
import { loadDriver } from '../../support/packages.js';
import { CONNECT_TIMEOUT, SPARE_CONNECTIONS, SPARE_IDLE_TIME } from '../sql/server/driver.js';
import type { Failure, ServerConnection, ServerDriver } from '../sql/server/driver.js';
import { PostgresConnection } from './connection.js';

const FAILURES: [RegExp, Failure][] = [
  // A serialization failure, a deadlock, a unique key that another commit claimed first.
  [/^(40001|40P01|23505)$/, 'conflict'],
  [/^(28|3D000)/, 'login'],
  [/^(42P01|42883|3F000)$/, 'missing'],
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
  readonly #url: string | undefined;
  #pool: Pool | undefined;
  #spare: Pool | undefined;

  constructor(source: string | Pool) {
    if (typeof source === 'string') this.#url = source;
    else this.#pool = source;
  }

  isFull(): boolean {
    const pool = this.#openPool();
    return !this.#url && pool.totalCount - pool.idleCount + pool.waitingCount >= pool.options.max;
  }

  async connect(from: 'pool' | 'spare'): Promise<ServerConnection> {
    const pool = this.#openPool();
    const client = await (from === 'spare' ? this.#openSpare(pool) : pool).connect();
    // The application may discard what is prepared on its own connections.
    return new PostgresConnection(client, this.#url !== undefined);
  }

  /** A connection like the pool's, but outside it. */
  newClient(): Client {
    const pool = this.#openPool() as Pool & { Client: new (config: ClientConfig) => Client };
    return new pool.Client(optionsLike(pool));
  }

  classify(error: unknown): Failure {
    const { severity, code = '' } = error as { severity?: string; code?: string };
    const message = messageOf(error);
    // Every connection of the pool was in use.
    if (message === 'timeout exceeded when trying to connect') return 'conflict';
    // The driver and PgBouncer give these no code of their own.
    if (/^SASL|authentication failed|^no such (user|database)/.test(message)) return 'login';
    if (severity === undefined) return 'unreachable';
    return FAILURES.find(([codes]) => codes.test(code))?.[1] ?? 'refused';
  }

  async close(): Promise<void> {
    await (this.#url ? this.#pool : this.#spare)?.end();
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
      connectionString: this.#url,
      fallback_application_name: 'drayq',
      connectionTimeoutMillis: CONNECT_TIMEOUT,
      allowExitOnIdle: true,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
    }).on('error', ignore));
  }
}
