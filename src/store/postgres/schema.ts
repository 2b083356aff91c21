import { DrayqError } from '../../support/errors.js';
import type { StoreSettings } from '../contract.js';
import { MAX_INBOX_BYTES } from '../sql/inbox.js';
import { RENAMED_COLUMNS, upgradeRows } from '../sql/upgrade.js';
import { MOVED_WITHIN } from './bookmarks.js';

export interface Names {
  prefix: string;
  schema: string | undefined;
  jobs: string;
  records: string;
  tags: string;
  name_groups: string;
  meta: string;
  inbox: string;
  take: string;
  /** Format 1's function. */
  exchange: string;
}

export const NOW = 'floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint';
export const NOW_IN_MICROSECONDS = 'round(extract(epoch FROM statement_timestamp()) * 1000000)::bigint';

/**
 * A queue's size changes faster than its statistics, and every statement here is meant to follow an
 * index. Left to itself the planner scans and sorts a table that it last saw small, or has never seen.
 */
export const PLANNER_SETTINGS = {
  enable_seqscan: 'off',
  enable_bitmapscan: 'off',
  enable_sort: 'off',
  jit: 'off',
};

export function namesOf({ prefix, schema }: StoreSettings): Names {
  if (schema !== undefined && (typeof schema !== 'string' || !/^[A-Za-z_][\w-]{0,62}$/.test(schema))) {
    throw new DrayqError(
      `schema is ${JSON.stringify(schema)}. Use up to 63 letters, digits, underscores and hyphens, starting with a letter.`,
    );
  }
  const name = (suffix: string): string => `${schema ? `"${schema}".` : ''}${prefix}_${suffix}`;
  return {
    prefix,
    schema,
    jobs: name('jobs'),
    records: name('records'),
    tags: name('tags'),
    name_groups: name('name_groups'),
    meta: name('meta'),
    inbox: name('inbox'),
    take: name('take'),
    exchange: name('exchange'),
  };
}

