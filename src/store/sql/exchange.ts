import type { Exchange, Exchanged, Take } from '../contract.js';
import { comparePositions } from '../jobs.js';
import { answersForList, rowsChanged } from './batches.js';
import { applyChanges, deleteJobs, isCurrent, lockJobs } from './changes.js';
import type { Cursor, Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import { STATE } from './job-rows.js';
import { sql, type Program } from './statement.js';
import { look, takeJobs } from './take.js';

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
  const result = yield* (
    dialect.finishAndTake?.(ids, take, cursor) ?? finishAndTake(dialect, ids, take, cursor)
  );
  if (take && result.jobs.length > 1) {
    const { queues } = take;
    result.jobs.sort((a, b) =>
      a.queue === b.queue ? comparePositions(a, b, true) : queues.indexOf(a.queue) - queues.indexOf(b.queue),
    );
  }
  return result;
}

function* finishAndTake(
  dialect: Dialect,
  done: readonly string[],
  take: Take | null,
  cursor: Cursor | null,
): Program<Exchanged> {
  const answers = yield* answersForList(
    dialect,
    done,
    (oneOf) =>
      sql`${dialect.deleteFrom('jobs')} WHERE id ${oneOf} AND state < ${STATE.failed} AND has_records = 0`,
  );
  const outlook = yield* look(dialect, take, cursor);
  if (rowsChanged(answers) < done.length) {
    const left = yield* lockJobs(dialect, done);
    yield* deleteJobs(
      dialect,
      [...left.values()].filter((job) => !job.hasEnded),
    );
    return yield* takeJobs(dialect, take, cursor, yield* look(dialect, take, cursor));
  }
  return yield* takeJobs(dialect, take, cursor, outlook);
}
