// In the store's own database a cancel changes the jobs' rows, so none can start after the commit.
import { isIndexed, searchFor } from '../../features/steering/walk.js';
import { writerFor } from '../../features/writer.js';
import { readMeta } from '../../job/meta-text.js';
import { toJobPatch } from '../../lifecycle/batch.js';
import { moveFor } from '../../lifecycle/machine.js';
import { clockAt } from '../../lifecycle/move.js';
import type { Store } from '../../store/contract.js';
import { hasEnded, type JobHeader, type NewJob } from '../../store/jobs.js';
import type { SqlChange, SqlExchanged, SqlProgram } from '../../store/sql-access.js';
import { andThen, chunks, type MaybePromise } from '../../support/async.js';
import { runIn } from '../statements.js';
import type { Transaction } from '../transaction.js';
import { cancelJobsFor, isTargeted, type CancelTarget } from './cancel-job.js';
import { FROM_INBOX, inboxCancelsFor, inboxCancelsIn, inboxCancelsWithin } from './unread-rows.js';
import { STORE_INBOX, takesJob, type InboxCancel } from './unread-rows.js';

const AT_ONCE = 500;

type Duplicates = SqlExchanged['duplicates'];

/** The store's tables, as a transaction reaches them. */
export interface Tables {
  store: Store;
  schema: string | undefined;
  outboxQueue: string;
}

/** `seenOutside` are ids that the filter may take, beside those that the transaction's own search finds. */
export function* cancelInDatabase(
  tables: Tables,
  target: CancelTarget,
  seenOutside: readonly string[],
  lastUnreadOutside: number | undefined,
): SqlProgram<void> {
  const { store, schema, outboxQueue } = tables;
  const sql = store.sql!;
  const isMeant = (job: JobHeader, now: number): boolean => isTargeted(target, job, now);
  if ('ids' in target) return yield* cancelAmong(tables, target.ids, isMeant);
  // Before the search, which finds the rows that have been read by then.
  const add = yield* inboxCancelsFor(sql, schema, target, outboxQueue, lastUnreadOutside);
  if (add.length > 0) yield* sql.exchange({ add }, schema);
  for (const ids of chunks(seenOutside, AT_ONCE)) yield* cancelAmong(tables, ids, isMeant);
  const { filter } = target;
  const search = isIndexed(store, filter)
    ? searchFor(filter)
    : ({ by: 'queue', value: filter.queue } as const);
  for (let after: string | null | undefined; after !== null;) {
    const page: SqlExchanged = yield* sql.exchange({ search: { ...search, after, limit: AT_ONCE } }, schema);
    const ids = page.found.filter((job) => !hasEnded(job) && isMeant(job, page.now)).map(({ id }) => id);
    yield* cancelAmong(tables, ids, isMeant);
    after = page.next;
  }
}

/**
 * A row of the inbox that was read during its cancel's transaction is a job that holds its key for now.
 * A push that meets one cancels it, and is made again. Gives the holder's id for each duplicate.
 */
export function addInDatabase(
  transaction: Transaction,
  tables: Tables,
  jobs: readonly NewJob[],
): MaybePromise<Duplicates> {
  const { store, schema } = tables;
  return andThen(runIn(transaction, store.sql!.exchange({ add: jobs }, schema)), ({ duplicates }) => {
    const doubtful = jobs.filter(({ id }) => duplicates.get(id)?.endsWith(FROM_INBOX));
    if (doubtful.length === 0) return duplicates;
    // At REPEATABLE READ, MySQL's default, a transaction misses the cancels that came after its first read.
    const seenOutside = transaction.dialect === 'sqlite' ? [] : inboxCancelsIn(store);
    return andThen(seenOutside, (cancels) =>
      runIn(transaction, addPastCancels(tables, doubtful, duplicates, cancels)),
    );
  });
}

function* addPastCancels(
  tables: Tables,
  doubtful: readonly NewJob[],
  duplicates: Duplicates,
  seenOutside: readonly InboxCancel[],
): SqlProgram<Duplicates> {
  const { store, schema } = tables;
  const sql = store.sql!;
  const cancels = [...seenOutside, ...(yield* inboxCancelsWithin(sql, schema))];
  if (cancels.length > 0) {
    const holders = [...new Set(doubtful.map(({ id }) => duplicates.get(id)!))];
    yield* cancelAmong(tables, holders, (job, now) =>
      cancels.some((cancel) => takesJob(cancel, STORE_INBOX, job, now)),
    );
  }
  // Also if there is no cancel, since a worker may just have carried it out.
  const again = (yield* sql.exchange({ add: doubtful }, schema)).duplicates;
  return new Map([...[...duplicates].filter(([, holder]) => !holder.endsWith(FROM_INBOX)), ...again]);
}

/**
 * A cancel that concerns a limit, a parent, children or a running handler needs locks that a transaction must not
 * hold. Such a job is only marked, and listed in the outbox for workers to finish.
 */
function* cancelAmong(
  { store, schema, outboxQueue }: Tables,
  ids: readonly string[],
  isMeant: (job: JobHeader, now: number) => boolean,
): SqlProgram<void> {
  if (ids.length === 0) return;
  const [sql, writer] = [store.sql!, writerFor(store)];
  const { found, now } = yield* sql.exchange({ lock: ids }, schema);
  const changes: SqlChange[] = [];
  const marked: string[] = [];
  for (const job of found.filter((each) => isMeant(each, now))) {
    const subject = { job, meta: readMeta(job) };
    let move = moveFor(subject, { type: 'cancelled' }, clockAt(now));
    if (move && (subject.meta.steps || !writer.isPlain([move]))) {
      const heldUnder = job.state === 'running' ? job.token : undefined;
      move = moveFor(subject, { type: 'endCommitted', end: { as: 'cancelled', heldUnder } }, clockAt(now));
      if (move) marked.push(job.id);
    }
    // Under its old token, a write that was decided before the commit would wipe the mark.
    const renewsToken = move?.event.type === 'endCommitted';
    if (move) changes.push({ id: job.id, set: toJobPatch(move.transition.set!)!, renewsToken });
  }
  yield* sql.exchange({ changes, add: cancelJobsFor({ ids: marked }, outboxQueue) }, schema);
}
