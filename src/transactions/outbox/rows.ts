// The outbox is a SQL store whose jobs are never run: each carries a job on its way to the real store.
import type { Backend } from '../../queue/backend.js';
import type { PreparedJob } from '../../queue/prepare.js';
import type { Store } from '../../store/contract.js';
import type { NewJob, StoredJob } from '../../store/jobs.js';
import { sqlAccessOf, type SqlAccess } from '../../store/sql/access.js';
import { DrayqError } from '../../support/errors.js';

export const OUTBOX_QUEUE = '$outbox';

const DUE_AT_ONCE = { priority: 0, dueAt: null, delay: 0, expiresIn: null, key: null, lane: null };

export function outboxOf({ outbox }: Backend): { store: Store; sql: SqlAccess } | undefined {
  if (!outbox) return undefined;
  const sql = sqlAccessOf(outbox);
  if (sql) return { store: outbox, sql };
  throw new DrayqError(
    `config: outbox is ${outbox.description}, which is not a SQL database. Give the one that the application's transactions are in.`,
  );
}

/** Its id is not the job's own, so that the two cannot collide if the outbox is the store. */
export function toOutboxRow({ name, data, ...rest }: PreparedJob): NewJob {
  return {
    id: `${rest.id}-out`,
    queue: OUTBOX_QUEUE,
    name,
    data,
    meta: JSON.stringify(rest),
    ...DUE_AT_ONCE,
  };
}

/** A delay counts from the push. `clockLead` is how far the store's clock is ahead of the outbox's. */
export function fromOutboxRow({ name, data, meta, createdAt }: StoredJob, clockLead: number): PreparedJob {
  const job = JSON.parse(meta!) as PreparedJob;
  return { ...job, name, data, dueAt: job.dueAt ?? createdAt + clockLead + job.delay, delay: 0 };
}
