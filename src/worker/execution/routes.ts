import { policyFor, type Policy } from '../../config/groups.js';
import type { Tally } from '../../features/monitoring/statistics.js';
import type { JobContext } from '../../job/context.js';
import { unchecked } from '../../job/data.js';
import type { JobMeta } from '../../job/meta.js';
import { onFailedName, runOnFailed } from '../../job/on-failed.js';
import type { JobSpec } from '../../job/spec.js';
import type { JobHeader, StoredJob } from '../../store/jobs.js';
import { CANCEL_JOB, carryOutCancel } from '../../transactions/cancel/cancel-job.js';
import type { Runtime } from '../runtime/runtime.js';

/** How jobs of one name are run in one queue. */
export interface Route {
  spec: JobSpec;
  policy: Policy;
  /** It runs another job's `onFailed`, and so starts even if the data is what made that job fail. */
  isOnFailed: boolean;
  handle(run: { job: StoredJob; meta: JobMeta; data: unknown }, context: JobContext): unknown;
  /** Set by `tallyOf`. */
  tally?: Tally;
}

export type Routes = (queue: string, name: string) => Route | undefined;

/** Where a job is counted. Its route remembers that, to save each job a look-up. */
export function tallyOf(job: JobHeader, route: Route | undefined, { statistics }: Runtime): Tally {
  return route ? (route.tally ??= statistics.of(job.name, job.queue)) : statistics.of(job.name, job.queue);
}

export function routesFor(
  { backend, jobs, store }: Runtime,
  queues: readonly string[],
  supervisor: string | null,
): Routes {
  const routesIn = (queue: string): Map<string, Route> => {
    const routes = new Map<string, Route>();
    const add = (spec: JobSpec, handle: Route['handle'], isOnFailed = false): unknown =>
      routes.set(spec.name, {
        spec,
        policy: policyFor(backend.settings, spec, queue, supervisor),
        isOnFailed,
        handle,
      });
    for (const { '~spec': spec, '~handle': handle } of jobs.values()) {
      add(spec, (run, context) => handle!(run.data, context));
      // Also without an onFailed, since a deploy may have removed one whose jobs are still waiting.
      const onFailed = { name: onFailedName(spec.name), data: unchecked() };
      add(onFailed, (run, context) => runOnFailed(spec, run.job.data, run.meta, context), true);
    }
    // A transaction's cancel only runs as a job if it was unconfirmed, and a person has retried it.
    add({ name: CANCEL_JOB, data: unchecked() }, ({ job }) => carryOutCancel(store, job));
    return routes;
  };
  const byQueue = new Map(queues.map((queue) => [queue, routesIn(queue)]));
  return (queue, name) => byQueue.get(queue)?.get(name);
}
