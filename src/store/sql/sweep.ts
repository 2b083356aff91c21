import { deleteJobs } from './changes.js';
import type { Dialect } from './dialect.js';
import { queues } from './inspect.js';
import { reached, STATE } from './job-rows.js';
import { deleteRecords } from './records.js';
import { NOTHING, sql, textOf, type Program } from './statement.js';

const BATCH = 1000;

export function* sweep(dialect: Dialect): Program<{ hasMore: boolean }> {
  let room = BATCH;
  for (const queue of yield* queues(dialect)) {
    const rows = yield dialect.claim(
      sql`id, has_records`,
      reached(queue, STATE.completed, dialect.now()),
      room,
    );
    yield* deleteJobs(
      dialect,
      rows.map(([id, hasRecords]) => ({ id: textOf(id), hasRecords: Number(hasRecords) === 1 })),
    );
    room -= rows.length;
    if (room === 0) break;
  }
  const records = yield sql`SELECT name FROM ${dialect.recordsBy.expiry}
    WHERE expires_at <= ${dialect.now()} ORDER BY expires_at ${dialect.limit(BATCH)} ${dialect.locks?.skipping ?? NOTHING}`;
  yield* deleteRecords(
    dialect,
    records.map(([name]) => textOf(name)),
  );
  return { hasMore: room === 0 || records.length === BATCH };
}
