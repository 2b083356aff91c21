import { deleteJobs } from './changes.js';
import type { Dialect } from './dialect.js';
import { queues } from './inspect.js';
import { HAS_ENTRIES, reached, STATE } from './job-rows.js';
import { sweepRanges } from './name-groups.js';
import { deleteRecords } from './records.js';
import { sweepEntries } from './side-indexes.js';
import { NOTHING, sql, textOf, textOrNull, type Program } from './statement.js';

const BATCH = 1000;

export function* sweep(dialect: Dialect): Program<{ hasMore: boolean }> {
  let room = BATCH;
  for (const queue of yield* queues(dialect)) {
    for (const state of [STATE.completed, STATE.cancelled]) {
      if (room === 0) break;
      const rows = yield dialect.claim(
        sql`id, owns_records, tags, ${HAS_ENTRIES} AS has_entries`,
        reached(queue, state, dialect.now),
        room,
      );
      yield* deleteJobs(
        dialect,
        rows.map(([id, ownsRecords, tags, hasEntries]) => ({
          id: textOf(id),
          tags: textOrNull(tags),
          ownsRecords: Number(ownsRecords) === 1,
          hasEntries: Number(hasEntries) === 1,
        })),
      );
      room -= rows.length;
    }
  }
  const records = yield sql`SELECT name FROM ${dialect.recordsBy.expiry}
    WHERE expires_at <= ${dialect.now} ORDER BY expires_at ${dialect.limit(BATCH)} ${dialect.locks?.skipping ?? NOTHING}`;
  yield* deleteRecords(
    dialect,
    records.map(([name]) => textOf(name)),
  );
  const entries = yield* sweepEntries(dialect, BATCH);
  const hasMoreRanges = yield* sweepRanges(dialect);
  return { hasMore: hasMoreRanges || room === 0 || records.length === BATCH || entries === BATCH };
}
