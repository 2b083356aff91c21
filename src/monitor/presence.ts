import type { Store } from '../store/contract.js';

/** What a live worker says of itself. Times are on the store's clock. */
export interface WorkerInfo {
  id: string;
  host: string;
  pid: number;
  /** Its supervisor's name. */
  group: string;
  queues: string[];
  concurrency: number;
  /** It takes nothing new, and ends when its jobs have. */
  stopping: boolean;
  /** Resident, in bytes. */
  memory: number;
  startedAt: number;
  seenAt: number;
  busy: number;
  /** The longest-running of its jobs. */
  running: { id: string; job: string; queue: string; since: number }[];
}

const GROUP = '$workers';

export const ANNOUNCE_EVERY = 2000;
const MISSED_AFTER = 10_000;

export async function announceWorker(store: Store, worker: WorkerInfo): Promise<void> {
  const value = JSON.stringify(worker);
  await store.commit({
    records: [{ group: GROUP, key: worker.id, value, expiresAt: worker.seenAt + MISSED_AFTER }],
    isRepeatable: true,
  });
}

/** For a worker that is alive but cannot speak for itself. */
export async function vouchForWorker(store: Store, id: string): Promise<void> {
  const { records, now } = await store.read({ records: [{ group: GROUP, key: id }] });
  if (records[0]) await announceWorker(store, { ...(JSON.parse(records[0]) as WorkerInfo), seenAt: now });
}

export async function withdrawWorker(store: Store, id: string): Promise<void> {
  await store.commit({ records: [{ group: GROUP, key: id, value: null }] });
}

export async function liveWorkers(store: Store): Promise<WorkerInfo[]> {
  const { groups, now } = await store.read({ groups: [GROUP] });
  const workers = [...groups[0]!.values()].map((text) => JSON.parse(text) as WorkerInfo);
  return workers.filter(({ seenAt }) => seenAt + MISSED_AFTER > now).sort((a, b) => (a.id < b.id ? -1 : 1));
}
