import { forList } from './batches.js';
import type { Dialect } from './dialect.js';
import { NOTHING, numberOrNull, sql, textOf, type Program, type Sql } from './statement.js';

/** A job that carries a unique key. */
export interface Holder {
  id: string;
  key: string;
  queue: string;
  priority: number;
  attempts: number;
  createdAt: number;
  expiresAt: number | null;
  /** When it was read. */
  now: number;
}

export function hasLetGo({ attempts, expiresAt, now }: Holder): boolean {
  return attempts === 0 && expiresAt !== null && expiresAt <= now;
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
    (oneOf) => sql`
      SELECT id, unique_key, queue, priority, attempts, created_at, expires_at, ${dialect.now()} AS clock
      FROM ${dialect.jobsBy[by]}
      WHERE ${by === 'key' ? sql`unique_key ${oneOf} AND unique_key IS NOT NULL` : sql`id ${oneOf}`} ${lock}`,
  );
  return rows
    .filter((row) => row[1] !== null)
    .map((row) => ({
      id: textOf(row[0]),
      key: textOf(row[1]),
      queue: textOf(row[2]),
      priority: Number(row[3]),
      attempts: Number(row[4]),
      createdAt: Number(row[5]),
      expiresAt: numberOrNull(row[6]),
      now: Number(row[7]),
    }));
}

/** Takes the key from jobs that have let go of it, unless they have been given more time since. */
export function* freeKeys(dialect: Dialect, holders: readonly Holder[]): Program<void> {
  yield* forList(
    dialect,
    holders.map(({ id }) => id),
    (oneOf) => sql`UPDATE ${dialect.jobsBy.id} SET unique_key = NULL
      WHERE id ${oneOf} AND attempts = 0 AND expires_at <= ${dialect.now()}`,
  );
}
