import type { Take } from '../contract.js';
import { NEVER, type Position, type TakenJob } from '../jobs.js';
import { forList } from './batches.js';
import type { Cursor } from './cursors.js';
import type { Dialect, Taken } from './dialect.js';
import { expiryOf, HOLD_CODES, IN_ORDER, JOB, parseRow, STATE, toHeader } from './job-rows.js';
import { guardOf, look, needsPromotion, promote, readNextAt, takeable, type Outlook } from './look.js';
import { removeEntries } from './side-indexes.js';
import { NOTHING, raw, sql, textOf, type Program, type Row, type Sql } from './statement.js';
import { together } from './together.js';

const { untilTaken, firmUntilTaken, loose } = HOLD_CODES;

export function holding(worker: Sql | string, now: Sql | number, leaseEnd: Sql | number): Sql {
  return sql`attempts = attempts + 1, token = token + 1, held_by = ${worker}, taken_at = ${now}, lease_ends_at = ${leaseEnd}`;
}

/** Besides `holding`, for a job with a key, an expiry or a line. MySQL assigns in order, so the key comes first. */
export function releasing(now: Sql): Sql {
  return sql`key_name = CASE WHEN key_hold = ${raw(`${untilTaken}`)} OR expiry <= ${now} THEN NULL ELSE key_name END,
    key_hold = ${raw(`CASE WHEN key_hold = ${firmUntilTaken} THEN ${loose} ELSE key_hold END`)}, expiry = NULL, line = NULL`;
}

/** Besides `holding`, for a job that is taken by its id. */
export const ADMISSION = sql`state = ${STATE.admitted}, sort_rank = 0 - priority`;

/** What `releasing` has to change. */
interface Releases {
  key: boolean;
  /** The ids of the jobs that leave each. */
  line: string[];
  expiry: string[];
}

/** Does to a row of `JOB` what a take does in the table, and adds to `releases`. */
export function toTakenJob(row: Row, worker: string, now: number, releases?: Releases): TakenJob {
  const { header, facts } = parseRow(row);
  const job = header as TakenJob;
  job.data = textOf(row[2]);
  const expiry = expiryOf(job);
  if (releases) {
    releases.key ||= facts.hold === 'untilTaken' || facts.hold === 'firmUntilTaken';
    if (job.line !== null) releases.line.push(job.id);
    if (expiry !== null) releases.expiry.push(job.id);
  }
  job.abandoned = job.worker !== null;
  job.hasKey &&= facts.hold !== 'untilTaken' && (expiry ?? Infinity) > now;
  job.token = String(Number(job.token) + 1);
  job.attempts++;
  job.state = 'running';
  job.worker = worker;
  job.takenAt = now;
  job.line = null;
  return job;
}

/**
 * Locks the admitted jobs, or else those after the cursor before it is known that nothing comes ahead of them. Mostly
 * nothing does, and on a server it saves a round trip.
 */
export function* claimEarly(
  dialect: Dialect,
  take: Take | undefined,
  cursor: Cursor | null,
): Program<readonly Row[] | undefined> {
  if (take?.admitted) return yield* claimAdmitted(dialect, take);
  if (!dialect.locks || !take?.limit || !cursor || cursor.queue !== take.queues[0]) return undefined;
  const { queue, place, takenAt } = cursor;
  // As of the last take, so that it cannot find a job that the look saw as held.
  const condition = sql`${takeable(queue, takenAt)} AND ${dialect.placeIs('>=', place)}`;
  return yield dialect.claim(JOB, condition, take.limit, stillAllowed(dialect, take));
}

export function* takeJobs(
  dialect: Dialect,
  take: Take | undefined,
  cursor: Cursor | null,
  { now, guard, heads }: Outlook,
  claimed?: readonly Row[],
): Program<Taken> {
  const jobs: TakenJob[] = [];
  const stop = (stoppedBy: Taken['stoppedBy']): Taken => ({ now, jobs, stoppedBy, nextAt: null });
  if (!take) return stop(null);
  if (take.onlyIf && guard !== take.onlyIf.value) return stop('guard');

  if (take.admitted)
    yield* hold(dialect, take, claimed ?? (yield* claimAdmitted(dialect, take)), now, jobs, true);
  const total = jobs.length + take.limit;
  let nextAt = NEVER;
  for (let index = 0; index < take.queues.length && jobs.length < total; index++) {
    if (index === heads.length) {
      const rest = { ...take, queues: take.queues.slice(index), onlyIf: undefined };
      heads.push(...(yield* look(dialect, rest, null)).heads);
    }
    const head = heads[index]!;
    const { queue } = head;
    const isChanged = needsPromotion(head, now);
    let limited: Position | undefined;
    if (isChanged) {
      yield* promote(dialect, head, now);
      const stops = take.admitted ? 0 : 1;
      [head.nextAt, [limited]] = yield* together(
        readNextAt(dialect, queue),
        readPositions(dialect, sql`queue = ${queue} AND state = ${STATE.limited}`, stops),
      );
    }
    const ahead = sql`${takeable(queue, now)} ${limited ? sql`AND ${dialect.placeIs('<', limited)}` : NOTHING}`;
    const resumes = queue === cursor?.queue;
    if (resumes && !isChanged && !head.hasPending) {
      if (claimed && !take.admitted) yield* hold(dialect, take, claimed, now, jobs);
      else
        yield* takeFrom(
          dialect,
          take,
          sql`${ahead} AND ${dialect.placeIs('>=', cursor.place)}`,
          total,
          now,
          jobs,
        );
    }
    if (jobs.length < total && (resumes || isChanged || head.hasPending))
      yield* takeFrom(dialect, take, ahead, total, now, jobs);
    if (jobs.length === total) break;
    if (limited) return stop('limited');
    nextAt = Math.min(nextAt, head.nextAt);
  }
  if (jobs.length === total) return stop('limit');
  return { now, jobs, stoppedBy: 'empty', nextAt: nextAt === NEVER ? null : nextAt };
}

