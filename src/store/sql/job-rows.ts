import { hasEnded, isOrderedByPriority } from '../jobs.js';
import type { JobHeader, KeyHold, StoredJob, StoredState } from '../jobs.js';
import { Lines } from './lines.js';
import { raw, sql, textOf, textOrNull, type Row, type Sql } from './statement.js';

/**
 * States by their stored number. A running job is a pending row with a holder: no index covers the
 * holder or the lease, so a take moves no index entry, and a lapsed lease needs no recovery.
 *
 * One that was taken by its id is `admitted`, so that it leaves no dead entry among the pending
 * jobs. If its lease lapses, it is promoted to be one of them.
 */
const STATES = [
  'pending',
  'delayed',
  'waiting',
  'parked',
  'failed',
  'completed',
  'cancelled',
  'limited',
  'admitted',
] as const;

type RowState = (typeof STATES)[number] | 'running';

export const STATE_CODES = {
  ...Object.fromEntries(STATES.map((state, code) => [state, code])),
  running: 0,
} as Record<RowState, number>;

/** As literals, since a partial index is only used for a condition that the planner can read. */
export const STATE = Object.fromEntries(
  Object.entries(STATE_CODES).map(([state, code]) => [state, raw(String(code))]),
) as Record<RowState, Sql>;

export const HOLDS: readonly KeyHold[] = ['firm', 'untilTaken', 'firmUntilTaken', 'loose'];

export const HOLD_CODES = Object.fromEntries(HOLDS.map((hold, code) => [hold, code])) as Record<
  KeyHold,
  number
>;

/** The order index within a queue and state. */
export const IN_ORDER = raw('ORDER BY sort_rank, at, id');

/** The `sort_rank` column. */
export function rankOf(state: StoredState, priority: number): number {
  return isOrderedByPriority(state) ? 0 - priority : 0;
}

/**
 * The `expiry` column: `expires_at` for as long as the job can expire. An index with that condition
 * would cover the attempts, which every take changes.
 */
export function expiryOf(job: Pick<JobHeader, 'state' | 'attempts' | 'expiresAt'>): number | null {
  return job.attempts === 0 && !hasEnded(job) ? job.expiresAt : null;
}

/** 1 or 0. See `Remains.hasEntries`. */
export const HAS_ENTRIES = raw('CASE WHEN line IS NULL AND expiry IS NULL THEN 0 ELSE 1 END');

/** Jobs whose time has come, in a state that is ordered by time alone. */
export function reached(queue: string, state: Sql, now: Sql | number): Sql {
  return sql`queue = ${queue} AND state = ${state} AND sort_rank = 0 AND at <= ${now}`;
}

export function stateOf(code: unknown): StoredState {
  const state = STATES[Number(code)]!;
  return state === 'admitted' ? 'running' : state;
}

const tagged = (tag: string, column: string, value = column): string =>
  `CASE WHEN ${column} IS NOT NULL THEN concat('${tag}', ${value}) END`;

/**
 * Drivers pay by the column, so the short fields share one, a line each. Those that most jobs lack
 * start with a letter, and are left out when null. The holder is last, since it may have several lines.
 */
export function fieldsWith(token: string, attempts: string, holder: string): Sql {
  return raw(`concat_ws('\n', id, queue, ${token}, name, state, priority, ${attempts}, at, due_at, created_at,
  CASE WHEN is_limited + owns_records > 0 OR expires_at IS NOT NULL OR COALESCE(lane, line, key_name, tags, ${holder}) IS NOT NULL
  THEN concat_ws('\n', CASE WHEN is_limited = 1 THEN 'i' END, CASE WHEN owns_records = 1 THEN 'r' END, ${tagged('e', 'expires_at')},
  ${tagged('a', 'lane')}, ${tagged('n', 'line')}, ${tagged('k', 'key_name', 'key_hold, key_name')},
  ${tagged('g', 'tags')}, ${tagged('t', holder, 'taken_at')}, ${tagged('w', holder)}) END) AS fields`);
}

export const FIELDS = fieldsWith('token', 'attempts', 'held_by');

export const HEADER = sql`${FIELDS}, meta`;

export const JOB = sql`${HEADER}, data`;

/** What a row says beyond its job's header. */
export interface RowFacts {
  key: string | null;
  hold: KeyHold;
  ownsRecords: boolean;
  tags: string | null;
}

export interface ParsedRow {
  header: JobHeader;
  facts: Readonly<RowFacts>;
}

/** Jobs that were pushed together mostly differ only in their ids, so the last fields are remembered. */
let last: (ParsedRow & { fields: string }) | undefined;

/** Reads a row that starts with `FIELDS` or `HEADER`. */
export function parseRow(row: Row): ParsedRow {
  const text = textOf(row[0]);
  const idEnd = text.indexOf('\n');
  const fields = text.slice(idEnd + 1);
  if (fields !== last?.fields) last = parseFields(fields);
  return {
    header: { ...last.header, id: text.slice(0, idEnd), meta: textOrNull(row[1]) },
    facts: last.facts,
  };
}

export function toHeader(row: Row): JobHeader {
  return parseRow(row).header;
}

export function toJob(row: Row): StoredJob {
  return Object.assign(toHeader(row), { data: textOf(row[2]) });
}

function parseFields(fields: string): NonNullable<typeof last> {
  const lines = new Lines(fields);
  const facts: RowFacts = { key: null, hold: 'firm', ownsRecords: false, tags: null };
  const job: JobHeader = {
    id: '',
    queue: lines.next(),
    token: lines.next(),
    name: lines.next(),
    meta: null,
    state: stateOf(lines.nextInteger()),
    priority: lines.nextInteger(),
    attempts: lines.nextInteger(),
    at: lines.nextInteger(),
    dueAt: lines.nextInteger(),
    createdAt: lines.nextInteger(),
    expiresAt: null,
    hasKey: false,
    isLimited: false,
    lane: null,
    line: null,
    worker: null,
    takenAt: undefined,
  };
  while (lines.hasMore && job.worker === null) {
    const tag = lines.nextCharacter();
    if (tag === 'w') [job.state, job.worker] = ['running', lines.rest()];
    else if (tag === 't') job.takenAt = lines.nextInteger() || undefined;
    else if (tag === 'e') job.expiresAt = lines.nextInteger();
    else if (tag === 'a') job.lane = lines.next();
    else if (tag === 'n') job.line = lines.next();
    else if (tag === 'g') facts.tags = lines.next();
    else if (tag === 'k') {
      job.hasKey = true;
      facts.hold = HOLDS[Number(lines.nextCharacter())]!;
      facts.key = lines.next();
    } else {
      if (tag === 'i') job.isLimited = true;
      else facts.ownsRecords = true;
      lines.next();
    }
  }
  return { fields, header: job, facts };
}

/** A token counts up from here, so that a job stored again under an old id does not repeat old tokens. */
export function firstToken(): number {
  return Math.floor(Math.random() * 2 ** 30);
}
