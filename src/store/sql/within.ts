// This runs inside applications' transactions. Unlike a worker, such a transaction waits for rows that are locked.
import type { JobHeader } from '../jobs.js';
import type { SqlExchange, SqlExchanged, SqlSearch } from '../sql-access.js';
import { add } from './add.js';
import { forList } from './batches.js';
import { applyChanges, toLockedJob, type LockedJob } from './changes.js';
import type { Dialect } from './dialect.js';
import { lastUnread } from './inbox.js';
import { HEADER, STATE, toHeader } from './job-rows.js';
import { withoutGroups } from './name-groups.js';
import { search } from './search.js';
import { NOTHING, sql, type Program } from './statement.js';

export function* exchangeWithin(dialect: Dialect, request: SqlExchange): Program<SqlExchanged> {
  const { changes = [], lock, search: wanted } = request;
  if (request.findsUnreadIn !== undefined)
    return {
      duplicates: new Map(),
      found: [],
      now: NaN,
      next: null,
      lastUnread: yield* lastUnread(dialect, request.findsUnreadIn),
    };
  if (changes.length > 0) {
    const rows = new Map(
      (yield* lockJobs(
        dialect,
        changes.map(({ id }) => id),
      )).map((job) => [job.id, job]),
    );
    yield* applyChanges(
      dialect,
      changes.map(({ id, set }) => ({ job: rows.get(id)!, set })),
      rows,
      [],
    );
    yield* forList(
      dialect,
      changes.filter(({ renewsToken }) => renewsToken).map(({ id }) => id),
      (oneOf) => sql`UPDATE ${dialect.jobsBy.id} SET token = token + 1 WHERE id ${oneOf}`,
    );
  }
  // These tables may be an outbox, which nobody sweeps.
  const duplicates = yield* add(withoutGroups(dialect), request.add ?? []);
  if (wanted && wanted.by !== 'queue') {
    const { jobs: found, now, next } = yield* search(dialect, wanted);
    return { duplicates, found, now, next };
  }
  if (!lock && !wanted) return { duplicates, found: [], now: NaN, next: null };
  const found = wanted ? yield* findUnended(dialect, wanted) : yield* lockJobs(dialect, lock!);
  const [clock] = yield sql`SELECT ${dialect.now} AS clock`;
  return {
    duplicates,
    found,
    now: Number(clock![0]),
    next: found.length === wanted?.limit ? found.at(-1)!.id : null,
  };
}

/** In a steady order, against deadlocks. */
function* lockJobs(dialect: Dialect, ids: readonly string[]): Program<(LockedJob & JobHeader)[]> {
  const rows = yield* forList(
    dialect,
    ids.toSorted(),
    (oneOf) =>
      sql`SELECT ${HEADER} FROM ${dialect.jobsBy.id} WHERE id ${oneOf} ORDER BY id ${dialect.locks?.update ?? NOTHING}`,
  );
  return rows.map(toLockedJob);
}

/** By id, since a job that changes its state meanwhile must not be missed. */
function* findUnended(
  dialect: Dialect,
  { value: queue, after = '', limit }: SqlSearch,
): Program<JobHeader[]> {
  const rows = yield sql`SELECT ${HEADER} FROM ${dialect.jobsBy.id}
    WHERE id > ${after} AND state NOT IN (${STATE.failed}, ${STATE.cancelled}, ${STATE.completed})
    ${queue === undefined ? NOTHING : sql`AND queue = ${queue}`} ORDER BY id ${dialect.limit(limit)}`;
  return rows.map((row) => toHeader(row));
}
