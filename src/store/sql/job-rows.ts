import type { StoredJob, StoredState } from '../jobs.js';
import { numberOrNull, raw, sql, textOf, textOrNull, type Row, type Sql } from './statement.js';

/**
 * States by their stored number. A running job is a pending row with a worker: no index covers
 * the worker or the lease, so a take moves no index entry, and a lapsed lease needs no recovery.
 */
const STATES = ['pending', 'delayed', 'waiting', 'parked', 'failed', 'completed'] as const;

export const STATE_CODES: Record<StoredState, number> = {
  pending: 0,
  running: 0,
  delayed: 1,
  waiting: 2,
  parked: 3,
  failed: 4,
  completed: 5,
};

/** As literals, since a partial index is only used for a condition that the planner can read. */
export const STATE = Object.fromEntries(
  Object.entries(STATE_CODES).map(([state, code]) => [state, raw(String(code))]),
) as Record<StoredState, Sql>;

/** The order index within a queue and state. `sort_rank` is minus the priority while pending, else 0. */
export const IN_ORDER = raw('ORDER BY sort_rank, at, id');

/** Jobs whose time has come, in a state that is ordered by time alone. */
export function reached(queue: string, state: Sql, now: Sql | number): Sql {
  return sql`queue = ${queue} AND state = ${state} AND sort_rank = 0 AND at <= ${now}`;
}

/** Only these are promoted by one take, so that a flood of due jobs does not stall it. */
export const MAX_PROMOTED = 10_000;

export function jobColumns(data: Sql): Sql {
  return sql`id, queue, token, name, ${data}, meta, state, priority, attempts, at, due_at, created_at, expires_at, lane, worker`;
}

export const JOB_COLUMNS = jobColumns(raw('data'));

export function stateOf(code: unknown, isHeld: boolean): StoredState {
  return isHeld ? 'running' : STATES[Number(code)]!;
}

export function toJob(row: Row): StoredJob {
  return {
    id: textOf(row[0]),
    queue: textOf(row[1]),
    token: String(row[2]),
    name: textOf(row[3]),
    data: textOf(row[4]),
    meta: textOrNull(row[5]),
    state: stateOf(row[6], row[14] !== null),
    priority: Number(row[7]),
    attempts: Number(row[8]),
    at: Number(row[9]),
    dueAt: Number(row[10]),
    createdAt: Number(row[11]),
    expiresAt: numberOrNull(row[12]),
    lane: textOrNull(row[13]),
    worker: textOrNull(row[14]),
  };
}

/** A token counts up from here, so that a job stored again under an old id does not repeat old tokens. */
export function firstToken(): number {
  return Math.floor(Math.random() * 2 ** 30);
}
