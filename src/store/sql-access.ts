import type { JobHeader, JobPatch, NewJob } from './jobs.js';

/** Has the driver's placeholders (`$1` on PostgreSQL, else `?`), each used once and in order. */
export interface SqlStatement {
  readonly text: string;
  readonly params: readonly (string | number)[];
}

/**
 * Logic that yields statements, which drayq runs in the application's transaction. One that starts with SELECT
 * is answered with its rows, each as a list of values whose types depend on the driver. Others get an empty list.
 */
export type SqlProgram<Result> = Generator<SqlStatement, Result, readonly (readonly unknown[])[]>;

/** The tables that a transaction sees. */
export interface SqlTables {
  identity: string;
  /** Where a search path has led to them. drayq then looks only once for each connection. */
  schema?: string | undefined;
}

/** To a job that the transaction has locked. */
export interface SqlChange {
  id: string;
  set: JobPatch;
  /** It gets a new token, although it keeps its state and its lease. */
  renewsToken?: boolean | undefined;
}

/** As `Store.search`, or else a page of the jobs that have not ended, in one queue or in all. */
export type SqlSearch = { after?: string | undefined; limit: number } & (
  { by: 'name' | 'tag'; value: string } | { by: 'queue'; value: string | undefined }
);

/** The changes, then the adds, then `lock` or `search`. */
export interface SqlExchange {
  changes?: readonly SqlChange[] | undefined;
  /** As by `Store.add`. */
  add?: readonly NewJob[] | undefined;
  /** Ids of jobs to read as they are now, and to keep from others until the transaction ends. It waits for them. */
  lock?: readonly string[] | undefined;
  search?: SqlSearch | undefined;
  /** Alone: asks for `lastUnread`. */
  findsUnreadIn?: string | undefined;
}

export interface SqlExchanged {
  duplicates: ReadonlyMap<string, string>;
  /** These are only read for `lock` or `search`. */
  found: JobHeader[];
  now: number;
  /** As in `Searched`. */
  next: string | null;
  /** The highest number of a row that is in the inbox, or has been taken from it into that queue. */
  lastUnread?: number | undefined;
}

/** The name of a job that was a row of the inbox. It has that row's data, and an `InboxRow` as its meta. */
export const INBOX_ROW = '$inbox';

/** The id of such a job starts with its row's number. */
export function inboxNumberOf(id: string): number {
  return parseInt(id, 10);
}

export interface InboxRow {
  job: string;
  queue: string | null;
  /** Milliseconds since 1970, or text that is no number if the database could not read the time. */
  runAt: string | null;
}

/** What it takes to add and change jobs inside an application's own transaction. */
export interface SqlAccess {
  readonly dialect: 'sqlite' | 'postgres' | 'mysql';

  /** Two copies of SQLite must not open one file in one process. `file` is empty for a database in memory. */
  readonly sqlite?: { readonly driver: 'node:sqlite' | 'better-sqlite3'; readonly file: string } | undefined;

  /** Null if the transaction sees none. None of its statements may fail, which would spoil the transaction. */
  findTables(): SqlProgram<SqlTables | null>;

  /**
   * With the `schema` of `findTables` it reaches those tables, whatever the search path has become. On SQLite
   * it makes the tables if they are missing.
   */
  exchange(exchange: SqlExchange, schema?: string): SqlProgram<SqlExchanged>;

  /**
   * The identity of the store's own tables. On SQLite it is synchronous, and null while there are
   * none and another connection's lock keeps them from being made.
   */
  identity(): string | null | Promise<string>;

  /** As in `SqlExchanged`, but on the store's own connection, which no transaction's snapshot hides a row from. */
  lastUnread(queue: string): Promise<number | undefined>;

  /** Wakes the queues' workers. For after the commit. */
  announce(queues: Iterable<string>): void;
}
