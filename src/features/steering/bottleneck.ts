// Tells a backlog that its limits cause from one that lacks workers. A job's row does not say when a limit let it go.
import { readMeta } from '../../job/meta-text.js';
import type { Store } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import { readControl } from '../control/control.js';
import { readUse } from '../limits/in-use.js';
import { isRate } from '../limits/usage.js';
import { familyLine, waiterFor } from '../limits/waiter.js';
import { liveWorkers } from '../monitoring/presence.js';

/** A rate limit lets its backlog go in bursts, during which it has some room. */
const NEARLY_FULL = 0.75;

export async function nearRateLimit(store: Store, jobs: readonly JobHeader[]): Promise<JobHeader[]> {
  const rates = jobs.flatMap((job) =>
    (readMeta(job).limits?.rules ?? []).filter(isRate).map((rule) => ({ job, rule })),
  );
  if (rates.length === 0) return [];
  const uses = await readUse(
    store,
    rates.map(({ rule }) => rule),
  );
  return rates.flatMap(({ job, rule }, index) => (uses[index]!.used >= NEARLY_FULL * rule.max ? job : []));
}

/** Whether a job in the workers' view has waited for a limit or its batch, and has workers to spare now. */
export async function isJustReleased(store: Store, job: JobHeader): Promise<boolean> {
  // A job stays in its line until it is taken.
  const wasHeldBack = job.line !== null && job.line !== familyLine(waiterFor(job, undefined));
  if (!wasHeldBack && (await nearRateLimit(store, [job])).length === 0) return false;
  const [workers, { paused }] = await Promise.all([liveWorkers(store), readControl(store)]);
  const takers = workers.filter(({ queues, stopping }) => !stopping && queues.includes(job.queue));
  // Half of the slots, since even workers that cannot keep up have some free between two jobs.
  const spare = takers.reduce((sum, { concurrency, busy }) => sum + concurrency / 2 - busy, 0);
  return takers.length > 0 && spare >= 0 && !paused.includes(job.queue);
}
