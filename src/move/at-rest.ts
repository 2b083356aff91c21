import { loadJobs } from '../config/load-jobs.js';
import type { Backend } from '../enqueue/backend.js';
import {
  lastsUntil,
  liveWorkers,
  presenceRecord,
  processName,
  type WorkerInfo,
} from '../features/monitoring/presence.js';
import { failure } from '../job/failure.js';
import type { Store } from '../store/contract.js';
import type { ListedJob } from '../store/jobs.js';
import { liveParents } from '../supervisor/reload-requests.js';
import { formatDuration } from '../support/duration.js';
import { DrayqError } from '../support/errors.js';
import { Inbox } from '../transactions/outbox/inbox.js';
import { Relay } from '../transactions/outbox/relay.js';
import { recoverJobs } from '../worker/background/recover.js';

const PROCESSES_NAMED = 5;

const WORKER_GONE = failure(
  'worker-died',
  'The worker that held the job had ended when its store was moved.',
);

export async function refuseIfWorkedOn(store: Store): Promise<void> {
  const processes = [...(await liveWorkers(store)), ...(await liveParents(store)).values()];
  if (processes.length === 0) return;
  const names = [...new Set(processes.map(processName))];
  const named =
    names.slice(0, PROCESSES_NAMED).join(', ') + (names.length > PROCESSES_NAMED ? ' and more' : '');
  throw new DrayqError(
    `Workers are alive on ${store.description}: ${named}. Stop them first. One that was killed counts as alive for 10 s.`,
  );
}

/** Does what the next worker would do before it takes a job, so that none is running or on its way in. */
export async function bringToRest(backend: Backend): Promise<void> {
  const { store } = backend;
  await refuseIfWorkedOn(store);
  for (const worker of await holdersOfJobs(store)) {
    await refuseIfLeased(store, worker);
    await recoverJobs(store, worker, () => WORKER_GONE);
  }
  if (!store.sql) return;
  // No worker will read this inbox again, so a row of an unknown job fails now, where it can be seen.
  const inbox = new Inbox(backend, await loadJobs(backend.settings), 0);
  await new Relay(store, store, inbox).catchUp();
}

async function holdersOfJobs(store: Store): Promise<Set<string>> {
  const workers = new Set<string>();
  for (const [queue, { running }] of await store.counts!()) {
    for (let after: ListedJob | undefined; running > 0;) {
      const page = await store.list({ queue, state: 'running', after, limit: 1000, maxData: 0 });
      for (const { worker } of page) workers.add(worker!);
      if (!(after = page.at(-1))) break;
    }
  }
  return workers;
}

/** A worker that is silent may only be blocked or frozen. */
async function refuseIfLeased(store: Store, id: string): Promise<void> {
  const { records, now } = await store.read({ records: [presenceRecord(id)] });
  const worker = records[0] ? (JSON.parse(records[0]) as WorkerInfo) : undefined;
  if (!worker || lastsUntil(worker) <= now) return;
  const left = formatDuration(Math.ceil((lastsUntil(worker) - now) / 1000) * 1000);
  throw new DrayqError(
    `The worker ${processName(worker)} has fallen silent, but its lease on running jobs lasts for another ${left}. Run the command again then.`,
  );
}
