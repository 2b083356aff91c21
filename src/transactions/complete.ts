import { readMeta } from '../job/meta-text.js';
import { toJobPatch } from '../lifecycle/batch.js';
import type { JobEvent } from '../lifecycle/events.js';
import { moveFor } from '../lifecycle/machine.js';
import { clockAt } from '../lifecycle/move.js';
import type { JobHeader } from '../store/jobs.js';
import type { SqlAccess, SqlProgram } from '../store/sql-access.js';
import { DrayqError } from '../support/errors.js';

export interface Completion {
  /** As its worker holds it. */
  job: JobHeader;
  event: JobEvent<'returned'>;
  /** Is given the token that the job will have if the transaction commits. */
  marked(token: string): void;
}

export function notHeld({ name, id }: JobHeader): DrayqError {
  return new DrayqError(
    `${name}: completeWithin: this worker no longer holds job ${id}, which has been cancelled or taken over. Let the error roll the transaction back.`,
  );
}

/**
 * Marks a running job as completed. Its row stays locked until the transaction ends, and whatever was decided
 * under the old token is refused after the commit.
 */
export function* completeInDatabase(
  sql: SqlAccess,
  schema: string | undefined,
  { job: held, event: returned, marked }: Completion,
): SqlProgram<void> {
  const lock = [held.id];
  const { found, now } = yield* sql.exchange({ lock }, schema);
  const [job] = found;
  const meta = job ? readMeta(job) : {};
  if (meta.committedEnd?.as === 'completed' && job!.worker === held.worker)
    throw new DrayqError(`${held.name}: completeWithin: job ${held.id} is completed already. Call it once.`);
  // Nothing tells this transaction's own mark from one that another has committed.
  if (meta.committedEnd?.as === 'cancelled')
    throw new DrayqError(
      `${held.name}: completeWithin: a transaction has cancelled job ${held.id}. Let the error roll this one back. If the cancel is this one's own, call completeWithin before it.`,
    );
  if (job?.token !== held.token || meta.committedEnd) throw notHeld(held);

  const event = { type: 'endCommitted', end: { as: 'completed', returned } } as const;
  const set = toJobPatch(moveFor({ job, meta }, event, clockAt(now))!.transition.set!)!;
  const changes = [{ id: job.id, set, renewsToken: true }];
  marked((yield* sql.exchange({ changes, lock }, schema)).found[0]!.token);
}
