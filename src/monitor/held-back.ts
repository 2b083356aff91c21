import { readWaits } from '../client/waiting-on.js';
import { isHeldBack } from '../features/limits/waiter.js';
import { nearRateLimit } from '../features/steering/bottleneck.js';
import { dueAtOf } from '../job/limits.js';
import { readMeta } from '../job/meta-text.js';
import { runPlan } from '../lifecycle/plans.js';
import type { Store } from '../store/contract.js';

/** Jobs that wait for something else may stand in front. */
const LOOKED_AT = 50;

/** Since when the longest-waiting job that a limit holds back has been due, or null if there is none. */
export async function oldestHeldBack(store: Store, queue: string, now: number): Promise<number | null> {
  const lists = await Promise.all(
    (['parked', 'waiting'] as const).map((state) =>
      store.list({ queue, state, limit: LOOKED_AT, maxData: 0 }),
    ),
  );
  const waiters = lists.flat().filter(isHeldBack);
  const waits = await runPlan(store, readWaits(waiters));
  const inTurn = waiters.filter(({ id }) => waits.get(id)!.kind === 'turn');
  const heldBack = [
    ...waiters.filter(({ id }) => 'limit' in waits.get(id)!),
    ...(await nearRateLimit(store, inTurn)),
  ];
  const oldest = Math.min(...heldBack.map((job) => dueAtOf(job, readMeta(job).limits)));
  return oldest <= now ? oldest : null;
}
