import { readMeta } from '../job/meta.js';
import { planGates, type LimitNews } from '../limits/gates.js';
import { planFanIn } from '../steps/fan-in.js';
import type { Store } from '../store/contract.js';
import { hasEnded } from '../store/jobs.js';
import { Reading, stepAside, tryPlan, type Plan } from './draft.js';
import { isCompletion, toJobPatch, type Transition } from './transition.js';

/** After this many conflicts a batch is halved, so that one contested job does not hold up the rest. */
const CONFLICTS_BEFORE_SPLIT = 3;

export interface SettleOptions extends LimitNews {
  /** A worker's moves are: undone, they would only be made again. */
  isRepeatable?: boolean | undefined;
}

/**
 * Applies transitions together with what follows from them for limits and parents. Answers with those
 * that applied: one whose job has moved on since it was seen is dropped. Safe to repeat after an error.
 */
export async function settle(
  store: Store,
  transitions: readonly Transition[],
  options: SettleOptions = {},
): Promise<Transition[]> {
  // A child's ending writes to its parent, so the parent's own move has to come first.
  const ids = new Set<string>();
  for (const { job, meta } of transitions) if (meta.hasSteps) ids.add(job.id);
  const comesLater = ({ meta }: Transition): boolean => meta.parent !== undefined && ids.has(meta.parent.id);
  if (transitions.some(comesLater)) {
    return settleBoth(
      store,
      transitions.filter((each) => !comesLater(each)),
      transitions.filter(comesLater),
      options,
    );
  }

  let batch = [...transitions];
  for (let conflicts = 1; !(await tryPlan(store, planOf(batch, options))); conflicts++) {
    batch = await stillValid(store, batch);
    await stepAside(conflicts);
    if (conflicts >= CONFLICTS_BEFORE_SPLIT && batch.length > 1) {
      return settleBoth(store, batch.splice(0, batch.length >> 1), batch, options);
    }
  }
  return batch;
}

async function settleBoth(
  store: Store,
  first: Transition[],
  second: Transition[],
  options: SettleOptions,
): Promise<Transition[]> {
  return [
    ...(await settle(store, first, options)),
    ...(await settle(store, second, { isRepeatable: options.isRepeatable })),
  ];
}

function planOf(transitions: readonly Transition[], options: SettleOptions): Plan<void> {
  return (reading) => {
    const consequences = [planGates(transitions, options, reading), planFanIn(transitions, reading)];
    return (draft) => {
      draft.isRepeatable = options.isRepeatable ?? false;
      for (const { job, set, add, records } of transitions) {
        draft.change(job, toJobPatch(set));
        if (add) draft.add.push(...add);
        records?.forEach((record) => draft.write(record));
      }
      for (const apply of consequences) apply(draft);
    };
  };
}

async function stillValid(store: Store, transitions: readonly Transition[]): Promise<Transition[]> {
  const reading = new Reading();
  const checks = transitions.map((transition) => ({
    transition,
    current: reading.job(transition.job.id),
    holder: transition.set?.key ? reading.key(transition.set.key) : () => null,
    expected: (transition.otherwise ? (transition.records ?? []) : []).map((record) => ({
      record,
      value: reading.record(record),
    })),
  }));
  await reading.load(store);

  const claimed = new Set<string>();
  return checks.flatMap(({ transition, current, holder, expected }): Transition | [] => {
    const job = current();
    const key = transition.set?.key;
    if (!job) return [];
    if (job.token === transition.job.token) {
      const hasKey = !key || (!holder() && !claimed.has(key));
      if (key) claimed.add(key);
      const valid =
        hasKey && expected.every(({ record, value }) => record.expect === value())
          ? transition
          : transition.otherwise;
      return valid ? { ...valid, job } : [];
    }
    // Done is done, whoever holds the job now, unless it has ended since, even if it was then retried.
    const meta = readMeta(job);
    const isSameLife = !hasEnded(job) && meta.revivals === transition.meta.revivals;
    return isCompletion(transition) && isSameLife ? { ...transition, job, meta } : [];
  });
}
