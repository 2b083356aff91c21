import type { Exchange, Exchanged } from '../contract.js';
import { comparePositions } from '../jobs.js';
import { forList } from './batches.js';
import { applyChanges, deleteJobs, isCurrent, lockJobs } from './changes.js';
import type { Cursor, Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import { STATE } from './job-rows.js';
import { sql, type Program } from './statement.js';
import { takeJobs } from './take.js';

export function* exchange(
  dialect: Dialect,
  { done, changes, take }: Exchange,
  cursor: Cursor | null,
  moves: Move[],
): Program<Exchanged> {
  if (changes.length > 0) {
    const locked = yield* lockJobs(
      dialect,
      changes.map(({ job }) => job.id),
    );
    const current = changes.filter((change) => isCurrent(change, locked));
    yield* applyChanges(dialect, current, locked, moves);
    for (const { queue, place } of moves) {
      if (place && queue === cursor?.queue && comparePositions(place, cursor.place, true) < 0)
        cursor.place = place;
    }
  }

  const ids = done.map(({ id }) => id);
  let result: Exchanged;
  if (dialect.finishAndTake) {
    result = yield* dialect.finishAndTake(ids, take, cursor);
  } else {
    if (ids.length > 0) yield* finish(dialect, ids);
    result = yield* takeJobs(dialect, take, cursor);
  }
  if (take && result.jobs.length > 1) {
    const { queues } = take;
    result.jobs.sort((a, b) =>
      a.queue === b.queue ? comparePositions(a, b, true) : queues.indexOf(a.queue) - queues.indexOf(b.queue),
    );
  }
  return result;
}

function* finish(dialect: Dialect, ids: readonly string[]): Program<void> {
  const counts = yield* forList(
    dialect,
    ids,
    (oneOf) =>
      sql`${dialect.deleteFrom('jobs')} WHERE id ${oneOf} AND state < ${STATE.failed} AND has_records = 0`,
  );
  if (counts.reduce((sum, [count]) => sum + Number(count), 0) === ids.length) return;
  const left = yield* lockJobs(dialect, ids);
  yield* deleteJobs(
    dialect,
    [...left.values()].filter((job) => !job.hasEnded),
  );
}
