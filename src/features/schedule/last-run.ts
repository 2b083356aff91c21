import type { ScheduleOutcome } from '../../job/schedule/schedules.js';
import type { Feature } from '../../lifecycle/batch.js';
import { changesEnding, type Move } from '../../lifecycle/move.js';
import type { RecordRef } from '../../store/records.js';
import { groupBy } from '../../support/collections.js';

export interface LastRun {
  at: number;
  job: string;
  outcome?: ScheduleOutcome | undefined;
}

export function lastRunRecord(rowId: string): RecordRef {
  return { group: rowId, key: 'last' };
}

export function parseLastRun(stored: string | null): LastRun | undefined {
  return stored === null ? undefined : (JSON.parse(stored) as LastRun);
}

/** Notes how an entry's last job has ended, in the write that ends it. Earlier jobs that end later change nothing. */
export const lastRuns: Feature = {
  locksFor: ({ moves }) => (moves.some(concernsSchedule) ? [] : undefined),

  *plan(batch) {
    const entries = [...groupBy(batch.moves.filter(concernsSchedule), ({ meta }) => meta.schedule!.entry)];
    if (entries.length === 0) return;
    const { records } = yield { records: entries.map(([rowId]) => lastRunRecord(rowId)) };
    for (const [index, [rowId, moves]] of entries.entries()) {
      const stored = records[index]!;
      const last = parseLastRun(stored);
      const move = last && moves.find(({ job }) => job.id === last.job);
      if (!move) continue;
      const value = JSON.stringify({ ...last, outcome: outcomeOf(move) });
      batch.attach(move, { ...lastRunRecord(rowId), expect: stored, value });
    }
  },
};

function concernsSchedule(move: Move): boolean {
  return move.meta.schedule !== undefined && changesEnding(move);
}

function outcomeOf({ transition: { ending } }: Move): ScheduleOutcome | undefined {
  if (!ending) return undefined;
  if ('result' in ending) return 'completed';
  return ending.reason === 'cancelled' ? 'cancelled' : 'failed';
}
