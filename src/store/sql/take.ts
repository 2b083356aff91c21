import type { Exchanged, Take } from '../contract.js';
import { NEVER, type TakenJob } from '../jobs.js';
import type { RecordRef } from '../records.js';
import { statementParts, forList } from './batches.js';
import type { Cursor } from './cursors.js';
import type { Dialect } from './dialect.js';
import { IN_ORDER, MAX_PROMOTED, reached, STATE } from './job-rows.js';
import { nameOf } from './records.js';
import { join, NOTHING, raw, sql, textOf, textOrNull } from './statement.js';
import type { Program, Row, Sql } from './statement.js';

const TIMED_STATES = [STATE.delayed, STATE.waiting];
const QUEUES_PER_LOOK = 100;

const orDash = (column: string): string =>
  `CASE WHEN ${column} IS NULL THEN '-' ELSE concat('=', ${column}) END`;

/**
 * What `toTakenJob` reads, as it is before the take. Drivers pay by the column, so the short fields
 * share one, a line each.
 */
export const TAKEN_COLUMNS = `concat_ws('\n', id, queue, token, name, priority, attempts, at, due_at, created_at,
  ${orDash('expires_at')}, ${orDash('lane')}, CASE WHEN worker IS NULL THEN 0 ELSE 1 END) AS fields, data, meta`;

/** The assignments of a take. MySQL applies them in order, so the key comes before the attempts. */
export function holding(worker: Sql, now: Sql, leaseUntil: Sql): Sql {
  return sql`unique_key = CASE WHEN until_taken = 1 OR (attempts = 0 AND expires_at <= ${now}) THEN NULL ELSE unique_key END,
    attempts = attempts + 1, token = token + 1, worker = ${worker}, lease_until = ${leaseUntil}`;
}

export function toTakenJob(row: Row, worker: string): TakenJob {
  const fields = textOf(row[0]).split('\n');
  return {
    id: fields[0]!,
    queue: fields[1]!,
    token: String(Number(fields[2]) + 1),
    name: fields[3]!,
    data: textOf(row[1]),
    meta: textOrNull(row[2]),
    state: 'running',
    priority: Number(fields[4]),
    attempts: Number(fields[5]) + 1,
    at: Number(fields[6]),
    dueAt: Number(fields[7]),
    createdAt: Number(fields[8]),
    expiresAt: fields[9] === '-' ? null : Number(fields[9]!.slice(1)),
    lane: fields[10] === '-' ? null : fields[10]!.slice(1),
    worker,
    abandoned: fields[11] === '1',
  };
}

export function* takeJobs(
  dialect: Dialect,
  take: Take | null,
  cursor: Cursor | null,
  { now, guard, heads }: Outlook,
): Program<Exchanged> {
  const refused = take?.onlyIf !== undefined && guard !== take.onlyIf.value;
  const jobs: TakenJob[] = [];
  if (!take || refused) return { now, jobs, nextAt: null, refused };

  let nextAt = NEVER;
  for (const head of heads) {
    const { queue } = head;
    const isDue = head.nextAt <= now;
    if (isDue) head.nextAt = yield* promote(dialect, queue, now);
    const resumes = queue === cursor?.queue;
    if (resumes && !isDue && !head.hasJobs) {
      yield* takeFrom(dialect, take, queue, sql`AND ${dialect.placeIs('>=', cursor.place)}`, now, jobs);
    }
    if (jobs.length < take.limit && (resumes || isDue || head.hasJobs)) {
      yield* takeFrom(dialect, take, queue, NOTHING, now, jobs);
    }
    if (jobs.length === take.limit) return { now, jobs, nextAt: null, refused };
    nextAt = Math.min(nextAt, head.nextAt);
  }
  return { now, jobs, nextAt: nextAt === NEVER ? null : nextAt, refused };
}

interface Head {
  queue: string;
  /** The earliest of its delayed and waiting jobs. */
  nextAt: number;
  /** One can be taken; for the cursor's queue, one of a higher priority than the cursor's. */
  hasJobs: boolean;
}

interface Outlook {
  now: number;
  /** The value of the `onlyIf` record. */
  guard: string | null;
  heads: Head[];
}

