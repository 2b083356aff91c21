import type { Exchange, Exchanged, Take, Write } from '../contract.js';
import { comparePositions, type JobRef, type TakenJob } from '../jobs.js';
import { deleteJobs, deleteRemains } from './changes.js';
import { applyRestore } from './copy.js';
import type { Cursor, Move } from './cursors.js';
import type { Dialect, Remains, Round } from './dialect.js';
import { HAS_ENTRIES } from './job-rows.js';
import { Lines } from './lines.js';
import { look } from './look.js';
import { lockRows } from './row-locks.js';
import { sql, type Program } from './statement.js';
import { claimEarly, takeJobs } from './take.js';
import { together } from './together.js';
import { applyWrites, needsKeys } from './writes.js';

const FINISHED_FIELDS = sql`concat_ws('\n', id, token, owns_records, ${HAS_ENTRIES}, lease_ends_at, tags) AS fields`;

const NO_IDS: ReadonlySet<string> = new Set();

/** The write of a plain job: it deletes one job, and does nothing else. */
export function isOnlyFinishing({ jobs, add, records }: Write): boolean {
  return jobs?.length === 1 && jobs[0]!.set === null && !add?.length && !records?.length;
}

export function* exchange(
  dialect: Dialect,
  { writes, take }: Exchange,
  cursor: Cursor | null,
  moves: Move[],
): Program<Exchanged> {
  // Finished jobs are deleted last, with the take, unless another write may need one's key.
  const isInOrder = writes.some(needsKeys);
  const isLast = (write: Write): boolean => !isInOrder && isOnlyFinishing(write);
  const first = writes.filter((write) => !isLast(write));
  const refusedWrites = yield* (first[0]?.restore ? applyRestore : applyWrites)(dialect, first, moves);
  for (const { queue, place } of moves) {
    if (place && queue === cursor?.queue && comparePositions(place, cursor.place, true) < 0)
      cursor.place = place;
  }

  const finished = writes.filter(isLast).map(({ jobs }) => jobs![0]!.job);
  const { now, jobs, stoppedBy, nextAt, unfinished } = yield* (
    dialect.finishAndTake?.(finished, take, cursor) ?? finishAndTake(dialect, finished, take, cursor)
  );
  const refused: number[] = [];
  if (refusedWrites.size > 0 || unfinished.size > 0) {
    writes.forEach((write, index) => {
      if (isLast(write) ? unfinished.has(write.jobs![0]!.job.id) : refusedWrites.has(write))
        refused.push(index);
    });
  }
  if (take && jobs.length > 1) sortTaken(jobs, take);
  return { now, refused, jobs, stoppedBy, nextAt };
}

function* finishAndTake(
  dialect: Dialect,
  finished: readonly JobRef[],
  take: Take | undefined,
  cursor: Cursor | null,
): Program<Round> {
  const remains =
    finished.length > 0 ? dialect.deleteIfCurrent && (yield* dialect.deleteIfCurrent(finished)) : [];
  if (remains) {
    if (remains.length > 0) yield* deleteRemains(dialect, remains);
    const taken = yield* takeJobs(dialect, take, cursor, yield* look(dialect, take, cursor));
    return Object.assign(taken, { unfinished: NO_IDS });
  }
  const ids = finished.map(({ id }) => id);
  const [{ jobs: rows }, outlook, claimed] = yield* together(
    lockRows(dialect, ids, FINISHED_FIELDS, toFinished),
    look(dialect, take, cursor),
    claimEarly(dialect, take, cursor),
  );
  const deleted: Finished[] = [];
  const unfinished = new Set<string>();
  for (const { id, token } of finished) {
    const row = rows.get(id);
    if (row?.token === token) deleted.push(row);
    else unfinished.add(id);
  }
  yield* deleteJobs(dialect, deleted);
  // The reads came before the deletions, which is the same unless they could see one of those jobs or their records.
  const isStale = deleted.some(({ id, leaseEnd }) => leaseEnd <= outlook.now || id === take?.onlyIf?.group);
  const taken = isStale
    ? yield* takeJobs(dialect, take, cursor, yield* look(dialect, take, cursor))
    : yield* takeJobs(dialect, take, cursor, outlook, claimed);
  return Object.assign(taken, { unfinished });
}

interface Finished extends Remains {
  token: string;
  /** 0 unless it is held. */
  leaseEnd: number;
}

function toFinished(fields: string): Finished {
  const lines = new Lines(fields);
  return {
    id: lines.next(),
    token: lines.next(),
    ownsRecords: lines.nextInteger() === 1,
    hasEntries: lines.nextInteger() === 1,
    leaseEnd: lines.nextInteger(),
    tags: lines.rest() || null,
  };
}

function sortTaken(jobs: TakenJob[], { queues, admitted = [] }: Take): void {
  const indexes = new Map(admitted.map(({ id }, index) => [id, index]));
  const indexOf = ({ id, token }: TakenJob): number => {
    const index = indexes.get(id);
    return index !== undefined && Number(admitted[index]!.token) + 1 === Number(token)
      ? index
      : admitted.length;
  };
  jobs.sort(
    (a, b) =>
      (admitted.length > 0 && indexOf(a) - indexOf(b)) ||
      (a.queue === b.queue
        ? comparePositions(a, b, true)
        : queues.indexOf(a.queue) - queues.indexOf(b.queue)),
  );
}
