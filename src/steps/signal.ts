import { toPlainJson } from '../job/plain-json.js';
import { commitPlan } from '../lifecycle/draft.js';
import type { Store } from '../store/contract.js';
import { hasEnded } from '../store/jobs.js';
import { show } from '../support/text.js';
import { wake } from './fan-in.js';
import { signalRecord, stepKey } from './records.js';

/** Keeps a signal for a job's `waitFor`, and wakes the job if it is there already. The first signal counts. */
export function sendSignal(
  store: Store,
  id: string,
  name: string,
  value: unknown,
  maxBytes: number,
): Promise<boolean> {
  const { text } = toPlainJson(value, maxBytes, `signal ${show(name)}: value`);
  const step = stepKey(name);
  return commitPlan(store, (reading) => {
    const current = reading.job(id);
    const earlier = reading.record(signalRecord(id, step));
    return (draft) => {
      const job = current();
      if (!job || hasEnded(job)) return false;
      if (earlier() !== null) return true;
      draft.write({
        ...signalRecord(id, step),
        expect: null,
        value: `{"at":${reading.now},"value":${text}}`,
      });
      wake(job, step, reading.now, draft);
      return true;
    };
  });
}
