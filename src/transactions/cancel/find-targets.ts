import { matches } from '../../features/steering/filter.js';
import { walk } from '../../features/steering/walk.js';
import { heldDueAt } from '../../job/meta.js';
import { readMeta } from '../../job/meta-text.js';
import type { Store } from '../../store/contract.js';
import { hasEnded, type JobHeader } from '../../store/jobs.js';
import type { CancelTarget } from './cancel-job.js';

const UNENDED = ['waiting', 'delayed', 'pending', 'running'] as const;

/** The jobs that it names now, so that later pushes are left alone however late it is carried out. */
export async function idsIn(store: Store, target: CancelTarget): Promise<string[]> {
  if ('ids' in target) return target.ids;
  const { filter } = target;
  const ids = new Set<string>();
  // Held jobs are listed as waiting, whichever state they were pushed for.
  for (const state of new Set([filter.state && ('waiting' as const), filter.state]))
    for await (const { jobs, now } of walk(store, { ...filter, state }, UNENDED))
      for (const job of jobs) if (!hasEnded(job) && matches(filter, asReleased(job), now)) ids.add(job.id);
  return [...ids];
}

/** A held job with the state that its push asked for. Any other stays as it is. */
function asReleased(job: JobHeader): JobHeader {
  const at = job.state === 'parked' ? heldDueAt(job, readMeta(job)) : undefined;
  return at === undefined ? job : { ...job, state: 'delayed', at };
}
