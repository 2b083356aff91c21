import { applyEvents } from '../../features/writer.js';
import { readMeta } from '../../job/meta-text.js';
import { hasOnFailed } from '../../job/on-failed.js';
import type { JobHeader } from '../../store/jobs.js';
import { newId } from '../../support/ids.js';
import { announce } from '../execution/announce.js';
import type { Runtime } from '../runtime/runtime.js';

const AT_ONCE = 100;

/** Fails some of the jobs whose `expires` has passed, wherever they wait. Answers whether there may be more. */
export async function failExpired(runtime: Runtime): Promise<boolean> {
  const { store, jobs: definitions } = runtime;
  const { expired, now } = await store.read({ expired: AT_ONCE });
  if (expired.length === 0) return false;
  const runsOnFailed = (job: JobHeader): boolean =>
    hasOnFailed(definitions.get(job.name)?.['~spec'], readMeta(job));
  const withData = runtime.backend.settings.events.failed ? expired : expired.filter(runsOnFailed);
  const { jobs } = await store.read({ jobs: withData.map(({ id }) => id) });
  const data = new Map(jobs.map((job) => [job?.id, job?.data]));
  // Several workers may expire a job at the same instant, and only one of them is to announce it.
  const call = newId();
  const moves = await applyEvents(store, expired, (job) =>
    job.attempts === 0 && job.expiresAt !== null && job.expiresAt <= now
      ? { type: 'expired', onFailedData: runsOnFailed(job) ? data.get(job.id) : undefined, call }
      : undefined,
  );
  for (const move of moves) {
    if (move.status === 'declined') throw move.error;
    announce(move, runtime, data.get(move.job.id) ?? '');
  }
  return expired.length === AT_ONCE;
}
