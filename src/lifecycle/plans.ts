import type { Plan, Store } from '../store/contract.js';
import type { RecordChange, RecordRef } from '../store/records.js';
import { sleep } from '../support/timers.js';

/** Runs a plan that needs no lock. */
export async function runPlan<Result>(store: Store, plan: Plan<Result>): Promise<Result> {
  let step = plan.next();
  while (!step.done) step = plan.next(await store.read(step.value));
  return step.value;
}

/** Starts the plan again if it is outdated by the time that its first read is answered. */
export function* restartIf<Result>(isOutdated: () => boolean, start: () => Plan<Result>): Plan<Result> {
  const plan = start();
  let step = plan.next();
  for (let isFirst = true; !step.done; isFirst = false) {
    const snapshot = yield step.value;
    if (isFirst && isOutdated()) return yield* start();
    step = plan.next(snapshot);
  }
  return step.value;
}

/** Writes records, all or none, and answers whether they had the values expected. */
export async function writeRecords(
  store: Store,
  records: readonly RecordChange[],
  isDurable = false,
): Promise<boolean> {
  return (await store.exchange({ writes: [{ records }], isDurable })).refused.length === 0;
}

/** Changes a record under its lock. `change` may be called more than once. */
export async function updateRecord(
  store: Store,
  record: RecordRef,
  change: (value: string | null, now: number) => Pick<RecordChange, 'value' | 'expiresAt'>,
  isDurable = false,
): Promise<void> {
  await store.locked!([record.group], function* () {
    const { records, now } = yield { records: [record] };
    return { writes: [{ records: [{ ...record, ...change(records[0]!, now) }] }], isDurable };
  });
}

/** The pause after so many refusals of a write. It is random, to break the rhythm of processes that keep meeting. */
export function pauseAfterRefusals(refusals: number): number {
  return refusals > 1 ? Math.random() * Math.min(2 ** refusals, 100) : 0;
}

export async function stepAside(refusals: number): Promise<void> {
  if (refusals > 1) await sleep(pauseAfterRefusals(refusals));
}
