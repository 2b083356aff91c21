// The part of the migration to format 2 that is the same on every database.
import { STATE_CODES } from './job-rows.js';

const WEEK = 7 * 24 * 60 * 60 * 1000;

/**
 * Every statement of drayq 0.1 that touches a job or a record names one of these columns. So a process
 * that is still running fails, and neither stores nor misreads anything.
 */
export const RENAMED_COLUMNS = [
  { table: 'jobs', from: 'worker', to: 'held_by' },
  { table: 'jobs', from: 'lease_until', to: 'lease_ends_at' },
  { table: 'jobs', from: 'unique_key', to: 'key_name' },
  { table: 'jobs', from: 'until_taken', to: 'key_hold' },
  { table: 'jobs', from: 'has_records', to: 'owns_records' },
  { table: 'records', from: 'value', to: 'content' },
] as const;

export interface Upgrading {
  jobs: string;
  records: string;
  meta: string;
  now: string;
  /** Read from a job's meta. */
  slot: string;
  lastReason: string;
}

/** Each can be run again, and does nothing to tables of a later format. MySQL assigns in order. */
export function upgradeRows({ jobs, records, meta, now, slot, lastReason }: Upgrading): string[] {
  const { pending, delayed, waiting, parked, failed, cancelled, limited } = STATE_CODES;
  const isOld = `(SELECT value FROM ${meta} WHERE name = 'version') = '1'`;
  // Past a rate limit, only its meta names a job's lane.
  const isOrdered = `state < ${failed} AND is_limited = 0 AND meta LIKE '%"isOrdered":true%'
  AND (lane IS NOT NULL OR meta LIKE '%"slot":%')`;
  const isDue = `(state = ${pending} OR (state = ${parked} AND lane LIKE 'r:%'))`;
  return [
    `DELETE FROM ${jobs} WHERE queue = '$limits' AND ${isOld}`,
    `DELETE FROM ${records} WHERE name >= '$gates ' AND name < '$gates!' AND ${isOld}`,
    `UPDATE ${records} SET name = '$queues control' WHERE name = '$control workers' AND ${isOld}`,
    `-- The job that is next for a rate limit has slept until its turn. Now it waits with the others.
UPDATE ${jobs} SET state = ${parked}, at = due_at WHERE state = ${waiting} AND lane LIKE 'r:%' AND ${isOld}`,
    `-- A running job has no permit to hold up its key with, so an ordered one waits out its lease in its lane.
UPDATE ${jobs} SET state = ${delayed}, sort_rank = 0, at = lease_ends_at, lease_ends_at = 0, held_by = NULL
WHERE held_by IS NOT NULL AND ${isOrdered} AND ${isOld}`,
    `-- Ordered jobs keep their lane, and with it their order.
UPDATE ${jobs} SET
  is_limited = 1,
  turn = CASE WHEN state = ${parked} AND lane LIKE 'c:%' THEN at * 1000 ELSE 0 END,
  sort_rank = CASE WHEN ${isDue} THEN 0 - priority ELSE sort_rank END,
  state = CASE WHEN ${isDue} THEN ${limited} ELSE state END,
  lane = COALESCE(CASE WHEN meta LIKE '%"slot":%' THEN ${slot} END, lane)
WHERE ${isOrdered} AND ${isOld}`,
    `-- Workers give the others their limits when they meet them.
UPDATE ${jobs} SET
  lane = NULL,
  sort_rank = CASE WHEN state = ${parked} THEN 0 - priority ELSE sort_rank END,
  state = CASE WHEN state = ${parked} THEN ${pending} ELSE state END
WHERE lane IS NOT NULL AND is_limited = 0 AND ${isOld}`,
    `UPDATE ${jobs} SET state = ${cancelled}, at = ${now} + ${WEEK}
WHERE state = ${failed} AND ${isOld}
  AND CASE WHEN meta LIKE '%"reason":"cancelled"%' THEN ${lastReason} END = 'cancelled'`,
    `UPDATE ${jobs} SET expiry = expires_at
WHERE expires_at IS NOT NULL AND attempts = 0 AND (state < ${failed} OR state = ${limited}) AND ${isOld}`,
  ];
}
