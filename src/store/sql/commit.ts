import type { Commit } from '../contract.js';
import type { JobChange } from '../jobs.js';
import { isOwnedByJob } from '../records.js';
import { add } from './add.js';
import { forList } from './batches.js';
import { applyChanges, isCurrent, lockJobs } from './changes.js';
import type { Move } from './cursors.js';
import type { Dialect } from './dialect.js';
import { findHolders, freeKeys, hasLetGo } from './holders.js';
import { swapRecords } from './records.js';
import { sql, type Program } from './statement.js';

/** False if a condition does not hold, and then the transaction has to be rolled back. */
export function* commit(
  dialect: Dialect,
  { add: added = [], jobs = [], records = [] }: Commit,
  moves: Move[],
): Program<boolean> {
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
