import type { ScheduleOutcome } from '../../job/schedule/schedules.js';
import type { Feature } from '../../lifecycle/batch.js';
import { changesEnding, type Move } from '../../lifecycle/move.js';
import type { JobHeader } from '../../store/jobs.js';
import type { RecordRef } from '../../store/records.js';
import { groupBy } from '../../support/collections.js';

/** The last job that an entry has pushed. */
export interface LastRun {
  at: number;
  job: string;
}

/** The newest of its jobs that has ended. It has a record of its own, since the next tick may come before the end. */
interface LastEnd extends Pick<JobHeader, 'id' | 'createdAt'> {
  /** Undefined while a retry of it is under way. */
  outcome?: ScheduleOutcome | undefined;
}

export function lastRunRecord(rowId: string): RecordRef {
  return { group: rowId, key: 'last' };
}

export function lastEndRecord(rowId: string): RecordRef {
  return { group: rowId, key: 'ended' };
}

export function parseLastRun(stored: string | null): LastRun | undefined {
  return stored === null ? undefined : (JSON.parse(stored) as LastRun);
}

export function parseLastEnd(stored: string | null): LastEnd | undefined {
  return stored === null ? undefined : (JSON.parse(stored) as LastEnd);
}

/** Notes how an entry's job has ended, in the write that ends it. Earlier jobs that end later change nothing. */
export const lastRuns: Feature = {
  locksFor: ({ moves }) => (moves.some(concernsSchedule) ? [] : undefined),

  *plan(batch) {
    const entries = [...groupBy(batch.moves.filter(concernsSchedule), ({ meta }) => meta.schedule!.entry)];
    if (entries.length === 0) return;
    const { records } = yield {
      records: entries.flatMap(([rowId]) => [lastRunRecord(rowId), lastEndRecord(rowId)]),
    };
    for (const [index, [rowId, moves]] of entries.entries()) {
      const [run, end] = [records[2 * index]!, records[2 * index + 1]!];
      const move = moves.reduce((a, b) => (isOlder(a.job, b.job) ? b : a));
      const noted = parseLastEnd(end);
      if (run === null || (noted && isOlder(move.job, noted))) continue;
      const { id, createdAt } = move.job;
      const value = JSON.stringify({ id, createdAt, outcome: outcomeOf(move) } satisfies LastEnd);
      batch.attach(move, { ...lastEndRecord(rowId), expect: end, value });
      // Both records go with their entry, so the first note must not come after its removal.
      if (!noted) batch.attach(move, { ...lastRunRecord(rowId), expect: run });
    }
  },
};

function isOlder(a: LastEnd, b: LastEnd): boolean {
  return a.createdAt === b.createdAt ? a.id < b.id : a.createdAt < b.createdAt;
}

function concernsSchedule(move: Move): boolean {
  return move.meta.schedule !== undefined && changesEnding(move);
}

function outcomeOf({ transition: { ending } }: Move): ScheduleOutcome | undefined {
  if (!ending) return undefined;
  if ('result' in ending) return 'completed';
  return ending.reason === 'cancelled' ? 'cancelled' : 'failed';
}
