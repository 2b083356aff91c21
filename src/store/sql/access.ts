import type { Store } from '../contract.js';
import type { NewJob } from '../jobs.js';
import type { Dialect } from './dialect.js';
import type { Program } from './statement.js';

/**
 * What it takes to add jobs inside an application's own transaction. Run the programs with `runSync`
 * or `runAsync`. Their statements have the driver's placeholders (`$1` on PostgreSQL, else `?`), each
 * used once and in order, and only text and numbers as parameters. Those that start with SELECT give
 * rows, as arrays or objects; for the others any array will do.
 */
export interface SqlAccess {
  readonly dialect: Dialect['name'];
  /** Two copies of SQLite must not open one file in one process. */
  readonly sqliteDriver?: 'node:sqlite' | 'better-sqlite3' | undefined;
  /** Empty for a database in memory. It opens nothing. */
  readonly sqliteFile?: (() => string) | undefined;
  /** As `Store.migrate`, for SQLite, whose tables are made by whoever needs them first. */
  migrate(): Program<number>;
  /** As `Store.add`. */
  add(jobs: readonly NewJob[]): Program<ReadonlyMap<string, string>>;
  /** An `add` that reaches the tables seen now, whatever the search path becomes. Null where there is no such way. */
  pinAdd(): Program<SqlAccess['add'] | null>;
  /** The identity of the tables that the transaction sees, or null if it sees none. */
  readIdentity(): Program<string | null>;
  /**
   * The identity of the store's own tables. On SQLite it is synchronous, and null while there are
   * none and another connection's lock keeps them from being made.
   */
  identity(): string | null | Promise<string>;
  /** Wakes the queues' workers. For after the commit. */
  announce(queues: Iterable<string>): void;
}

export function sqlAccessOf(store: Store): SqlAccess | undefined {
  return (store as { sql?: SqlAccess }).sql;
}
