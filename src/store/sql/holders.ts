import type { JobHeader, KeyHold } from '../jobs.js';
import { forList } from './batches.js';
import type { Dialect } from './dialect.js';
import { FIELDS, HOLD_CODES, parseRow } from './job-rows.js';
import { NOTHING, raw, sql, type Program, type Sql } from './statement.js';

/** A job that carries a unique key. */
export interface Holder extends Omit<JobHeader, 'meta'> {
  key: string;
  hold: KeyHold;
  tags: string | null;
  /** When it was read. */
  now: number;
}

export function hasLetGo(holder: Pick<Holder, 'hold' | 'attempts' | 'expiresAt' | 'now'>): boolean {
  const { hold, attempts, expiresAt, now } = holder;
  return hold === 'loose' || (attempts === 0 && expiresAt !== null && expiresAt <= now);
}

/** Finds the jobs that carry a key, by their keys or by their ids. */
export function* findHolders(
  dialect: Dialect,
  by: 'key' | 'id',
  values: readonly string[],
  lock: Sql = NOTHING,
): Program<Holder[]> {
  const rows = yield* forList(
    dialect,
    values,
    (oneOf) => sql`SELECT ${FIELDS}, ${dialect.now} AS clock FROM ${dialect.jobsBy[by]}
      WHERE ${by === 'key' ? sql`key_name ${oneOf} AND key_name IS NOT NULL` : sql`id ${oneOf}`} ${lock}`,
  );
  return rows.flatMap(([fields, clock]) => {
    const { header: job, facts } = parseRow([fields]);
    return facts.key === null
      ? []
      : Object.assign(job, { key: facts.key, hold: facts.hold, tags: facts.tags, now: Number(clock) });
  });
}

/** Takes the key from jobs that have let go of it, unless they have got hold of it again since. */
export function* freeKeys(dialect: Dialect, ids: readonly string[]): Program<void> {
  yield* forList(
    dialect,
    ids,
    (oneOf) => sql`UPDATE ${dialect.jobsBy.id} SET key_name = NULL WHERE id ${oneOf}
      AND (key_hold = ${raw(String(HOLD_CODES.loose))} OR (attempts = 0 AND expires_at <= ${dialect.now}))`,
  );
}