/** Reads the clock, the `onlyIf` record and the head of every queue, in one statement. */
export function* look(dialect: Dialect, take: Take | null, cursor: Cursor | null): Program<Outlook> {
  const now = dialect.now();
  const guard = take?.onlyIf ? guardOf(dialect, take.onlyIf) : null;
  const heads: Head[] = [];
  let row: Row | undefined;
  for (const queues of statementParts(take?.queues ?? [], QUEUES_PER_LOOK)) {
    const columns = queues.map((queue, index) => {
      const outranks = queue === cursor?.queue ? sql`AND sort_rank < ${0 - cursor.place.priority}` : NOTHING;
      return sql`${nextTimes(dialect, queue, index)},
        (SELECT 1 FROM ${dialect.jobsBy.order} WHERE ${takeable(queue, now)} ${outranks} LIMIT 1) AS ${raw(`pending${index}`)}`;
    });
    const found = (yield sql`SELECT ${now} AS clock, ${guard} AS guard, ${join(columns)}`)[0]!;
    queues.forEach((queue, index) => {
      const [delayed, waiting, pending] = found.slice(2 + index * 3);
      heads.push({ queue, nextAt: earliest(delayed, waiting), hasJobs: pending !== null });
    });
    row = found;
  }
  row ??= (yield sql`SELECT ${now} AS clock, ${guard} AS guard`)[0]!;
  return { now: Number(row[0]), guard: textOrNull(row[1]), heads };
}

function guardOf(dialect: Dialect, record: RecordRef): Sql {
  return sql`(SELECT value FROM ${dialect.recordsBy.name} WHERE name = ${nameOf(record)})`;
}

function nextTimes(dialect: Dialect, queue: string, index: number): Sql {
  const first = (state: Sql): Sql =>
    sql`(SELECT at FROM ${dialect.jobsBy.order} WHERE queue = ${queue} AND state = ${state} ${IN_ORDER} LIMIT 1)`;
  return sql`${first(STATE.delayed)} AS ${raw(`delayed${index}`)}, ${first(STATE.waiting)} AS ${raw(`waiting${index}`)}`;
}

function earliest(delayed: unknown, waiting: unknown): number {
  return Math.min(Number(delayed ?? NEVER), Number(waiting ?? NEVER));
}

function takeable(queue: string, now: Sql | number): Sql {
  return sql`queue = ${queue} AND state = ${STATE.pending} AND lease_until <= ${now}`;
}

/** Makes pending the delayed and waiting jobs whose time has come, and gives the time of the next. */
function* promote(dialect: Dialect, queue: string, now: number): Program<number> {
  for (const state of TIMED_STATES) {
    const due = yield dialect.claim(raw('id'), reached(queue, state, now), MAX_PROMOTED);
    yield* forList(
      dialect,
      due.map(([id]) => textOf(id)),
      (oneOf) =>
        sql`UPDATE ${dialect.jobsBy.id} SET state = ${STATE.pending}, sort_rank = 0 - priority WHERE id ${oneOf}`,
    );
  }
  const [row] = yield sql`SELECT ${nextTimes(dialect, queue, 0)}`;
  return earliest(row![0], row![1]);
}

function* takeFrom(
  dialect: Dialect,
  { worker, limit, lease, onlyIf }: Take,
  queue: string,
  range: Sql,
  now: number,
  jobs: TakenJob[],
): Program<void> {
  // Beside other writers the record is asked again, or a take that stalled could see a job that is newer than its change.
  const stillSo =
    onlyIf && dialect.locks
      ? sql`AND ${guardOf(dialect, onlyIf)} ${onlyIf.value === null ? raw('IS NULL') : sql`= ${onlyIf.value}`}`
      : NOTHING;
  const condition = sql`${takeable(queue, now)} ${range} ${stillSo}`;
  const rows = yield dialect.claim(raw(TAKEN_COLUMNS), condition, limit - jobs.length);
  const ids = rows.map((row) => {
    const job = toTakenJob(row, worker);
    jobs.push(job);
    return job.id;
  });
  const assignments = holding(sql`${worker}`, sql`${now}`, sql`${now + lease}`);
  yield* forList(
    dialect,
    ids,
    (oneOf) => sql`UPDATE ${dialect.jobsBy.id} SET ${assignments} WHERE id ${oneOf}`,
  );
}
