import type { StoreSettings } from '../contract.js';
import type { ColumnType, Dialect, InputColumn, InputTable } from '../sql/dialect.js';
import { join, raw, Sql, sql, type Program, type Value } from '../sql/statement.js';
import { claimFrom, compareRows, hopOverLanes, ON_CONFLICT } from '../sql/syntax.js';
import { Bookmarks } from './bookmarks.js';
import { listReader } from './lists.js';
import { postgresLocks } from './locks.js';
import { postgresRecords } from './records.js';
import { createTables, namesOf, NOW, NOW_IN_MICROSECONDS, upgradeTables } from './schema.js';
import { callPromote, callTake } from './take.js';
import { createTake, NOTE_MOVE } from './take-function.js';

const TYPES: Record<ColumnType, Sql> = { text: raw('text'), number: raw('bigint') };
const SEPARATOR = String.fromCharCode(31);
const NULL_MARK = String.fromCharCode(30);

export function postgresDialect(settings: StoreSettings): Dialect {
  const names = namesOf(settings);
  const jobs = raw(names.jobs);
  const records = raw(names.records);
  const locks = postgresLocks(names);
  const bookmarks = new Bookmarks();
  return {
    name: 'postgres',
    jobs,
    records,
    tags: raw(names.tags),
    nameGroups: raw(names.name_groups),
    meta: raw(names.meta),
    inbox: {
      table: raw(names.inbox),
      bytes: raw,
      runAt: raw('CAST(extract(epoch FROM run_at) * 1000 AS text)'),
    },
    jobsBy: { id: jobs, order: jobs, lane: jobs, line: jobs, key: jobs, expiry: jobs },
    recordsBy: { name: records, expiry: records },
    maxInputRows: 5000,
    maxQueries: 1000,
    tagShelves: 1,
    locks,
    locksGaps: false,

    now: raw(NOW),
    turn: raw(NOW_IN_MICROSECONDS),
    noteMove: (condition) =>
      condition
        ? sql`, moved_in = CASE WHEN ${condition} THEN pg_current_xact_id() ELSE moved_in END`
        : NOTE_MOVE,
    typed: (value, type) => sql`CAST(${value} AS ${TYPES[type]})`,
    input,
    oneOf: (values) => (values.length === 1 ? sql`= ${values[0]!}` : sql`= ANY (${arrayOf(values)})`),
    forEach(argumentLists, query) {
      const { source, columns } = input(
        argumentLists[0]!.map((_, index) => ({
          type: 'text',
          values: argumentLists.map((list) => list[index]!),
        })),
      );
      // The offset keeps it a loop over the arguments, whatever the statistics say.
      return sql`SELECT found.* FROM ${source}, LATERAL (${query(...columns)} OFFSET 0) AS found`;
    },
    limit,
    claim: claimFrom(jobs, limit, locks.skipping),
    laneNames: hopOverLanes(jobs, limit),
    // With an equality the planner could walk the primary key, which has the same order.
    named: (columns, name, after) => sql`SELECT ${columns} FROM ${jobs}
      WHERE (name COLLATE "C", id) > (${name}, ${after}) AND name COLLATE "C" <= ${name} AND name_group IS NULL
      ORDER BY name COLLATE "C", id`,
    byteLength: (column) => sql`octet_length(${column})`,
    placeIs: compareRows,
    deleteRows(table, key, values) {
      return sql`DELETE FROM ${raw(names[table])} WHERE ${key} ${this.oneOf(values)}`;
    },
    // A join on the id could be planned as a scan of the jobs for each row of the input, and the plan is kept.
    updateJobs: (source, assignments, id) => sql`UPDATE ${jobs} SET ${assignments}
      FROM ${source}, LATERAL (SELECT ctid AS place FROM ${jobs} WHERE id = ${id} OFFSET 0) AS found WHERE ctid = place`,
    onConflict: ON_CONFLICT,

    findMeta: sql`SELECT CASE WHEN nspname ~ '^[A-Za-z_][A-Za-z0-9_-]*$' THEN CAST(nspname AS text) END AS found
      FROM pg_catalog.pg_class AS tables, LATERAL (
        SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = relnamespace OFFSET 0) AS schemas
      WHERE tables.oid = to_regclass(CAST(${names.meta} AS text)) AND has_table_privilege(tables.oid, 'SELECT')`,
    databaseName: raw('CAST(current_database() AS text)'),
    migrations: [createTables(names), [...upgradeTables(names), createTake(names)]],
    finishAndTake: (finished, take, cursor) => callTake(names, bookmarks, finished, take, cursor),
    promote: (queues) => callPromote(names, bookmarks, queues),
    readLists: listReader(names, bookmarks),
    recordAccess: postgresRecords(names, arrayOf),
    native: numberPlaceholders,
    warnings,
  };
}

function limit(count: number): Sql {
  return sql`LIMIT ${Math.min(count, Number.MAX_SAFE_INTEGER)}`;
}

export function numberPlaceholders({ text, params }: Sql): Sql {
  let count = 0;
  return new Sql(
    text.replace(/\?/g, () => `$${++count}`),
    params,
  );
}

/**
 * Sent as text, since drivers differ in what they make of arrays and of JSON. Splitting at a control
 * character is much quicker than parsing, and JSON data has none.
 */
function arrayOf(values: readonly Value[]): Sql {
  const isPlain = (value: Value): boolean =>
    typeof value !== 'string' || !(value.includes(SEPARATOR) || value === NULL_MARK);
  if (values.length > 1 && values.every(isPlain)) {
    const text = values.map((value) => value ?? NULL_MARK).join(SEPARATOR);
    return sql`string_to_array(CAST(${text} AS text), chr(31), chr(30))`;
  }
  return sql`ARRAY(SELECT json_array_elements_text(CAST(CAST(${JSON.stringify(values)} AS text) AS json)))`;
}

function input(columns: readonly InputColumn[]): InputTable {
  const names = columns.map((_, index) => raw(`c${index}`));
  return {
    // In FROM, each function would first store all of its rows.
    source: sql`(SELECT ${join(columns.map(({ values }) => sql`unnest(${arrayOf(values)})`))}) AS input (${join(names)})`,
    columns: columns.map(({ type }, index) => sql`CAST(input.${names[index]!} AS ${TYPES[type]})`),
  };
}

function* warnings(): Program<string[]> {
  const [row] = yield raw(`SELECT current_setting('fsync'), current_setting('synchronous_commit'),
    current_setting('autovacuum'), current_setting('server_encoding')`);
  const [fsync, synchronousCommit, autovacuum, encoding] = row!;
  return [
    fsync === 'off' && 'fsync is off, so a power cut can lose or corrupt jobs.',
    synchronousCommit === 'off' &&
      'synchronous_commit is off, so a crash can lose the jobs pushed just before it.',
    autovacuum === 'off' && 'autovacuum is off, so the jobs table grows and slows until it is vacuumed.',
    encoding !== 'UTF8' &&
      `The database's encoding is ${String(encoding)}, not UTF8, so it may refuse some text.`,
  ].filter((warning) => warning !== false);
}
