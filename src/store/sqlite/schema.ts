import { MAX_INBOX_BYTES } from '../sql/inbox.js';
import { RENAMED_COLUMNS, upgradeRows } from '../sql/upgrade.js';

/** SQLite asks the operating system, so a process that fakes its own time changes no job's. */
export const NOW = `CAST(round(unixepoch('subsec') * 1000) AS INTEGER)`;

/** The tables as format 1 has them. */
export function createTables(prefix: string): string[] {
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
    `CREATE TABLE IF NOT EXISTS ${prefix}_records (name TEXT NOT NULL PRIMARY KEY, expires_at INTEGER, value TEXT)`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_records_expiry ON ${prefix}_records (expires_at) WHERE expires_at IS NOT NULL`,
    `CREATE TABLE IF NOT EXISTS ${prefix}_meta (name TEXT NOT NULL PRIMARY KEY, value TEXT NOT NULL)`,
    `INSERT OR IGNORE INTO ${prefix}_meta VALUES ('version', '0'), ('identity', lower(hex(randomblob(16))))`,
  ];
}

/** These cannot be run twice, and need not be: SQLite undoes a migration that is cut short. */
export function upgradeTables(prefix: string): string[] {
  const jobs = `${prefix}_jobs`;
  const columns = [
    'is_limited INTEGER NOT NULL DEFAULT 0',
    'turn INTEGER',
    'line TEXT',
    'expiry INTEGER',
    'taken_at INTEGER',
    'tags TEXT',
    'name_group INTEGER',
  ];
  return [
    `DROP INDEX IF EXISTS ${jobs}_lane`,
    ...RENAMED_COLUMNS.map(({ table, from, to }) => `ALTER TABLE ${prefix}_${table} RENAME ${from} TO ${to}`),
    ...columns.map((column) => `ALTER TABLE ${jobs} ADD ${column}`),
    ...upgradeRows({
      jobs,
      records: `${prefix}_records`,
      meta: `${prefix}_meta`,
      now: NOW,
      slot: `json_extract(meta, '$.slot')`,
      lastReason: `json_extract(meta, '$.failures[#-1].reason')`,
    }),
    `CREATE UNIQUE INDEX IF NOT EXISTS ${jobs}_key ON ${jobs} (key_name) WHERE key_name IS NOT NULL`,
    `CREATE INDEX ${jobs}_lane ON ${jobs} (lane, priority DESC, turn, id) WHERE lane IS NOT NULL`,
    `CREATE INDEX ${jobs}_line ON ${jobs} (line, priority DESC, due_at, id) WHERE line IS NOT NULL`,
    `CREATE INDEX ${jobs}_expiry ON ${jobs} (expiry) WHERE expiry IS NOT NULL`,
    `CREATE TABLE ${prefix}_inbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  job TEXT NOT NULL,
  data TEXT CHECK (length(CAST(data AS BLOB)) <= ${MAX_INBOX_BYTES}),
  queue TEXT,
  run_at
)`,
    `CREATE INDEX ${jobs}_name ON ${jobs} (name, id) WHERE name_group IS NULL`,
    `CREATE TABLE ${prefix}_name_groups (
  name TEXT NOT NULL PRIMARY KEY,
  first_id TEXT NOT NULL,
  last_id TEXT NOT NULL,
  size INTEGER NOT NULL,
  number INTEGER NOT NULL
) WITHOUT ROWID`,
    `CREATE TABLE ${prefix}_tags (name TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID`,
    `INSERT OR IGNORE INTO ${prefix}_meta VALUES ('turn', '0')`,
  ];
}
