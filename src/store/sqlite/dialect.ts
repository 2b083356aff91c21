import type { Dialect } from '../sql/dialect.js';
import { STATE_CODES } from '../sql/job-rows.js';
import { NOTHING, raw, Sql, sql, textOf, type Value } from '../sql/statement.js';
import { claimFrom, compareRows, ON_CONFLICT, unionOf, updateFrom } from '../sql/syntax.js';

export function sqliteDialect(prefix: string): Dialect {
  const jobs = raw(`${prefix}_jobs`);
  const records = raw(`${prefix}_records`);
  const indexed = (index: string): Sql => raw(`${jobs.text} INDEXED BY ${jobs.text}_${index}`);
  return {
    name: 'sqlite',
    jobs,
    records,
    meta: raw(`${prefix}_meta`),
    jobsBy: { id: jobs, order: indexed('order'), lane: indexed('lane'), key: indexed('key') },
    recordsBy: { name: records, expiry: records },
    // Each number of rows is a statement to prepare and keep.
    maxInputRows: 100,
    // Each open cursor slows the others down.
    maxQueries: 5,
    locks: null,
    locksGaps: false,

    now: () => sql`${Date.now()}`,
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
    byteLength: (column) => sql`octet_length(${column})`,
    placeIs: compareRows,
    deleteFrom: (table) => raw(`DELETE FROM ${prefix}_${table}`),
    updateJobs: updateFrom(jobs),
    onConflict: ON_CONFLICT,

    findMeta: sql`SELECT 1 FROM sqlite_master WHERE name = ${`${prefix}_meta`}`,
    databaseName: raw(`(SELECT file FROM pragma_database_list WHERE name = 'main')`),
    migrations: [firstMigration(prefix)],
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

function firstMigration(prefix: string): string[] {
  return [
    `CREATE TABLE IF NOT EXISTS ${prefix}_jobs (
  id TEXT NOT NULL PRIMARY KEY,
  queue TEXT NOT NULL,
  state INTEGER NOT NULL,
  sort_rank INTEGER NOT NULL,
  at INTEGER NOT NULL,
  lease_until INTEGER NOT NULL DEFAULT 0,
  worker TEXT,
  token INTEGER NOT NULL,
  attempts INTEGER NOT NULL DEFAULT 0,
  priority INTEGER NOT NULL,
  due_at INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  expires_at INTEGER,
  lane TEXT,
  unique_key TEXT,
  until_taken INTEGER NOT NULL,
  has_records INTEGER NOT NULL DEFAULT 0,
  name TEXT NOT NULL,
  meta TEXT,
  data TEXT NOT NULL
)`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_order ON ${prefix}_jobs (queue, state, sort_rank, at, id)`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_lane ON ${prefix}_jobs (lane, priority DESC, at, id) WHERE state = ${STATE_CODES.parked}`,
    `CREATE UNIQUE INDEX IF NOT EXISTS ${prefix}_jobs_key ON ${prefix}_jobs (unique_key) WHERE unique_key IS NOT NULL`,
    `CREATE TABLE IF NOT EXISTS ${prefix}_records (name TEXT NOT NULL PRIMARY KEY, expires_at INTEGER, value TEXT)`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_records_expiry ON ${prefix}_records (expires_at) WHERE expires_at IS NOT NULL`,
    `CREATE TABLE IF NOT EXISTS ${prefix}_meta (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL)`,
    `INSERT OR IGNORE INTO ${prefix}_meta VALUES ('version', '0'), ('identity', lower(hex(randomblob(16))))`,
  ];
}

/** The planner sees through the sign of a limit, but not through a sum. */
function limit(count: number): Sql {
  return sql`LIMIT ${Math.min(count, Number.MAX_SAFE_INTEGER)} + 0`;
}
