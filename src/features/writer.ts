import type { JobEvent } from '../lifecycle/events.js';
import type { Move } from '../lifecycle/move.js';
import { Writer } from '../lifecycle/writer.js';
import type { Store } from '../store/contract.js';
import type { JobHeader, JobRef } from '../store/jobs.js';
import { chunks } from '../support/async.js';
import { cancelledHandlers } from './control/cancelled-handlers.js';
import { Dispatcher } from './limits/dispatcher.js';
import { lastRuns } from './schedule/last-run.js';
import { fanIn } from './steps/fan-in.js';
import { pauses } from './steps/pauses.js';
import { uniqueKeys } from './unique-keys.js';

/** The writer with every feature. Limits come last, since any move may concern them. */
export function writerFor(store: Store, dispatcher = new Dispatcher()): Writer {
  return new Writer(store, [uniqueKeys, pauses, fanIn, cancelledHandlers, lastRuns, dispatcher]);
}

/** Applies events to jobs from outside a worker's loop. Answers with the moves that were applied or declined. */
export async function applyEvents(
  store: Store,
  jobs: readonly JobHeader[],
  eventFor: (job: JobHeader) => JobEvent | undefined,
): Promise<Move[]> {
  const dispatcher = new Dispatcher();
  const writer = writerFor(store, dispatcher);
  const moves = await writer.apply(jobs, eventFor);
  await dispatcher.settle(writer);
  return moves;
}

/** Applies an event to each of these jobs that the worker still holds. */
export async function applyToLeased(
  store: Store,
  worker: string,
  jobs: readonly JobRef[],
  eventFor: (id: string) => JobEvent,
): Promise<void> {
  for (const some of chunks(jobs, 200)) {
    const { headers } = await store.read({ headers: some.map(({ id }) => id) });
    const stored = headers.filter((job) => job !== null);
    await applyEvents(store, stored, (job) => (job.worker === worker ? eventFor(job.id) : undefined));
  }
}
