import type { NewJob } from '../jobs.js';
import { shelfFor, shelvedTags } from '../shelves.js';
import { fromWhere, inputOf, statementParts } from './batches.js';
import type { Dialect } from './dialect.js';
import { firstToken, HOLD_CODES, STATE, STATE_CODES } from './job-rows.js';
import { LARGEST_GROUP, nameGroupOf, type NameGroup } from './name-groups.js';
import { NOTHING, raw, sql, type Program, type Sql } from './statement.js';

export interface Clock {
  now: Sql;
  turn: Sql;
}

const PLAIN_FIELDS = {
  id: ['text', (job: NewJob) => job.id],
  queue: ['text', (job: NewJob) => job.queue],
  name: ['text', (job: NewJob) => job.name],
  data: ['text', (job: NewJob) => job.data],
  meta: ['text', (job: NewJob) => job.meta],
  priority: ['number', (job: NewJob) => job.priority],
  key: ['text', (job: NewJob) => job.key?.name ?? null],
  hold: ['number', (job: NewJob) => (job.key ? HOLD_CODES[job.key.hold] : 0)],
} as const;

const allFields = (shelf: number) =>
  ({
    ...PLAIN_FIELDS,
    dueAt: ['number', (job: NewJob) => job.dueAt],
    delay: ['number', (job: NewJob) => job.delay],
    expiresIn: ['number', (job: NewJob) => job.expiresIn],
    lane: ['text', (job: NewJob) => job.lane],
    tags: ['text', (job: NewJob) => shelvedTags(job, shelf)],
    isLimited: ['number', (job: NewJob) => Number(job.isLimited)],
    stateIfDue: [
      'number',
      (job: NewJob) => STATE_CODES[job.isParked ? 'parked' : job.isLimited ? 'limited' : 'pending'],
    ],
  }) as const;

type AllFields = ReturnType<typeof allFields>;

const PLAIN_COLUMNS = raw(
  'id, queue, name, data, meta, priority, key_name, key_hold, token, created_at, state, sort_rank, at, due_at',
);

const GROUP_COLUMN = raw(', name_group');
/** A plain job is in no list that has bookmarks, and each update of a row pays for its indexed values. */
const NO_MOVE = [raw(', moved_in'), raw(', NULL')] as const;

export function sizeOfJob(job: Pick<NewJob, 'data' | 'meta'>): number {
  return job.data.length + (job.meta?.length ?? 0);
}

/** The parts of a list that each fit one statement. */
export function insertable(dialect: Dialect, jobs: readonly NewJob[]): (readonly NewJob[])[] {
  return statementParts(jobs, dialect.maxInputRows, sizeOfJob);
}

/** Stores the jobs whose id and key are free, and passes over the others. */
export function* insertJobs(dialect: Dialect, jobs: readonly NewJob[], clock: Clock): Program<void> {
  for (const many of statementParts(jobs, LARGEST_GROUP)) {
    const group = nameGroupOf(dialect, many);
    if (group) yield group.insert;
    for (const part of insertable(dialect, many)) yield insertion(dialect, part, clock, { group });
  }
}

interface Terms {
  group: NameGroup | undefined;
  onConflict?: Sql;
  onlyIf?: Sql | undefined;
}

/** For jobs that fit one statement. */
export function insertion(
  dialect: Dialect,
  jobs: readonly NewJob[],
  { now, turn }: Clock,
  { group, onConflict = dialect.onConflict.skipJob, onlyIf }: Terms,
): Sql {
  const isAllPlain = jobs.every(isPlain);
  const fields = isAllPlain ? (PLAIN_FIELDS as AllFields) : allFields(shelfFor(jobs, dialect.tagShelves));
  const { source, from, values: job } = inputOf(dialect, jobs, fields);
  const [unmoved, noMove] = dialect.noteMove ? NO_MOVE : [NOTHING, NOTHING];
  const moreColumns = isAllPlain ? unmoved : raw(', expires_at, expiry, is_limited, tags, lane, turn');
  const place = isAllPlain
    ? sql`${STATE.pending}, 0 - ${job.priority}, ${now}, ${now}${noMove}`
    : placeOf(job, { now, turn });
  const grouping = group ? sql`, ${dialect.typed(group.number, 'number')}` : NOTHING;
  const row = sql`${job.id}, ${job.queue}, ${job.name}, ${job.data}, ${job.meta}, ${job.priority}, ${job.key}, ${job.hold},
    ${dialect.typed(firstToken(), 'number')}, ${now}, ${place}${grouping}`;
  // MySQL takes a while to plan even a SELECT from nothing.
  const rows =
    source || onlyIf
      ? sql`SELECT ${row} ${onlyIf ? fromWhere({ source }, onlyIf) : from}`
      : sql`VALUES (${row})`;
  return sql`INSERT INTO ${dialect.jobs} (${PLAIN_COLUMNS}${moreColumns}${group ? GROUP_COLUMN : NOTHING}) ${rows} ${onConflict}`;
}

/** Most jobs are, and their statement is much quicker to plan. */
function isPlain({ dueAt, delay, expiresIn, lane, isLimited, isParked, tags }: NewJob): boolean {
  return (
    !tags?.length &&
    dueAt === null &&
    delay === 0 &&
    expiresIn === null &&
    lane === null &&
    !isLimited &&
    !isParked
  );
}

/** The columns from `state` on. */
function placeOf(job: Record<keyof AllFields, Sql>, { now, turn }: Clock): Sql {
  const dueAt = sql`COALESCE(${job.dueAt}, ${now} + ${job.delay})`;
  const isParked = sql`${job.stateIfDue} = ${STATE.parked}`;
  return sql`CASE WHEN ${isParked} OR ${dueAt} <= ${now} THEN ${job.stateIfDue} ELSE ${STATE.delayed} END,
    CASE WHEN ${isParked} OR ${dueAt} > ${now} THEN 0 ELSE 0 - ${job.priority} END,
    ${dueAt}, ${dueAt}, ${dueAt} + ${job.expiresIn}, ${dueAt} + ${job.expiresIn},
    ${job.isLimited}, ${job.tags}, ${job.lane}, CASE WHEN ${job.lane} IS NOT NULL THEN ${turn} END`;
}
