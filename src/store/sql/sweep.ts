import { forList } from './batches.js';
import { deleteJobs } from './changes.js';
import type { Dialect } from './dialect.js';
import { queues } from './inspect.js';
import { IN_ORDER, STATE } from './job-rows.js';
import { deleteRecords } from './records.js';
import { NOTHING, sql, textOf, type Program } from './statement.js';

const BATCH = 1000;

export function* sweep(dialect: Dialect): Program<{ hasMore: boolean }> {
  const lock = dialect.locks?.skipping ?? NOTHING;
  let room = BATCH;
  for (const queue of yield* queues(dialect)) {
    const isOver = sql`state = ${STATE.completed} AND sort_rank = 0 AND at <= ${dialect.now()}`;
    const found = yield sql`SELECT id FROM ${dialect.jobsBy.order}
      WHERE queue = ${queue} AND ${isOver} ${IN_ORDER} ${dialect.limit(room)}`;
    // Locked by id: a range can also lock the entry after it, the head of the next queue, which a take would skip.
    const rows = yield* forList(
      dialect,
      found.map(([id]) => textOf(id)),
      (oneOf) =>
        sql`SELECT id, has_records FROM ${dialect.jobsBy.id} WHERE id ${oneOf} AND ${isOver} ${lock}`,
    );
    yield* deleteJobs(
      dialect,
      rows.map(([id, hasRecords]) => ({ id: textOf(id), hasRecords: Number(hasRecords) === 1 })),
    );
    room -= rows.length;
    if (room === 0) break;
  }
  const records = yield sql`SELECT name FROM ${dialect.recordsBy.expiry}
    WHERE expires_at <= ${dialect.now()} ORDER BY expires_at ${dialect.limit(BATCH)} ${lock}`;
  yield* deleteRecords(
    dialect,
    records.map(([name]) => textOf(name)),
  );
  return { hasMore: room === 0 || records.length === BATCH };
}
