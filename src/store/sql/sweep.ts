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
    const rows = yield sql`SELECT id, has_records FROM ${dialect.jobsBy.order}
      WHERE queue = ${queue} AND state = ${STATE.completed} AND sort_rank = 0 AND at <= ${dialect.now()}
      ${IN_ORDER} ${dialect.limit(room)} ${lock}`;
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
