import type { Failure } from '../job/errors.js';
import { failure } from '../job/failure.js';
import { readMeta, writeMeta } from '../job/meta.js';
import type { Store } from '../store/contract.js';
import type { JobChange } from '../store/jobs.js';
import { chunks } from '../support/async.js';

/** Enough to write the jobs back before anyone takes them for abandoned. */
const LEASE = 5000;

export const INTERRUPTED = failure('interrupted', 'The worker was stopped before the job had finished.');

/**
 * Puts back the jobs of a process that has ended, each with a note of why. The next worker to take
 * one applies the retry rules, which are in its code. Answers with how many there were.
 */
export async function recoverJobs(
  store: Store,
  worker: string,
  why: (id: string) => Failure,
): Promise<number> {
  if (!store.capabilities.includes('inspect')) return (await store.renew({ worker, lease: 0 })).length;
  const held = await store.renew({ worker, lease: LEASE });
  for (const some of chunks(held, 200)) {
    const { jobs } = await store.read({ jobs: some.map(({ id }) => id) });
    const changes = jobs.flatMap((job): JobChange | [] => {
      if (job?.worker !== worker) return [];
      const meta = readMeta(job);
      // One that was lost before has not been started since, so this take must not count.
      const attempts = job.attempts - (meta.lost ? 1 : 0);
      return {
        job,
        set: {
          state: 'pending',
          at: job.at,
          attempts,
          meta: writeMeta({ ...meta, lost: meta.lost ?? why(job.id) }),
        },
      };
    });
    await store.exchange({ done: [], changes, take: null });
  }
  return held.length;
}
