import type { Commit } from '../contract.js';
import type { JobChange } from '../jobs.js';
import { isOwnedByJob } from '../records.js';
import { add } from './add.js';
import { answersForList, forList, groupBy, rowsChanged } from './batches.js';
import { applyChanges, isCurrent, lockJobs } from './changes.js';
import type { Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import { findHolders, freeKeys, hasLetGo } from './holders.js';
import { swapRecords } from './records.js';
import { sql, type Program } from './statement.js';

const WORTH_A_STATEMENT = 20;

/** False if a condition does not hold, and then the transaction has to be rolled back. */
export function* commit(
  dialect: Dialect,
  { add: added = [], jobs: changes = [], records = [] }: Commit,
  moves: Move[],
): Program<boolean> {
  const jobs = yield* deleteAlike(dialect, changes);
  if (!jobs) return false;
  const owners = new Set(
    records.filter(({ group, value }) => value != null && isOwnedByJob(group)).map(({ group }) => group),
  );
  // Jobs are always locked before records, here and where a job is deleted.
  const locked = yield* lockJobs(dialect, new Set([...jobs.map(({ job }) => job.id), ...owners]));
  const applies =
    jobs.every((change) => isCurrent(change, locked)) &&
    [...owners].every((id) => locked.has(id)) &&
    (yield* freeClaimedKeys(dialect, jobs)) &&
    (yield* swapRecords(dialect, records));
  if (!applies) return false;

  const newOwners = [...owners].filter((id) => !locked.get(id)!.hasRecords);
  yield* forList(
    dialect,
    newOwners,
    (oneOf) => sql`UPDATE ${dialect.jobsBy.id} SET has_records = 1 WHERE id ${oneOf}`,
  );
  for (const id of newOwners) locked.get(id)!.hasRecords = true;
  yield* applyChanges(dialect, jobs, locked, moves);
  yield* add(dialect, added, moves);
  return true;
}

/**
 * Jobs that were added together mostly end under the same token, and one statement checks and deletes them
 * without locking each first. Gives the changes that are left, or null if one of the jobs is gone.
 */
function* deleteAlike(dialect: Dialect, changes: readonly JobChange[]): Program<JobChange[] | null> {
  const left: JobChange[] = [];
  for (const [token, alike] of groupBy(changes, ({ job, set }) => (set ? null : job.token))) {
    let kept: Map<string, unknown> | undefined;
    if (token !== null && alike.length >= WORTH_A_STATEMENT) {
      const ids = alike.map(({ job }) => job.id);
      const answers = yield* answersForList(
        dialect,
        ids,
        (oneOf) =>
          sql`${dialect.deleteFrom('jobs')} WHERE id ${oneOf} AND concat_ws('', token) = ${dialect.typed(token, 'text')} AND has_records = 0`,
      );
      // A driver that holds writes back answers them with the next read.
      if (answers.at(-1)!.length === 0) yield sql`SELECT 1`;
      const deleted = rowsChanged(answers);
      if (deleted === ids.length) continue;
      kept = yield* lockJobs(dialect, ids);
      if (deleted + kept.size < ids.length) return null;
    }
    for (const change of alike) if (!kept || kept.has(change.job.id)) left.push(change);
  }
  return left;
}

/** False if another job holds one. One that claims it later trips the unique index, which repeats the commit. */
function* freeClaimedKeys(dialect: Dialect, changes: readonly JobChange[]): Program<boolean> {
  const claims = changes.flatMap(({ job, set }) => (set?.key ? [[set.key, job.id] as const] : []));
  const claimants = new Map(claims);
  if (claimants.size < claims.length) return false;
  const holders = yield* findHolders(dialect, 'key', [...claimants.keys()]);
  const others = holders.filter(({ key, id }) => claimants.get(key) !== id);
  if (!others.every(hasLetGo)) return false;
  yield* freeKeys(dialect, others);
  return true;
}
