// A cancel ends a running job at once, but its handler goes on for a while. Until its worker reports the
// end or is gone, a record says so. The job keeps its concurrency permits, and a retry of it does not start.
import { readMeta } from '../../job/meta-text.js';
import type { Batch, Feature } from '../../lifecycle/batch.js';
import { moveFor } from '../../lifecycle/machine.js';
import { clockAt, type Move } from '../../lifecycle/move.js';
import type { Plan } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import type { RecordRef } from '../../store/records.js';
import { ANNOUNCE_EVERY, mayHoldJobs, presenceRecord } from '../monitoring/presence.js';

/** For a worker that never reports. */
const KEPT_FOR = 7 * 86_400_000;

/** A worker that is new, or back from an outage, can hold jobs before it has said that it is there. */
const TIME_TO_ANNOUNCE = 2 * ANNOUNCE_EVERY;

const GROUP = '$handlers';

/** Stands in for a job that is gone. The audit frees its permits. */
const FORGOTTEN = { meta: null, isLimited: false } as JobHeader;

interface Handler {
  worker: string;
  token: string;
  /** The worker was not present at the cancel. It counts as gone if it still is not by this time. */
  announcedBy?: number | undefined;
}

const handlerRecord = (id: string): RecordRef => ({ group: GROUP, key: id });

function isHandlerOf(job: JobHeader, stored: string | null): boolean {
  const { worker, token } = JSON.parse(stored ?? '{}') as Partial<Handler>;
  return worker === job.worker && token === handlerToken(job);
}

/** The token that a job's handler is known by. A transaction's cancel renews the job's own. */
export function handlerToken(job: JobHeader): string {
  const end = readMeta(job).committedEnd;
  return (end?.as === 'cancelled' ? end.heldUnder : undefined) ?? job.token;
}

const cancelsHandler = ({ event, job }: Move): boolean =>
  event.type === 'cancelled' && job.state === 'running';
const endsHandler = ({ event }: Move): boolean => event.type === 'handlerEnded';

/** A retry only starts once the old handler has ended or its worker is gone, which leaves the record behind. */
const outlivesHandler = ({ event, meta }: Move): boolean =>
  meta.history?.mayStillRun === true &&
  (event.type === 'returned' || event.type === 'paused' || ('startedAt' in event && !!event.startedAt));

const isConcerned = (move: Move): boolean =>
  cancelsHandler(move) || endsHandler(move) || outlivesHandler(move);

export const cancelledHandlers: Feature = {
  locksFor: ({ moves }) => (moves.some(isConcerned) ? [] : undefined),

  *plan(batch) {
    yield* noteHandlers(batch, batch.moves.filter(cancelsHandler));
    yield* forgetHandlers(batch, batch.moves.filter(endsHandler));
    for (const move of batch.moves.filter(outlivesHandler))
      batch.attach(move, { ...handlerRecord(move.job.id), value: null });
  },

  traceOfLoss: ({ job }) => ({ ...handlerRecord(job.id), isShownBy: (stored) => isHandlerOf(job, stored) }),
};

function* noteHandlers(batch: Batch, cancels: readonly Move[]): Plan<void> {
  if (cancels.length === 0) return;
  const { present, now } = yield* presentAmong(cancels.map(({ job }) => job.worker!));
  // A retry that was only taken to find that it has to wait has no handler of its own.
  const earlier = yield* runningHandlers(
    cancels.flatMap(({ job, meta }) => (meta.history?.mayStillRun ? job.id : [])),
  );
  for (const move of cancels) {
    const handler = earlier.get(move.job.id);
    if (handler) {
      // Once that handler has ended, the retry may start one of its own.
      batch.attach(move, { ...handlerRecord(move.job.id), expect: JSON.stringify(handler) });
      continue;
    }
    const { job } = move;
    const announcedBy = present.has(job.worker!) ? undefined : now + TIME_TO_ANNOUNCE;
    const value = JSON.stringify({
      worker: job.worker!,
      token: handlerToken(job),
      announcedBy,
    } satisfies Handler);
    batch.attach(move, { ...handlerRecord(job.id), value, expiresAt: now + KEPT_FOR });
  }
}

function* forgetHandlers(batch: Batch, ends: readonly Move[]): Plan<void> {
  if (ends.length === 0) return;
  const ids = ends.map(({ job }) => job.id);
  const { records, headers, now } = yield { records: ids.map(handlerRecord), headers: ids };
  for (const [index, end] of ends.entries()) {
    const [expect, job] = [records[index]!, headers[index]];
    if (!isHandlerOf(end.job, expect)) continue;
    end.wasCancelled = true;
    batch.attach(end, { ...handlerRecord(end.job.id), expect, value: null });
    // A retry that has been waiting for this moment has no steps to wait for, and is in no limit's line.
    const meta = job ? readMeta(job) : {};
    const wake =
      job && !job.line && !meta.steps?.waitsFor && moveFor({ job, meta }, { type: 'woken' }, clockAt(now));
    if (wake) batch.moves.push(wake);
  }
}

/** The jobs that were cancelled in this worker's hands and whose end it has not reported, as it held them. */
export function* cancelledUnder(worker: string): Plan<JobHeader[]> {
  const { groups } = yield { groups: [{ group: GROUP, prefix: '' }] };
  const own = [...groups[0]!]
    .map(([id, stored]) => ({ id, ...(JSON.parse(stored) as Handler) }))
    .filter((handler) => handler.worker === worker);
  const { headers = [] } = own.length > 0 ? yield { headers: own.map(({ id }) => id) } : {};
  return own.map((handler, index) => ({ ...(headers[index] ?? FORGOTTEN), ...handler, state: 'running' }));
}

/** Those of these jobs that were cancelled under a handler which has not ended. */
export function* runningHandlers(ids: readonly string[]): Plan<Map<string, Handler>> {
  const { records = [] } = ids.length > 0 ? yield { records: ids.map(handlerRecord) } : {};
  const handlers = ids.flatMap((id, index) => {
    const stored = records[index];
    return stored ? [[id, JSON.parse(stored) as Handler] as const] : [];
  });
  if (handlers.length === 0) return new Map();
  const { present, now } = yield* presentAmong(handlers.map(([, { worker }]) => worker));
  return new Map(
    handlers.filter(([, { worker, announcedBy = 0 }]) => now < announcedBy || present.has(worker)),
  );
}

function* presentAmong(workers: readonly string[]): Plan<{ present: Set<string>; now: number }> {
  const distinct = [...new Set(workers)];
  const { records, now } = yield { records: distinct.map(presenceRecord) };
  return { present: new Set(distinct.filter((_, index) => mayHoldJobs(records[index]!, now))), now };
}
