// Pushing an entry's job, at a tick or by hand.
import type { Backend } from '../../enqueue/backend.js';
import { prepare } from '../../enqueue/prepare.js';
import { parseData } from '../../job/data.js';
import type { Job } from '../../job/job.js';
import { readMeta, writeMeta } from '../../job/meta-text.js';
import { markPush } from '../../job/tracing.js';
import type { Store, Write } from '../../store/contract.js';
import type { JobChange, NewJob } from '../../store/jobs.js';
import { newId } from '../../support/ids.js';
import { lastRunRecord } from './last-run.js';
import { rowIdOf, type Definition } from './rows.js';

/**
 * The entry's job, with the options of today's code. Where that lacks the job or refuses the data, it is the
 * job as it was when the entry was set: workers then leave it for others, or fail it where it can be seen.
 */
export async function jobOf(
  backend: Backend,
  jobs: ReadonlyMap<string, Job>,
  { id, queue, job: stored }: Definition,
  dueAt: number,
): Promise<NewJob> {
  const known = jobs.get(stored.name);
  const asStored = (): NewJob => ({ ...stored, id: newId(), dueAt });
  const push = { queue, when: { delay: 0, dueAt }, isScheduled: true, trace: markPush } as const;
  const asToday = async (job: Job): Promise<NewJob> => prepare(backend, job, parseData(stored.data), push);
  const job = known ? await asToday(known).catch(asStored) : asStored();
  return { ...job, meta: writeMeta({ ...readMeta(job), schedule: { entry: rowIdOf(id) } }) };
}

/** A change of an entry's rows, and the job that is pushed only together with it. */
export interface Run {
  change: JobChange;
  job: NewJob | undefined;
}

/**
 * Answers for each run with the id of its job, or of the one that holds that job's unique key.
 * It is null where the change was refused, and undefined for a run without a job.
 */
export async function writeRuns(store: Store, runs: readonly Run[]): Promise<(string | null | undefined)[]> {
  if (runs.length === 0) return [];
  const names = [...new Set(runs.flatMap(({ job }) => job?.key?.name ?? []))];
  const keys = names.length > 0 ? (await store.read({ keys: names })).keys : [];
  const holders = new Map(names.map((name, index) => [name, keys[index]]));
  const ids = runs.map(({ job }) => {
    if (job?.key && !holders.get(job.key.name)) holders.set(job.key.name, job.id);
    return job?.key ? holders.get(job.key.name)! : job?.id;
  });

  const writes = runs.map(({ change, job }, index): Write => {
    if (!job) return { jobs: [change] };
    // A duplicate is dropped, so the last run is still the one before.
    const isDropped = ids[index] !== job.id && job.key?.replaceWithin === undefined;
    const value = JSON.stringify({ at: job.dueAt, job: ids[index] });
    const records = isDropped ? [] : [{ ...lastRunRecord(readMeta(job).schedule!.entry), value }];
    return { jobs: [change], add: [job], records };
  });
  const refused = new Set((await store.exchange({ writes, isDurable: true })).refused);
  return ids.map((id, index) => (refused.has(index) ? null : id));
}