/** Where the first jobs stand that fit the condition, which names a queue and a state. */
export function* readPositions(dialect: Dialect, condition: Sql, limit: number): Program<Position[]> {
  if (limit === 0) return [];
  const rows = yield sql`SELECT concat_ws(' ', sort_rank, at, id) AS fields FROM ${dialect.jobsBy.order}
    WHERE ${condition} ${IN_ORDER} ${dialect.limit(limit)}`;
  return rows.map(([fields]) => {
    const [rank, at, id] = textOf(fields).split(' ');
    return { priority: 0 - Number(rank), at: Number(at), id: id! };
  });
}

function* claimAdmitted(dialect: Dialect, take: Take): Program<Row[]> {
  const tokens = new Map(take.admitted!.map(({ id, token }) => [id, token]));
  const rows = yield* forList(
    dialect,
    [...tokens.keys()],
    (oneOf) => sql`SELECT ${JOB} FROM ${dialect.jobsBy.id}
      WHERE id ${oneOf} ${stillAllowed(dialect, take)} ${dialect.locks?.skipping ?? NOTHING}`,
  );
  return rows.filter((row) => {
    const { id, token } = toHeader(row);
    return tokens.get(id) === token;
  });
}

function* takeFrom(
  dialect: Dialect,
  take: Take,
  condition: Sql,
  total: number,
  now: number,
  jobs: TakenJob[],
): Program<void> {
  const rows = yield dialect.claim(JOB, condition, total - jobs.length, stillAllowed(dialect, take));
  yield* hold(dialect, take, rows, now, jobs);
}

/** Beside other writers the record is asked again, or a take that stalled could see a job that is newer than its change. */
function stillAllowed(dialect: Dialect, { onlyIf }: Take): Sql {
  if (!onlyIf || !dialect.locks) return NOTHING;
  return sql`AND ${guardOf(dialect, onlyIf)} ${onlyIf.value === null ? raw('IS NULL') : sql`= ${onlyIf.value}`}`;
}

/** Takes the jobs of rows that were claimed or admitted, and adds them to `jobs`. */
function* hold(
  dialect: Dialect,
  { worker, lease }: Take,
  rows: readonly Row[],
  now: number,
  jobs: TakenJob[],
  isAdmitted = false,
): Program<void> {
  const releases: Releases = { key: false, line: [], expiry: [] };
  const ids = rows.map((row) => {
    const job = toTakenJob(row, worker, now, releases);
    jobs.push(job);
    return job.id;
  });
  const admission = isAdmitted ? sql`, ${ADMISSION}` : NOTHING;
  // To assign a column costs the upkeep of its indexes, even where the value stays the same.
  const rest =
    releases.key || releases.line.length + releases.expiry.length > 0
      ? sql`, ${releasing(sql`${now}`)}${admission}`
      : admission;
  const assignments = sql`${holding(worker, now, now + lease)}${rest}${dialect.onTake ?? NOTHING}`;
  // With no other writer a claim skips nothing, and to walk its stretch again is quicker than to look up each id.
  if (!dialect.locks && !isAdmitted && ids.length > 1) {
    const [first, last] = [jobs.at(-ids.length)!, jobs.at(-1)!];
    yield sql`UPDATE ${dialect.jobsBy.order} SET ${assignments} WHERE ${takeable(first.queue, now)}
      AND ${dialect.placeIs('>=', first)} AND ${dialect.placeIs('<=', last)}`;
    return;
  }
  yield* forList(
    dialect,
    ids,
    (oneOf) => sql`UPDATE ${dialect.jobsBy.id} SET ${assignments} WHERE id ${oneOf}`,
  );
  if (releases.line.length > 0) yield* removeEntries(dialect, 'line', releases.line);
  if (releases.expiry.length > 0) yield* removeEntries(dialect, 'expiry', releases.expiry);
}
