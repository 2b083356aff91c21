import { matches } from '../../features/steering/filter.js';
import { walk } from '../../features/steering/walk.js';
import { readMeta } from '../../job/meta-text.js';
import type { Store } from '../../store/contract.js';
import { hasEnded, type JobHeader } from '../../store/jobs.js';
import type { CancelTarget } from './cancel-job.js';

/** The jobs that it names now, so that later pushes are left alone however late it is carried out. */
export async function idsIn(store: Store, target: CancelTarget): Promise<string[]> {
  if ('ids' in target) return target.ids;
  const { filter } = target;
  const ids = new Set<string>();
  // Held jobs are listed as waiting, whichever state they were pushed for.
  for (const state of new Set([filter.state && ('waiting' as const), filter.state]))
    for await (const { jobs, now } of walk(store, { ...filter, state }, [
      'waiting',
      'delayed',
      'pending',
      'running',
    ]))
      for (const job of jobs) if (!hasEnded(job) && matches(filter, asReleased(job), now)) ids.add(job.id);
  return [...ids];
}

/** A held job with the state that its push asked for. Any other stays as it is. */
function asReleased(job: JobHeader): JobHeader {
  const { held } = readMeta(job);
  if (!held || job.state !== 'parked') return job;
  return { ...job, state: 'delayed', at: held.dueAt ?? job.createdAt + (held.delay ?? 0) };
}