/** The tables as format 1 has them. */
export function createTables({ prefix, schema, jobs, records, meta }: Names): string[] {
  // IF NOT EXISTS would need the right to create a schema even where it is there already.
  const createSchema = `DO $$ BEGIN IF to_regnamespace('"${schema}"') IS NULL THEN CREATE SCHEMA "${schema}"; END IF; END $$`;
  return [
    ...(schema ? [createSchema] : []),
    `-- Pages are left half empty, so that taking a job writes its row in place and touches no index.
CREATE TABLE IF NOT EXISTS ${jobs} (
  at bigint NOT NULL,
  lease_until bigint NOT NULL DEFAULT 0,
  token bigint NOT NULL,
  due_at bigint NOT NULL,
  created_at bigint NOT NULL,
  attempts bigint NOT NULL DEFAULT 0,
  sort_rank integer NOT NULL,
  priority integer NOT NULL,
  state smallint NOT NULL,
  until_taken smallint NOT NULL,
  has_records smallint NOT NULL DEFAULT 0,
  id text COLLATE "C" PRIMARY KEY,
  queue text COLLATE "C" NOT NULL,
  name text NOT NULL,
  expires_at bigint,
  worker text,
  lane text COLLATE "C",
  unique_key text COLLATE "C",
  meta text,
  data text NOT NULL
) WITH (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.05)`,
    `-- lz4 is several times as fast as the default, in the builds that have it.
DO $$ BEGIN
  EXECUTE 'ALTER TABLE ${jobs} ALTER data SET COMPRESSION lz4';
EXCEPTION WHEN feature_not_supported OR syntax_error THEN NULL;
END $$`,
    `-- The condition always holds. It keeps the planner from using this index to look for an id.
CREATE INDEX IF NOT EXISTS ${prefix}_jobs_order ON ${jobs} (queue, state, sort_rank, at, id) WHERE queue IS NOT NULL`,
    `CREATE TABLE IF NOT EXISTS ${records} (name text COLLATE "C" PRIMARY KEY, expires_at bigint, value text) WITH (fillfactor = 50)`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_records_expiry ON ${records} (expires_at) WHERE expires_at IS NOT NULL`,
    `CREATE TABLE IF NOT EXISTS ${meta} (name text PRIMARY KEY, value text NOT NULL)`,
    `INSERT INTO ${meta} VALUES ('version', '0'), ('identity', gen_random_uuid()::text) ON CONFLICT DO NOTHING`,
  ];
}

export function upgradeTables(names: Names): string[] {
  const { prefix, schema, jobs, records, exchange } = names;
  // Without \u escapes, some of which PostgreSQL refuses to parse.
  const json = `CAST(replace(meta, chr(92) || 'u', chr(92) || 'n') AS json)`;
  const renames = RENAMED_COLUMNS.map(
    ({ table, from, to }) => `ALTER TABLE ${names[table]} RENAME ${from} TO ${to};`,
  );
  return [
    `DO $$ BEGIN
  IF EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = '${jobs}'::regclass AND attname = 'until_taken') THEN
    ${renames.join('\n    ')}
    ALTER TABLE ${jobs} ADD is_limited smallint NOT NULL DEFAULT 0, ADD turn bigint, ADD line text COLLATE "C", ADD expiry bigint;
    -- The WAL has a row up to the last column that changed, so what a take writes has to stand before the data.
    ALTER TABLE ${jobs} RENAME expires_at TO taken_at;
    ALTER TABLE ${jobs} ADD moved_in xid8, ADD expires_at bigint, ADD tags text COLLATE "C", ADD name_group integer;
    UPDATE ${jobs} SET expires_at = taken_at, taken_at = NULL WHERE taken_at IS NOT NULL;
    ALTER TABLE ${jobs} ALTER moved_in SET DEFAULT pg_current_xact_id();
    ALTER TABLE ${records} ADD written_at bigint NOT NULL DEFAULT 0,
      DROP CONSTRAINT ${prefix}_records_pkey, ADD PRIMARY KEY (name, written_at);
    DROP INDEX IF EXISTS ${schema ? `"${schema}".` : ''}${prefix}_jobs_lane;
    DROP FUNCTION IF EXISTS ${exchange};
  END IF;
END $$`,
    ...upgradeRows({
      ...names,
      now: NOW,
      slot: `${json} ->> 'slot'`,
      lastReason: `${json} -> 'failures' -> -1 ->> 'reason'`,
    }),
    `CREATE TABLE IF NOT EXISTS ${names.inbox} (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  job text NOT NULL,
  data text CHECK (octet_length(data) <= ${MAX_INBOX_BYTES}),
  queue text,
  run_at timestamptz
)`,
    `CREATE UNIQUE INDEX IF NOT EXISTS ${prefix}_jobs_key ON ${jobs} (key_name) WHERE key_name IS NOT NULL`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_lane ON ${jobs} (lane, (0 - priority), turn, id) WHERE lane IS NOT NULL`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_line ON ${jobs} (line, (0 - priority), due_at, id) WHERE line IS NOT NULL`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_expiry ON ${jobs} (expiry) WHERE expiry IS NOT NULL`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_name ON ${jobs} (name COLLATE "C", id) WHERE name_group IS NULL`,
    `-- Each entry of these has an id, so to look for duplicates before each page split only takes time.
ALTER INDEX ${jobs}_order SET (deduplicate_items = off)`,
    `ALTER INDEX ${jobs}_name SET (deduplicate_items = off)`,
    `CREATE TABLE IF NOT EXISTS ${names.name_groups} (
  name text COLLATE "C" PRIMARY KEY,
  first_id text COLLATE "C" NOT NULL,
  last_id text COLLATE "C" NOT NULL,
  size integer NOT NULL,
  number integer NOT NULL
)`,
    `CREATE TABLE IF NOT EXISTS ${names.tags} (name text COLLATE "C" PRIMARY KEY)`,
    ...Object.entries(MOVED_WITHIN).map(
      ([list, name]) =>
        `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_${list}_moves ON ${jobs} (${name}, moved_in) WHERE ${name} IS NOT NULL`,
    ),
  ];
}
