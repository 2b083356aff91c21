import type { createPool, Pool, PoolOptions } from 'mysql2';
import { DrayqError, messageOf } from '../../support/errors.js';
import { loadDriver } from '../../support/packages.js';
import { CONNECT_TIMEOUT, SPARE_CONNECTIONS, SPARE_IDLE_TIME } from '../sql/server/driver.js';
import type { Failure, ServerConnection, ServerDriver } from '../sql/server/driver.js';
import { BorrowedConnection, MAX_IDLE, OwnConnection, type Connection } from './connection.js';

const FAILURES: [number[], Failure][] = [
  // A deadlock, a unique key that another commit claimed first, a row or table that changed meanwhile.
  [[1213, 1062, 1020, 1412], 'conflict'],
  [[1045, 1046, 1049, 1130, 1698, 3159], 'login'],
  [[1044, 1142, 1143], 'denied'],
  [[1146], 'missing'],
  [[1021, 1114], 'full'],
  // Too many connections, a user's hourly limit, a shutdown, a timeout, a replica, a killed or idle connection.
  [[1040, 1226, 1053, 1180, 1205, 1969, 3024, 1290, 1792, 1836, 1317, 1927, 4031], 'unavailable'],
];

export class MysqlDriver implements ServerDriver {
  readonly privileges = {
    use: 'SELECT, INSERT, UPDATE and DELETE on the tables of drayq in that database',
    migrate: 'CREATE, ALTER, INDEX, DROP, SELECT, INSERT, UPDATE and DELETE on that database',
  };
  readonly #options: PoolOptions | undefined;
  /** When each connection of the store's own pool was last released. */
  readonly #releasedAt = new WeakMap<Connection, number>();
  #pool: Pool | undefined;
  #spare: Pool | undefined;

  constructor(source: { options: PoolOptions } | { pool: Pool }) {
    if ('pool' in source) this.#pool = source.pool;
    else this.#options = source.options;
  }

  isFull(): boolean {
    const pool = this.#openPool();
    return !this.#options && inUse(pool) >= (pool.config.connectionLimit || Infinity);
  }

  async connect(from: 'pool' | 'spare'): Promise<ServerConnection> {
    const pool = this.#openPool();
    const connection = await borrow(from === 'spare' ? (this.#spare ??= this.#openSpare(pool)) : pool);
    if (!this.#options) return new BorrowedConnection(connection);
    const releasedAt = this.#releasedAt.get(connection);
    const own = new OwnConnection(connection, releasedAt === undefined, () =>
      this.#releasedAt.set(connection, Date.now()),
    );
    if (releasedAt === undefined || Date.now() - releasedAt < MAX_IDLE) return own;
    own.destroy();
    return this.connect(from);
  }

  classify(error: unknown): Failure {
    const { errno, sqlState } = error as { errno?: number; sqlState?: string };
    // The user's other connections may be the pool's own, and one of them is soon free.
    if (errno === 1203 || (errno === 1226 && /max_user_connections/.test(messageOf(error))))
      return 'conflict';
    const known = FAILURES.find(([numbers]) => numbers.includes(errno!));
    return known?.[1] ?? (sqlState === undefined ? 'unreachable' : 'refused');
  }

  async close(): Promise<void> {
    const pool = this.#options ? this.#pool : this.#spare;
    if (pool) await new Promise((resolve) => pool.end(resolve));
  }

  #openSpare(pool: Pool): Pool {
    // A pool writes itself into its config, so the spare one gets a copy.
    const config = copy(pool.config) as PoolOptions & { connectionConfig: object };
    const size = {
      connectionLimit: SPARE_CONNECTIONS,
      maxIdle: SPARE_CONNECTIONS,
      waitForConnections: true,
      queueLimit: 0,
    };
    Object.assign(config, size, { connectionConfig: copy(config.connectionConfig) });
    const spare = new (pool.constructor as new (options: object) => Pool)({ config });
    // The application may choose its database there.
    spare.on('connection', (connection) => pool.emit('connection', connection));
    // Its connections would keep the process alive after the application has ended its own.
    const timer = setInterval(() => {
      if (inUse(spare) > 0) return;
      clearInterval(timer);
      this.#spare = undefined;
      spare.end(() => {});
    }, SPARE_IDLE_TIME).unref();
    return spare;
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
}

/** MySQL 8 asks for the key at a user's first login after each restart, and after a wrong password. */
function explainKeyRefusal(error: NodeJS.ErrnoException): Error {
  if (error.code !== 'PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED') return error;
  return new DrayqError(
    'Cannot log in to MySQL: the password is wrong, or has to be sent encrypted. Use TLS by adding ssl-mode to the URL, or on a network that you trust, add allowPublicKeyRetrieval=true.',
  );
}

function borrow(pool: Pool): Promise<Connection> {
  return new Promise((resolve, reject) =>
    pool.getConnection((error, opened) =>
      error ? reject(explainKeyRefusal(error)) : resolve(opened as Connection),
    ),
  );
}

function inUse(pool: Pool): number {
  const lists = pool as Pool & Record<'_allConnections' | '_freeConnections', { length: number }>;
  return lists._allConnections?.length - lists._freeConnections?.length;
}

function copy<Value extends object>(value: Value): Value {
  return Object.assign(Object.create(Object.getPrototypeOf(value)), value);
}
