import { readMeta } from '../../job/meta-text.js';
import { JOB_STATES, type JobState } from '../../job/queue.js';
import type { Store } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import type { When } from '../../support/duration.js';
import { isLaterOwnId, newId } from '../../support/ids.js';
import { refuse } from '../../support/options.js';
import { cancelJobs, forgetJobs, isGivenUp, purgeJobs, rescheduleJobs, retryJobs } from './actions.js';
import { stopFromTheTop, type IsMeant } from './actions.js';
import { matches, visible, type Filter } from './filter.js';
import { ParentsInHand } from './in-hand.js';
import { isIndexed, walk } from './walk.js';

export type Action = { verb: 'cancel' | 'retry' | 'forget' | 'purge' } | { verb: 'reschedule'; to: When };

/** The states in which each action applies. */
const STATES: Record<Action['verb'], readonly JobState[]> = {
  cancel: ['pending', 'delayed', 'waiting', 'running'],
  reschedule: ['pending', 'delayed', 'waiting'],
  retry: ['failed', 'cancelled'],
  forget: ['failed', 'cancelled', 'completed'],
  purge: JOB_STATES,
};

export interface Steered {
  done: number;
  /** How many were not retried because other jobs hold their unique keys, and the first such refusal. */
  duplicates: number;
  refusal?: Error | undefined;
}

export interface SteerOptions {
  /** Jobs that were stored after this time, on the store's clock, are left alone. Default now. */
  began?: number | undefined;
  /** Narrows a filter further. */
  only?: IsMeant | undefined;
  onProgress?: ((done: number) => void) | undefined;
}

/** Refuses a filter that the action could never apply to. */
export function checkState(verb: Action['verb'], { state }: Filter): void {
  if (state && !STATES[verb].includes(state))
    refuse(`${verb}: state`, state, `Use one of the states that it applies to: ${STATES[verb].join(', ')}.`);
}

/** Applies an action to the job with an id, or to all jobs of a filter, in flat memory. */
export async function steer(
  store: Store,
  action: Action,
  target: string | Filter,
  options: SteerOptions = {},
): Promise<Steered> {
  const { verb } = action;
  const call = newId();
  const isById = typeof target === 'string';
  if (!isById) checkState(verb, target);
  const { headers, now } = await store.read({ headers: isById ? [target] : [] });
  const { began = now, only = () => true, onProgress } = options;
  const filter: Filter = isById ? {} : verb === 'retry' ? { state: 'failed', ...target } : target;

  let seenAt = now;
  // The store's clock cannot tell a push from a call in the same millisecond, but this process's ids can.
  const wasThere: IsMeant = (job) => job.createdAt <= began && !isLaterOwnId(job.id, call);
  // A job that is given up again during the call is not retried twice.
  const hadEnded: IsMeant = (job) => isGivenUp(job) && endOf(job) <= began;
  const comesBack: IsMeant = (job) => hadEnded(job) && (job.state === 'failed' || filter.state !== 'failed');
  const isMeant: IsMeant = (job) =>
    isById ? job.id === target : wasThere(job) && only(job) && matches(filter, job, seenAt);

  const stop = verb === 'cancel' ? cancelJobs : verb === 'purge' ? purgeJobs : undefined;
  const inHand = stop && !isById ? new ParentsInHand(store, verb, stop, filter, now) : undefined;
  const total: Steered = { done: (await inHand?.finishEarlierCalls(isMeant)) ?? 0, duplicates: 0 };
  const actOn = async (jobs: JobHeader[]): Promise<number> => {
    if (action.verb === 'reschedule') {
      const dueAt = action.to.dueAt ?? now + action.to.delay;
      return rescheduleJobs(store, jobs, { type: 'rescheduled', dueAt, call }, isMeant);
    }
    if (action.verb === 'forget') return forgetJobs(store, jobs, isMeant);
    if (stop) return stopFromTheTop(inHand?.stop ?? stop, store, jobs, isMeant);
    const { retried, refusals } = await retryJobs(store, jobs.filter(comesBack), comesBack, isMeant);
    total.duplicates += refusals.length;
    total.refusal ??= refusals[0];
    return retried;
  };

  if (isById) {
    const job = visible(headers[0], now);
    if (job && isMeant(job)) total.done = await actOn([job]);
    return total;
  }
  // A job that has not ended can move from a list that is yet to be walked to one that has been, so these go round again.
  const repeats = STATES[verb].includes('waiting') && !isIndexed(store, filter);
  for (let before = -1; before < 0 || (repeats && total.done > before);) {
    before = total.done;
    for await (const found of walk(store, filter, STATES[verb])) {
      seenAt = found.now;
      if (verb === 'purge' || verb === 'forget') await forgetJobs(store, found.unswept ?? []);
      const jobs = found.jobs.filter(isMeant);
      if (jobs.length === 0) continue;
      total.done += await actOn(jobs);
      onProgress?.(total.done);
    }
  }
  return total;
}

function endOf(job: JobHeader): number {
  return job.state === 'failed' ? job.at : (readMeta(job).end?.at ?? 0);
}
