import { applyToLeased } from '../../features/writer.js';
import type { Failure } from '../../job/errors.js';
import type { Store } from '../../store/contract.js';

/** Enough to write the jobs back before anyone takes them for abandoned. */
const LEASE = 5000;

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
  await applyToLeased(store, worker, held, (id) => ({ type: 'workerDied', failure: why(id) }));
  return held.length;
}
