import { DrayqError } from '../../support/errors.js';
import type { StoreSettings } from '../contract.js';
import { STATE_CODES } from '../sql/job-rows.js';

export interface Names {
  prefix: string;
  schema: string | undefined;
  jobs: string;
  records: string;
  meta: string;
  exchange: string;
}

export const NOW = 'floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint';

/**
 * A queue's size changes faster than its statistics, and every statement here is meant to follow an
 * index. Left to itself the planner scans and sorts a table that it last saw small, or has never seen.
 */
export const PLANNER_SETTINGS = ['seqscan', 'bitmapscan', 'sort']
  .map((method) => `enable_${method} = off`)
  .concat('jit = off');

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
    meta: name('meta'),
    exchange: name('exchange'),
  };
}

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
    `CREATE INDEX IF NOT EXISTS ${prefix}_jobs_lane ON ${jobs} (lane, priority DESC, at, id) WHERE state = ${STATE_CODES.parked} AND lane IS NOT NULL`,
    `CREATE UNIQUE INDEX IF NOT EXISTS ${prefix}_jobs_key ON ${jobs} (unique_key) WHERE unique_key IS NOT NULL`,
    `CREATE TABLE IF NOT EXISTS ${records} (name text COLLATE "C" PRIMARY KEY, expires_at bigint, value text) WITH (fillfactor = 50)`,
    `CREATE INDEX IF NOT EXISTS ${prefix}_records_expiry ON ${records} (expires_at) WHERE expires_at IS NOT NULL`,
    `CREATE TABLE IF NOT EXISTS ${meta} (name text PRIMARY KEY, value text NOT NULL)`,
    `INSERT INTO ${meta} VALUES ('version', '0'), ('identity', gen_random_uuid()::text) ON CONFLICT DO NOTHING`,
  ];
}
