import { groupBy } from '../../support/collections.js';
import { hasEnded, type JobChange, type JobHeader, type JobPatch } from '../jobs.js';
import { deleteRows, statementParts, inputOf, updateJobs, type Fields } from './batches.js';
import type { Move } from './cursors.js';
import type { ColumnType, Dialect, Remains } from './dialect.js';
import { expiryOf, FIELDS, HOLD_CODES, parseRow, rankOf, STATE_CODES } from './job-rows.js';
import type { RowFacts } from './job-rows.js';
import { deleteGroups } from './records.js';
import { lockRows, type LockedRows } from './row-locks.js';
import { removeTags } from './search.js';
import { removeEntries, saveEntries, SIDE_INDEXES } from './side-indexes.js';
import { join, NOTHING, raw, sql, type Program, type Row, type Sql, type Value } from './statement.js';

export type LockedJob = Omit<JobHeader, 'meta'> & RowFacts;

const COLUMN_TYPES = {
  state: 'number',
  sort_rank: 'number',
  at: 'number',
  due_at: 'number',
  attempts: 'number',
  meta: 'text',
  expires_at: 'number',
  expiry: 'number',
  key_name: 'text',
  key_hold: 'number',
  is_limited: 'number',
  lane: 'text',
  turn: 'number',
  line: 'text',
} satisfies Record<string, ColumnType>;

type Column = keyof typeof COLUMN_TYPES;

interface Update {
  id: string;
  values: Partial<Record<Column, Value>>;
}

export function lockJobs(dialect: Dialect, ids: Iterable<string>): Program<LockedRows<LockedJob>> {
  return lockRows(dialect, [...ids], FIELDS, (fields) => toLockedJob([fields]));
}

export function toLockedJob(row: Row): LockedJob & JobHeader {
  const { header, facts } = parseRow(row);
  return Object.assign(header, facts);
}

export function* deleteJobs(dialect: Dialect, jobs: readonly Remains[]): Program<void> {
  const ids = jobs.map(({ id }) => id);
  yield* deleteRows(dialect, 'jobs', ids);
  yield* deleteRemains(dialect, jobs);
}

export function* deleteRemains(dialect: Dialect, jobs: readonly Remains[]): Program<void> {
  const owners = jobs.filter((job) => job.ownsRecords).map(({ id }) => id);
  yield* deleteGroups(dialect, owners);
  yield* removeTags(dialect, jobs);
  const indexed = jobs.filter((job) => job.hasEntries).map(({ id }) => id);
  if (indexed.length > 0) for (const index of SIDE_INDEXES) yield* removeEntries(dialect, index, indexed);
}

/** Applies changes to jobs that are locked, and adds to `moves` those that workers should hear of. */
export function* applyChanges(
  dialect: Dialect,
  changes: readonly JobChange[],
  locked: Map<string, LockedJob>,
  moves: Move[],
): Program<void> {
  const deleted: Remains[] = [];
  const updates: Update[] = [];
  for (const { job, set } of changes) {
    const row = locked.get(job.id)!;
    const { id, queue, priority, ownsRecords, tags } = row;
    if (set) updates.push({ id, values: valuesFor(row, set) });
    else deleted.push({ id, ownsRecords, tags, hasEntries: row.line !== null || expiryOf(row) !== null });
    if (!set?.state || set.state === 'parked' || hasEnded({ state: set.state })) continue;
    moves.push({ queue, place: set.state === 'pending' ? { priority, at: set.at ?? row.at, id } : null });
  }
  yield* deleteJobs(dialect, deleted);
  // Updates of the same columns share a statement.
  for (const [columns, alike] of groupBy(updates, ({ values }) => Object.keys(values).join())) {
    if (columns === '') continue;
    for (const chunk of statementParts(
      alike,
      dialect.maxInputRows,
      ({ values }) => String(values.meta).length,
    ))
      yield update(dialect, chunk);
  }
  if (dialect.sideIndexes) yield* updateEntries(dialect, updates, locked);
}

function* updateEntries(
  dialect: Dialect,
  updates: readonly Update[],
  locked: Map<string, LockedJob>,
): Program<void> {
  const idsWhere = (test: (values: Update['values'], before: LockedJob) => boolean): string[] =>
    updates.filter(({ id, values }) => test(values, locked.get(id)!)).map(({ id }) => id);
  const moved = idsWhere(({ line, due_at: dueAt }, before) =>
    line === undefined || line === before.line ? before.line !== null && dueAt !== undefined : line !== null,
  );
  yield* saveEntries(dialect, 'line', moved);
  yield* removeEntries(
    dialect,
    'line',
    idsWhere(({ line }, before) => line === null && before.line !== null),
  );
  yield* saveEntries(
    dialect,
    'expiry',
    idsWhere(({ expiry }) => typeof expiry === 'number'),
  );
  yield* removeEntries(
    dialect,
    'expiry',
    idsWhere(({ expiry }) => expiry === null),
  );
}

function valuesFor(row: LockedJob, set: JobPatch): Update['values'] {
  const { state = row.state, attempts = row.attempts, expiresAt = row.expiresAt } = set;
  const expiry = expiryOf({ state, attempts, expiresAt });
  const hold = set.key?.hold ?? set.keyHold;
  const values: Update['values'] = {};
  if (set.state) [values.state, values.sort_rank] = [STATE_CODES[state], rankOf(state, row.priority)];
  if (set.at !== undefined) values.at = set.at;
  if (set.dueAt !== undefined) values.due_at = set.dueAt;
  if (set.attempts !== undefined) values.attempts = attempts;
  if (set.meta !== undefined) values.meta = set.meta;
  if (set.expiresAt !== undefined) values.expires_at = expiresAt;
  if (expiry !== expiryOf(row)) values.expiry = expiry;
  if (set.key !== undefined) values.key_name = set.key?.name ?? null;
  if (hold) values.key_hold = HOLD_CODES[hold];
  if (set.isLimited !== undefined) values.is_limited = Number(set.isLimited);
  if (set.lane !== undefined) [values.lane, values.turn] = [set.lane?.name ?? null, set.lane?.turn ?? null];
  if (set.line !== undefined) values.line = set.line;
  return values;
}

function update(dialect: Dialect, updates: readonly Update[]): Sql {
  const columns = Object.keys(updates[0]!.values) as Column[];
  const fields: Fields<Update, string> = { id: ['text', ({ id }) => id] };
  for (const column of columns) fields[column] = [COLUMN_TYPES[column], ({ values }) => values[column]!];
  const input = inputOf(dialect, updates, fields);

  const assignments = columns.map((column) => sql`${raw(column)} = ${input.values[column]!}`);
  if (columns.includes('state'))
    assignments.push(raw('token = token + 1, held_by = NULL, lease_ends_at = 0'));
  const isMove = columns.includes('state') || columns.includes('due_at');
  const note = (isMove && dialect.noteMove?.()) || NOTHING;
  return updateJobs(
    dialect,
    { ...input, values: { id: input.values.id! } },
    sql`${join(assignments)}${note}`,
  );
}
