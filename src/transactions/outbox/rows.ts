// The outbox is a SQL store whose jobs are never run: each carries a job on its way to the real store.
import type { Backend } from '../../enqueue/backend.js';
import { readMeta, writeMeta } from '../../job/meta-text.js';
import type { Store } from '../../store/contract.js';
import { PLAIN_JOB, type NewJob, type StoredJob } from '../../store/jobs.js';
import type { SqlAccess } from '../../store/sql-access.js';
import { DrayqError } from '../../support/errors.js';

export const OUTBOX_QUEUE = '$outbox';

export function outboxOf({ outbox }: Backend): { store: Store; sql: SqlAccess } | undefined {
  if (!outbox) return undefined;
  const { sql } = outbox;
  if (sql) return { store: outbox, sql };
  throw new DrayqError(
    `config: outbox is ${outbox.description}, which is not a SQL database. Give the one that the application's transactions are in.`,
  );
}

/** The outbox, and the store's own database for its inbox and its cancels. */
export function sourcesOf(backend: Backend): Store[] {
  const sources = [outboxOf(backend)?.store, backend.store.sql && backend.store];
  return [...new Set(sources)].filter((source) => source !== undefined);
}

/** Its id is not the job's own, so that the two cannot collide if the outbox is the store. */
export function toOutboxRow({ name, data, ...rest }: NewJob): NewJob {
  return {
    ...PLAIN_JOB,
    id: `${rest.id}-out`,
    queue: OUTBOX_QUEUE,
    name,
    data,
    meta: JSON.stringify(rest),
  };
}

/** A delay counts from the push. `clockLead` is how far the store's clock is ahead of the outbox's. */
export function fromOutboxRow({ name, data, meta, createdAt }: StoredJob, clockLead: number): NewJob {
  const stored = JSON.parse(meta!) as NewJob | Format1Job;
  const job = 'isLimited' in stored ? stored : fromFormat1(stored);
  // The job that it was parked behind may have gone in an earlier batch, and be done by now.
  return {
    ...job,
    name,
    data,
    meta: writeMeta({ ...readMeta(job), outboxAt: createdAt }),
    isParked: false,
    dueAt: job.dueAt ?? createdAt + clockLead + job.delay,
    delay: 0,
  };
}

interface Format1Job extends Omit<NewJob, 'key' | 'isLimited' | 'isParked'> {
  key: { name: string; untilTaken: boolean; replaceWithin?: number } | null;
}

/** As the migration does with stored jobs, it leaves only ordered ones in their lanes. */
function fromFormat1({ key, ...job }: Format1Job): NewJob {
  const isOrdered = job.meta?.includes('"isOrdered":true') ?? false;
  const hold = key?.replaceWithin !== undefined ? 'firmUntilTaken' : key?.untilTaken ? 'untilTaken' : 'firm';
  const held = key && ({ name: key.name, hold, replaceWithin: key.replaceWithin } as const);
  return { ...job, key: held, isLimited: isOrdered, lane: isOrdered ? job.lane : null, isParked: false };
}
