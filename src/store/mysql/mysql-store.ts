import type { Pool } from 'mysql2';
import { DrayqError } from '../../support/errors.js';
import type { Store } from '../contract.js';
import { describeUrl } from '../sql/server/address.js';
import { ServerEngine } from '../sql/server/engine.js';
import { SqlStore } from '../sql/sql-store.js';
import { mysqlDialect } from './dialect.js';
import { MysqlDriver } from './driver.js';
import { poolOptionsOf } from './pool-options.js';
import { signals } from './signals.js';

/** A pool of mysql2 or of mysql2/promise. */
export interface MysqlPool {
  getConnection(...args: never[]): unknown;
}

export type MysqlStoreOptions = {
  /** Of the tables' names. By default the config's. */
  prefix?: string | undefined;
} & (
  | { url: string }
  | {
      /** The application's own pool. The store leaves it open. */
      pool: MysqlPool;
    }
);

/** Keeps jobs in MySQL or MariaDB. `drayq migrate` makes its tables. */
export function mysqlStore(options: MysqlStoreOptions): Store {
  const { url, pool, prefix } = { url: undefined, pool: undefined, ...options };
  if (pool ? url !== undefined || typeof pool.getConnection !== 'function' : typeof url !== 'string') {
    throw new DrayqError(
      'mysqlStore needs either { url } with a mysql:// URL, or { pool } with a pool of mysql2.',
    );
  }
  // A pool of mysql2/promise wraps one with callbacks.
  const source = pool
    ? { pool: (pool as { pool?: Pool }).pool ?? (pool as Pool) }
    : { options: poolOptionsOf(url!) };
  const description = url ? describeUrl(url) : "the application's MySQL database";
  return new SqlStore({
    description,
    settings: { prefix },
    dialect: (settings) => mysqlDialect(settings.prefix),
    engine: (dialect) =>
      new ServerEngine(dialect, description, new MysqlDriver(source), signals(dialect.meta)),
  });
}
