import type { JobRef } from '../jobs.js';
import { SHELVES } from '../shelves.js';
import type { Dialect, Remains } from '../sql/dialect.js';
import { Lines } from '../sql/lines.js';
import { NOTHING, raw, Sql, sql, textOf, type Program, type Value } from '../sql/statement.js';
import { claimFrom, compareRows, hopOverLanes, ON_CONFLICT, unionOf } from '../sql/syntax.js';
import { createTables, NOW, upgradeTables } from './schema.js';

export function sqliteDialect(prefix: string): Dialect {
  const jobs = raw(`${prefix}_jobs`);
  const records = raw(`${prefix}_records`);
  const indexed = (index: string): Sql => raw(`${jobs.text} INDEXED BY ${jobs.text}_${index}`);
  return {
    name: 'sqlite',
    jobs,
    records,
    tags: raw(`${prefix}_tags`),
    nameGroups: raw(`${prefix}_name_groups`),
    meta: raw(`${prefix}_meta`),
    inbox: {
      table: raw(`${prefix}_inbox`),
      bytes: raw,
      runAt: raw(
        `iif(run_at IS NULL, NULL, coalesce(round(unixepoch(run_at, 'auto', 'subsec') * 1000), 'invalid'))`,
      ),
    },
    jobsBy: {
      id: jobs,
      order: indexed('order'),
      lane: indexed('lane'),
      line: indexed('line'),
      key: indexed('key'),
      expiry: indexed('expiry'),
    },
    recordsBy: { name: records, expiry: records },
    // Each number of rows is a statement to prepare and keep.
    maxInputRows: 100,
    // Each open cursor slows the others down.
    maxQueries: 5,
    tagShelves: SHELVES,
    locks: null,
    locksGaps: false,

    now: raw(NOW),
    turn: raw(`(SELECT CAST(value AS INTEGER) FROM ${prefix}_meta WHERE name = 'turn')`),
    advanceTurn: raw(`UPDATE ${prefix}_meta SET value = max(value + 1, ${NOW} * 1000) WHERE name = 'turn'`),
    typed: (value) => sql`${value}`,
    input(columns) {
      const rowCount = columns[0]!.values.length;
      const params: Value[] = [];
      for (let row = 0; row < rowCount; row++) for (const { values } of columns) params.push(values[row]!);
      return {
        source: valuesTable(params, columns.length),
        columns: columns.map((_, index) => raw(`input.column${index + 1}`)),
      };
    },
    oneOf: (values) =>
      values.length === 1
        ? sql`= ${values[0]!}`
        : sql`IN (SELECT value FROM json_each(${JSON.stringify(values)}))`,
    forEach: unionOf((query) => sql`SELECT * FROM (${query})`),
    limit,
    claim: claimFrom(indexed('order'), limit, NOTHING),
    laneNames: hopOverLanes(indexed('lane'), limit),
    named: (columns, name, after) => sql`SELECT ${columns} FROM ${indexed('name')}
      WHERE name = ${name} AND id > ${after} AND name_group IS NULL ORDER BY id`,
    byteLength: (column) => sql`octet_length(${column})`,
    placeIs: compareRows,
    deleteRows(table, key, values) {
      return sql`DELETE FROM ${raw(`${prefix}_${table}`)} WHERE ${key} ${this.oneOf(values)}`;
    },
    updateJobs: (source, assignments, id) =>
      sql`UPDATE ${jobs} SET ${assignments} FROM ${source} WHERE id = ${id}`,
    onConflict: ON_CONFLICT,
    deleteIfCurrent: (finished) => deleteIfCurrent(jobs, finished),

    findMeta: sql`SELECT NULL AS found FROM sqlite_master WHERE name = ${`${prefix}_meta`}`,
    databaseName: raw(`(SELECT file FROM pragma_database_list WHERE name = 'main')`),
    migrations: [createTables(prefix), upgradeTables(prefix)],
    *warnings() {
      const [row] = yield raw('SELECT journal_mode FROM pragma_journal_mode');
      const mode = textOf(row![0]);
      if (mode === 'wal' || mode === 'memory') return [];
      return [
        `The journal mode is ${mode}, so readers and writers wait for each other: run PRAGMA journal_mode = WAL.`,
      ];
    },
  };
}

/** One row comes back for all the jobs, since the driver takes longer over a row than SQLite does. */
function* deleteIfCurrent(table: Sql, jobs: readonly JobRef[]): Program<Remains[] | null> {
  if (jobs.length === 1) {
    const { id, token } = jobs[0]!;
    const [row] =
      yield sql`DELETE FROM ${table} WHERE id = ${id} AND CAST(token AS TEXT) = ${token} AND owns_records = 0 AND tags IS NULL`;
    if (Number(row![0]) > 0) return [];
  }
  const [found] = yield sql`SELECT group_concat(token), json_group_array(job.rowid),
      group_concat(CASE WHEN owns_records = 1 OR tags IS NOT NULL THEN concat_ws('\n', job.id, owns_records, ifnull(tags, '')) END, '\n')
    FROM json_each(${JSON.stringify(jobs.map(({ id }) => id))}) AS given CROSS JOIN ${table} AS job ON job.id = given.value`;
  const [tokens, rowids, more] = found!;
  if (tokens !== jobs.map(({ token }) => token).join()) return null;
  yield sql`DELETE FROM ${table} WHERE rowid IN (SELECT value FROM json_each(${textOf(rowids)}))`;
  const remains: Remains[] = [];
  for (const lines = new Lines(textOf(more ?? '')); lines.hasMore;)
    remains.push({ id: lines.next(), ownsRecords: lines.nextInteger() === 1, tags: lines.next() || null });
  return remains;
}

function valuesTable(values: readonly Value[], width: number): Sql {
  let text = '';
  for (let index = 0; index < values.length; index++) {
    if (index > 0) text += index % width === 0 ? '),(' : ',';
    text += values[index] === null ? 'NULL' : '?';
  }
  return new Sql(
    `(VALUES (${text})) AS input`,
    values.filter((value) => value !== null),
  );
}

/** The planner sees through the sign of a limit, but not through a sum. */
function limit(count: number): Sql {
  return sql`LIMIT ${Math.min(count, Number.MAX_SAFE_INTEGER)} + 0`;
}
