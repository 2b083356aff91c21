import type { NewJob } from '../jobs.js';
import { statementParts, inputOf } from './batches.js';
import type { Dialect } from './dialect.js';
import { firstToken, STATE } from './job-rows.js';
import { sql, type Sql } from './statement.js';

const FIELDS = {
  id: ['text', (job: NewJob) => job.id],
  queue: ['text', (job: NewJob) => job.queue],
  name: ['text', (job: NewJob) => job.name],
  data: ['text', (job: NewJob) => job.data],
  meta: ['text', (job: NewJob) => job.meta],
  priority: ['number', (job: NewJob) => job.priority],
  dueAt: ['number', (job: NewJob) => job.dueAt],
  delay: ['number', (job: NewJob) => job.delay],
  expiresIn: ['number', (job: NewJob) => job.expiresIn],
  lane: ['text', (job: NewJob) => job.lane],
  key: ['text', (job: NewJob) => job.key?.name ?? null],
  untilTaken: ['number', (job: NewJob) => (job.key?.untilTaken ? 1 : 0)],
} as const;

export function sizeOfJob(job: NewJob): number {
  return job.data.length + (job.meta?.length ?? 0);
}

/** The parts of a list that each fit one statement. */
export function insertable(dialect: Dialect, jobs: readonly NewJob[]): (readonly NewJob[])[] {
  return statementParts(jobs, dialect.maxInputRows, sizeOfJob);
}

/** Stores the jobs whose id and key are free, and passes over the others. */
export function insertJobs(
  dialect: Dialect,
  jobs: readonly NewJob[],
  now: Sql,
  onConflict = dialect.onConflict.skipJob,
): Sql {
  const { from, values: job } = inputOf(dialect, jobs, FIELDS);
  const { state, rank, at, dueAt } = jobs.every(isDueNow)
    ? { state: STATE.pending, rank: sql`0 - ${job.priority}`, at: now, dueAt: now }
    : placeOf(job, now);
  return sql`INSERT INTO ${dialect.jobs}
    (id, queue, name, data, meta, priority, lane, unique_key, until_taken, token, created_at, state, sort_rank, at, due_at, expires_at)
    SELECT ${job.id}, ${job.queue}, ${job.name}, ${job.data}, ${job.meta}, ${job.priority}, ${job.lane},
      ${job.key}, ${job.untilTaken}, ${dialect.typed(firstToken(), 'number')}, ${now},
      ${state}, ${rank}, ${at}, ${dueAt}, ${dueAt} + ${job.expiresIn}
    ${from} ${onConflict}`;
}

/** Most jobs are, and their statement is much quicker to plan. */
function isDueNow(job: NewJob): boolean {
  return job.dueAt === null && job.delay === 0 && job.lane === null;
}

function placeOf(
  job: Record<keyof typeof FIELDS, Sql>,
  now: Sql,
): Record<'state' | 'rank' | 'at' | 'dueAt', Sql> {
  const dueAt = sql`COALESCE(${job.dueAt}, ${now} + ${job.delay})`;
  const isPending = sql`${job.lane} IS NULL AND ${dueAt} <= ${now}`;
  return {
    state: sql`CASE WHEN ${isPending} THEN ${STATE.pending} WHEN ${job.lane} IS NULL THEN ${STATE.delayed} ELSE ${STATE.parked} END`,
    rank: sql`CASE WHEN ${isPending} THEN 0 - ${job.priority} ELSE 0 END`,
    at: sql`CASE WHEN ${job.lane} IS NULL THEN ${dueAt} ELSE ${now} END`,
    dueAt,
  };
}
