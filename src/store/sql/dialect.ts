import type { Exchanged, Head, Take } from '../contract.js';
import type { JobRef, Position } from '../jobs.js';
import type { SqlAccess } from '../sql-access.js';
import type { Cursor } from './cursors.js';
import type { Lock } from './engine.js';
import type { Program, Row, Sql, Value } from './statement.js';

/** What goes with a job's row. */
export interface Remains {
  id: string;
  ownsRecords: boolean;
  tags: string | null;
  /** It is in a line, or can expire. Only of use with `sideIndexes`. */
  hasEntries?: boolean;
}

export interface Promoted {
  now: number;
  hasPromoted: boolean;
}

export type Taken = Omit<Exchanged, 'refused'>;

export interface Round extends Taken {
  /** The ids of the finished jobs that were not deleted. */
  unfinished: ReadonlySet<string>;
}

export type ListKind = 'lane' | 'line' | 'limited';

export type ColumnType = 'text' | 'number';

export interface InputColumn {
  type: ColumnType;
  values: readonly Value[];
}

/** A list of values as a table, and an expression for each of its columns. */
export interface InputTable {
  source: Sql;
  columns: Sql[];
}

export type Table = 'jobs' | 'records' | 'tags' | 'name_groups';

type JobIndex = 'id' | 'order' | 'lane' | 'line' | 'key' | 'expiry';

export type SideIndex = 'line' | 'expiry';

/** Tables that stand in for partial indexes. */
export interface SideIndexes {
  /** Copies from the jobs' rows, where those have a line or an expiry. */
  save(index: SideIndex, ids: readonly string[]): Sql;
  remove(index: SideIndex, ids: readonly string[]): Sql;
  /** Selects the ids of entries whose expiry has come, and whose job is gone. */
  expiredOrphans(limit: number): Sql;
}

export interface Locks {
  /** Endings of a SELECT. */
  update: Sql;
  skipping: Sql;
  share: Sql;
  /** Waits for so many milliseconds. */
  pause(time: number): Sql;
  /** See `Store.locked`. The names are sorted. */
  named(names: readonly string[]): Lock;
  /** Keeps migrations apart. */
  migration: Lock;
}

/** For a table of records whose names are not kept unique by an index. */
export interface RecordAccess {
  /** Selects the name and content of those that exist. */
  read(names: readonly string[]): Sql;
  /** Comes before any write to a record that stands alone, whether or not it exists. */
  lock(names: readonly string[]): Sql;
  /** Stores the names, contents and expiry times that `rows` selects. A content of null deletes the record. */
  write(rows: Sql): Sql;
}

/** One database's way to say things, for one set of tables. */
export interface Dialect {
  readonly name: SqlAccess['dialect'];
  readonly jobs: Sql;
  readonly records: Sql;
  readonly tags: Sql;
  /** See name-groups.ts. It takes an index that can leave rows out. */
  readonly nameGroups?: Sql | undefined;
  readonly meta: Sql;
  readonly inbox: {
    table: Sql;
    /** A column of text, in a form that the connection's character set cannot change. */
    bytes(column: string): Sql;
    /** See `InboxRow.runAt`. */
    runAt: Sql;
  };
  /** The tables as they follow FROM or UPDATE, with the index to use where the planner can be told. */
  readonly jobsBy: Record<JobIndex, Sql>;
  readonly recordsBy: Record<'name' | 'expiry', Sql>;
  /** How many rows of input one statement takes. */
  readonly maxInputRows: number;
  /** How many lists of arguments one `forEach` takes. */
  readonly maxQueries: number;
  /** See store/shelves.ts. */
  readonly tagShelves: number;
  /** Null where a writer has the whole database to itself. */
  readonly locks: Locks | null;
  /** Inserting a unique key that is held also locks the gap beside it, against unrelated inserts. */
  readonly locksGaps: boolean;
  /** An insert that trips a unique index leaves no dead rows and nothing in the server's log. */
  readonly failsQuietly?: boolean;

  /** The database's clock, the same all through a statement that uses the expression twice. */
  readonly now: Sql;
  /** See `NewJob.lane`. Where the clock is too coarse for it, `advanceTurn` is run first. */
  readonly turn: Sql;
  readonly advanceTurn?: Sql;
  /** Follows the assignments of an UPDATE that moves jobs within or between lists, or those for which `condition` holds. */
  noteMove?(condition?: Sql): Sql;
  /** Follows the assignments of a take. */
  readonly onTake?: Sql;
  typed(value: Value, type: ColumnType): Sql;
  input(columns: readonly InputColumn[]): InputTable;
  /** Follows a column of text. */
  oneOf(values: readonly string[]): Sql;
  /** The rows of a query that is run once for each list of arguments. */
  forEach(argumentLists: readonly string[][], query: (...values: Sql[]) => Sql): Sql;
  limit(count: number): Sql;
  /** Selects and locks the first jobs of the order index that fit, skipping locked ones and locking no others. `andAlso` is not about the jobs. */
  claim(columns: Sql, condition: Sql, limit: number, andAlso?: Sql): Sql;
  /** See `Read.laneNames`. It hops from name to name, however many jobs lie between. */
  laneNames(after: string, limit: number): Sql;
  /** Selects the jobs that the index of names has for one name, by id. */
  named(columns: Sql, name: string, afterId: string): Sql;
  byteLength(column: Sql): Sql;
  /** Compares a job's place in the order index, in a form that seeks. */
  placeIs(comparison: '<' | '<=' | '>' | '>=', place: Position): Sql;
  /** `key` is the table's primary key. */
  deleteRows(table: Table, key: Sql, values: readonly string[]): Sql;
  updateJobs(source: Sql, assignments: Sql, id: Sql): Sql;
  /** Endings of an INSERT, for a row that exists. `lock` and `replace` are for records. */
  readonly onConflict: { skipJob: Sql; skipTag: Sql; lock: Sql; replace: Sql };

  /** Gives a row if the meta table exists, and does not fail if it does not. Its value is `SqlTables.schema`. */
  readonly findMeta: Sql;
  /** Tells a database from a copy of it. */
  readonly databaseName: Sql;
  /** The statements that lead to each format version, from 1. Where they may be cut short, they can be run again. */
  readonly migrations: readonly (readonly string[])[];

  /** Deletes finished jobs and takes new ones in one atomic statement, in place of the shared program. */
  finishAndTake?(finished: readonly JobRef[], take: Take | undefined, cursor: Cursor | null): Program<Round>;
  /** Deletes the jobs' rows if all have these tokens, and gives those that leave more to delete. Otherwise it gives null. */
  deleteIfCurrent?(jobs: readonly JobRef[]): Program<Remains[] | null>;
  /** Promotes the queues' due jobs in one statement, in place of the shared program. */
  promote?(queues: readonly string[]): Program<Promoted>;
  /** In place of the shared program, gives the rows of each list in order. They start with `HEADER`. */
  readLists?(kind: ListKind, heads: readonly Head[]): Program<(readonly Row[])[]>;
  readonly recordAccess?: RecordAccess;
  readonly sideIndexes?: SideIndexes;
  /** Gives a statement the driver's own placeholders, where they are not `?`. */
  readonly native?: (statement: Sql) => Sql;
  warnings(): Program<string[]>;
}
