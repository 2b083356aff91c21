import { dueAtOf } from '../job/limits.js';
import { readMeta } from '../job/meta-text.js';
import type { Store } from '../store/contract.js';

/** Jobs that wait for something else may stand in front. */
const LOOKED_AT = 50;

/** Since when the longest-waiting job that a limit holds back has been due, or null if there is none. */
export async function oldestHeldBack(store: Store, queue: string, now: number): Promise<number | null> {
  const [parked, waiting] = await Promise.all(
    (['parked', 'waiting'] as const).map((state) =>
      store.list({ queue, state, limit: LOOKED_AT, maxData: 0 }),
    ),
  );
  // The other parked jobs wait for their transaction, and the other waiting ones at a step.
  const heldBack = [
    ...parked!.filter((job) => !readMeta(job).held),
    ...waiting!.filter(({ line }) => line !== null),
  ];
  const oldest = Math.min(...heldBack.map((job) => dueAtOf(job, readMeta(job).limits)));
  return oldest <= now ? oldest : null;
}
