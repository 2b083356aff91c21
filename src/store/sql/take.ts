import type { Exchanged, Take } from '../contract.js';
import { NEVER, type TakenJob } from '../jobs.js';
import { chunks, forList } from './batches.js';
import type { Cursor } from './cursors.js';
import type { Dialect } from './dialect.js';
import { IN_ORDER, MAX_PROMOTED, STATE } from './job-rows.js';
import { nameOf } from './records.js';
import { join, NOTHING, numberOrNull, raw, sql, textOf, textOrNull } from './statement.js';
import type { Program, Row, Sql } from './statement.js';

const TIMED_STATES = [STATE.delayed, STATE.waiting];
const QUEUES_PER_LOOK = 100;

/** What `toTakenJob` reads, as it is before the take. */
export const TAKEN_COLUMNS =
  'id, token, name, data, meta, priority, attempts, at, due_at, created_at, expires_at, lane, worker';

/** The assignments of a take. MySQL applies them in order, so the key comes before the attempts. */
export function holding(worker: Sql, now: Sql, leaseUntil: Sql): Sql {
  return sql`unique_key = CASE WHEN until_taken = 1 OR (attempts = 0 AND expires_at <= ${now}) THEN NULL ELSE unique_key END,
    attempts = attempts + 1, token = token + 1, worker = ${worker}, lease_until = ${leaseUntil}`;
}

export function toTakenJob(row: Row, queue: string, worker: string): TakenJob {
  return {
    id: textOf(row[0]),
    queue,
    token: String(Number(row[1]) + 1),
    name: textOf(row[2]),
    data: textOf(row[3]),
    meta: textOrNull(row[4]),
    state: 'running',
    priority: Number(row[5]),
    attempts: Number(row[6]) + 1,
    at: Number(row[7]),
    dueAt: Number(row[8]),
    createdAt: Number(row[9]),
    expiresAt: numberOrNull(row[10]),
    lane: textOrNull(row[11]),
    worker,
    abandoned: row[12] !== null,
  };
}

export function* takeJobs(dialect: Dialect, take: Take | null, cursor: Cursor | null): Program<Exchanged> {
  const { now, guard, heads } = yield* look(dialect, take, cursor);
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

/** Reads the clock, the `onlyIf` record and the head of every queue, in one statement. */
function* look(
  dialect: Dialect,
  take: Take | null,
  cursor: Cursor | null,
): Program<{ now: number; guard: string | null; heads: Head[] }> {
  const now = dialect.now();
  const guard = take?.onlyIf
    ? sql`(SELECT value FROM ${dialect.recordsBy.name} WHERE name = ${nameOf(take.onlyIf)})`
    : null;
  const heads: Head[] = [];
  let row: Row | undefined;
  for (const queues of chunks(take?.queues ?? [], QUEUES_PER_LOOK)) {
    const columns = queues.map((queue, index) => {
      const outranks = queue === cursor?.queue ? sql`AND sort_rank < ${0 - cursor.place.priority}` : NOTHING;
      return sql`${nextTimes(dialect, queue, index)},
        (SELECT 1 ${takeable(dialect, queue, now)} ${outranks} LIMIT 1) AS ${raw(`pending${index}`)}`;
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

function nextTimes(dialect: Dialect, queue: string, index: number): Sql {
  const first = (state: Sql): Sql =>
    sql`(SELECT at FROM ${dialect.jobsBy.order} WHERE queue = ${queue} AND state = ${state} ${IN_ORDER} LIMIT 1)`;
  return sql`${first(STATE.delayed)} AS ${raw(`delayed${index}`)}, ${first(STATE.waiting)} AS ${raw(`waiting${index}`)}`;
}

function earliest(delayed: unknown, waiting: unknown): number {
  return Math.min(Number(delayed ?? NEVER), Number(waiting ?? NEVER));
}

function takeable(dialect: Dialect, queue: string, now: Sql | number): Sql {
  return sql`FROM ${dialect.jobsBy.order} WHERE queue = ${queue} AND state = ${STATE.pending} AND lease_until <= ${now}`;
}

/** Makes pending the delayed and waiting jobs whose time has come, and gives the time of the next. */
function* promote(dialect: Dialect, queue: string, now: number): Program<number> {
  for (const state of TIMED_STATES) {
    const due = yield sql`SELECT id FROM ${dialect.jobsBy.order}
      WHERE queue = ${queue} AND state = ${state} AND sort_rank = 0 AND at <= ${now}
      ${IN_ORDER} ${dialect.limit(MAX_PROMOTED)} ${dialect.locks?.skipping ?? NOTHING}`;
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
  { worker, limit, lease }: Take,
  queue: string,
  range: Sql,
  now: number,
  jobs: TakenJob[],
): Program<void> {
  const rows = yield sql`SELECT ${raw(TAKEN_COLUMNS)} ${takeable(dialect, queue, now)} ${range}
    ${IN_ORDER} ${dialect.limit(limit - jobs.length)} ${dialect.locks?.skipping ?? NOTHING}`;
  const ids = rows.map((row) => {
    const job = toTakenJob(row, queue, worker);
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
