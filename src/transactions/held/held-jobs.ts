// A held job is stored before its transaction ends, parked where no worker can take it. It expires unless
// its pusher keeps renewing the hold, and then fails as unconfirmed.
import { applyEvents } from '../../features/writer.js';
import type { Failure } from '../../job/errors.js';
import { readMeta, writeMeta } from '../../job/meta-text.js';
import type { JobEvent } from '../../lifecycle/events.js';
import type { Store } from '../../store/contract.js';
import { PLAIN_JOB, type NewJob } from '../../store/jobs.js';
import { chunks } from '../../support/async.js';

/** How long a hold outlasts its pusher's last sign of life. */
export const HOLD = 60_000;

const AT_ONCE = 1000;

/** It has no key and no place in a lane yet. Its meta is what a `retry` needs, should it fail. */
export function toHeld(job: NewJob, failure?: Failure): NewJob {
  const meta = readMeta(job);
  const unique = meta.unique?.kind === 'debounce' ? undefined : meta.unique;
  const held = { failure, dueAt: job.dueAt ?? undefined, delay: job.delay || undefined };
  const waiting = { isParked: true, expiresIn: HOLD, meta: writeMeta({ ...meta, unique, held }) };
  return { ...job, ...PLAIN_JOB, priority: job.priority, ...waiting };
}

/** Its hold has lapsed already, so the first worker to see it gives it up. That takes no more than any store can do. */
export function toFailed(job: NewJob, failure: Failure): NewJob {
  return { ...toHeld(job, failure), isParked: false, expiresIn: 0 };
}

/** In order, and only to those that are still held: a person may have retried or forgotten one. */
export async function applyToHeld(
  store: Store,
  jobs: readonly NewJob[],
  eventFor: (job: NewJob) => JobEvent,
): Promise<void> {
  for (const some of chunks(jobs, AT_ONCE)) {
    const byId = new Map(some.map((job) => [job.id, job]));
    const { headers } = await store.read({ headers: [...byId.keys()] });
    const moves = await applyEvents(
      store,
      headers.filter((job) => job !== null),
      (job) => readMeta(job).held && eventFor(byId.get(job.id)!),
    );
    for (const { status, error } of moves) if (status === 'declined') throw error;
  }
}
