import type { Dialect, SideIndex } from '../sql/dialect.js';
import { join, NOTHING, raw, sql, unanswered, type Program, type Sql } from '../sql/statement.js';
import { unionOf } from '../sql/syntax.js';
import { input } from './input.js';
import { mysqlLocks } from './locks.js';
import { createTables, NOW, NOW_IN_MICROSECONDS, upgradeTables } from './schema.js';

// Unless it is merged, the subquery `found` reads a whole queue. MariaDB obeys the first comment, MySQL the second.
const SELECT_MERGING = raw(
  `/*M! SET STATEMENT optimizer_switch = 'derived_merge=on' FOR */ SELECT /*+ MERGE(found) */`,
);

const SIDE_TABLES: Record<SideIndex, { table: string; columns: Sql }> = {
  line: { table: 'lines', columns: raw('id, line, priority, due_at') },
  expiry: { table: 'expiries', columns: raw('id, expiry') },
};

export function mysqlDialect(prefix: string): Dialect {
  // On a table that looks small the planner would scan, and wait for every row that is locked.
  const by = (table: string, index: string): Sql => raw(`${prefix}_${table} FORCE INDEX (${index})`);
  const jobsById = by('jobs', 'PRIMARY');
  const jobsInOrder = by('jobs', 'by_order');
  const jobsThrough = (index: SideIndex): Sql => {
    const { table, columns } = SIDE_TABLES[index];
    return sql`${by(table, `by_${index}`)} STRAIGHT_JOIN ${jobsById} USING (${columns})`;
  };
  // Given a list, a statement of MariaDB that writes scans a small table even where an index is forced.
  const withKeys = (table: string, key: Sql, values: readonly string[]): Sql => {
    const { source, columns } = input([{ type: 'text', values }]);
    return sql`FROM ${source} STRAIGHT_JOIN ${by(table, 'PRIMARY')} ON ${key} = ${columns[0]!}`;
  };
  const deleteRows = (table: string, key: Sql, values: readonly string[]): Sql =>
    values.length === 1
      ? sql`DELETE FROM ${raw(`${prefix}_${table}`)} WHERE ${key} = ${values[0]!}`
      : sql`DELETE ${raw(`${prefix}_${table}`)} ${withKeys(table, key, values)}`;
  return {
    name: 'mysql',
    jobs: raw(`${prefix}_jobs`),
    records: raw(`${prefix}_records`),
    tags: raw(`${prefix}_tags`),
    meta: raw(`${prefix}_meta`),
    inbox: {
      table: raw(`${prefix}_inbox`),
      bytes: (column) => raw(`CAST(${column} AS BINARY)`),
      runAt: raw('UNIX_TIMESTAMP(run_at) * 1000'),
    },
    jobsBy: {
      id: jobsById,
      order: jobsInOrder,
      lane: by('jobs', 'by_lane'),
      line: jobsThrough('line'),
      key: by('jobs', 'by_key'),
      expiry: jobsThrough('expiry'),
    },
    recordsBy: { name: by('records', 'PRIMARY'), expiry: by('records', 'by_expiry') },
    maxInputRows: 5000,
    maxQueries: 100,
    tagShelves: 1,
    locks: mysqlLocks(prefix),
    locksGaps: true,
    failsQuietly: true,

    now: raw(NOW),
    turn: raw(NOW_IN_MICROSECONDS),
    onTake: raw(', room = NULL'),
    typed: (value) => sql`${value}`,
    input,
    oneOf: (values) => sql`IN (${join(values)})`,
    forEach: unionOf((query) => sql`(${query})`),
    limit: limitTo,
    // MariaDB would keep a lock on the index entry after a range. That can be the head of the next queue, which
    // its takes would skip. So the index is walked in a subquery, which locks nothing, and rows are locked by id.
    claim: (columns, condition, limit, andAlso = NOTHING) => sql`${SELECT_MERGING} ${columns}
      FROM (SELECT sort_rank AS found_rank, at AS found_at, id AS found_id FROM ${jobsInOrder} WHERE ${condition}) AS found
      STRAIGHT_JOIN ${jobsById} ON id = found_id WHERE ${condition} ${andAlso}
      ORDER BY found_rank, found_at, found_id ${limitTo(limit)} FOR UPDATE SKIP LOCKED`,
    laneNames: (after, limit) =>
      sql`SELECT lane FROM ${by('jobs', 'by_lane')} WHERE lane > ${after} GROUP BY lane ORDER BY lane ${limitTo(limit)}`,
    named: (columns, name, after) => sql`SELECT ${columns} FROM ${by('jobs', 'by_name')}
      WHERE name = ${name} AND id > ${after} ORDER BY id`,
    byteLength: (column) => sql`LENGTH(${column})`,
    placeIs(comparison, { priority, at, id }) {
      // A comparison of rows would not seek.
      const beyond = raw(comparison[0]!);
      const rank = 0 - priority;
      return sql`(sort_rank ${beyond} ${rank} OR (sort_rank = ${rank} AND at ${beyond} ${at})
        OR (sort_rank = ${rank} AND at = ${at} AND id ${raw(comparison)} ${id}))`;
    },
    deleteRows,
    updateJobs: (source, assignments, id) =>
      sql`UPDATE ${source} STRAIGHT_JOIN ${jobsById} ON id = ${id} SET ${assignments}`,
    onConflict: {
      skipJob: raw('ON DUPLICATE KEY UPDATE id = id'),
      skipTag: raw('ON DUPLICATE KEY UPDATE name = name'),
      lock: raw('ON DUPLICATE KEY UPDATE name = name'),
      replace: raw('ON DUPLICATE KEY UPDATE content = VALUES(content), expires_at = VALUES(expires_at)'),
    },

    findMeta: raw(
      `SELECT NULL AS found FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '${prefix}_meta'`,
    ),
    databaseName: raw('CAST(DATABASE() AS BINARY)'),
    migrations: [createTables(prefix), upgradeTables(prefix)],
    sideIndexes: {
      save(index, ids) {
        const { table, columns } = SIDE_TABLES[index];
        return unanswered(sql`REPLACE INTO ${raw(`${prefix}_${table}`)} (${columns})
          SELECT ${columns} ${withKeys('jobs', raw('id'), ids)} WHERE ${raw(index)} IS NOT NULL`);
      },
      remove: (index, ids) => deleteRows(SIDE_TABLES[index].table, raw('id'), ids),
      expiredOrphans: (limit) => sql`SELECT id FROM ${by('expiries', 'by_expiry')}
        LEFT JOIN ${jobsById} USING (id, expiry) WHERE expiry <= ${raw(NOW)} AND queue IS NULL ${limitTo(limit)}`,
    },
    warnings,
  };
}

function limitTo(count: number): Sql {
  return raw(`LIMIT ${Math.min(Math.trunc(count), Number.MAX_SAFE_INTEGER)}`);
}

function* warnings(): Program<string[]> {
  const [row] = yield raw('SELECT @@innodb_flush_log_at_trx_commit, @@max_allowed_packet');
  const [flushing, packet] = row!.map(Number);
  return [
    (flushing === 0 || flushing === 2) &&
      `innodb_flush_log_at_trx_commit is ${flushing}, so a power cut can lose the jobs pushed just before it.`,
    packet! < 16 * 1024 * 1024 &&
      `max_allowed_packet is ${packet}, so large jobs may be refused: set it to 16M or more.`,
  ].filter((warning) => warning !== false);
}
