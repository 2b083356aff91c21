// Only a process with the job's definition can tell whether a filter takes a row of the inbox. So a cancel by filter
// leaves a row of its own in the outbox, for the rows that were unread at its call and for nothing else.
import { matches, type Filter } from '../../features/steering/filter.js';
import { steer } from '../../features/steering/steer.js';
import { readMeta } from '../../job/meta-text.js';
import { stepAside } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import { PLAIN_JOB, type JobChange, type JobHeader, type NewJob } from '../../store/jobs.js';
import { INBOX_ROW, inboxNumberOf } from '../../store/sql-access.js';
import type { InboxRow, SqlAccess, SqlExchanged, SqlProgram } from '../../store/sql-access.js';
import { newId } from '../../support/ids.js';
import type { CancelTarget } from './cancel-job.js';

export const INBOX_CANCEL = '$cancel-inbox';

/** The `source` of the inbox that is in the store's own database. */
export const STORE_INBOX = 'store';

/** Ends the id of a job that was a row of the inbox, so that a duplicate can tell without a read. */
export const FROM_INBOX = '-in';

const AT_ONCE = 500;
const SEARCH = { by: 'name', value: INBOX_CANCEL, limit: AT_ONCE } as const;

export interface InboxCancel {
  filter: Filter;
  /** The number of the last row that was unread at the call. */
  upTo: number;
}

export interface NotedRow extends InboxRow {
  /** By the ids of their cancels. */
  cancels?: Record<string, Filter>;
}

/** The row to add to `queue`, if the cancel needs one. The transaction may not see the row `lastOutside`. */
export function* inboxCancelsFor(
  sql: SqlAccess,
  schema: string | undefined,
  target: CancelTarget,
  queue: string,
  lastOutside: number | undefined,
): SqlProgram<NewJob[]> {
  if ('ids' in target) return [];
  const { lastUnread = lastOutside } = yield* sql.exchange({ findsUnreadIn: queue }, schema);
  if (lastUnread === undefined) return [];
  const upTo = Math.max(lastUnread, lastOutside ?? lastUnread);
  const meta = JSON.stringify({ filter: target.filter, upTo } satisfies InboxCancel);
  return [{ ...PLAIN_JOB, id: newId(), queue, name: INBOX_CANCEL, data: '', meta }];
}

/** Those that have not been carried out. */
export async function inboxCancelsIn(outbox: Store): Promise<InboxCancel[]> {
  const cancels: InboxCancel[] = [];
  for (let after: string | null | undefined; after !== null;) {
    const { jobs, next } = await outbox.search!({ ...SEARCH, after });
    cancels.push(...jobs.map(inboxCancelOf));
    after = next;
  }
  return cancels;
}

/** The same as a transaction sees them, with its own. */
export function* inboxCancelsWithin(sql: SqlAccess, schema: string | undefined): SqlProgram<InboxCancel[]> {
  const cancels: InboxCancel[] = [];
  for (let after: string | null | undefined; after !== null;) {
    const { found, next }: SqlExchanged = yield* sql.exchange({ search: { ...SEARCH, after } }, schema);
    cancels.push(...found.map(inboxCancelOf));
    after = next;
  }
  return cancels;
}

export function takesJob(cancel: InboxCancel, source: string, job: JobHeader, now: number): boolean {
  return wasUnread(cancel, source, job) && matches(cancel.filter, job, now);
}

/** Cancels the jobs that its rows have become. */
export async function cancelReadRows(store: Store, row: JobHeader, source: string): Promise<void> {
  const cancel = inboxCancelOf(row);
  await steer(store, { verb: 'cancel' }, cancel.filter, { only: (job) => wasUnread(cancel, source, job) });
}

/** Leaves its filter on the rows that are still unread. */
export async function noteOnUnreadRows(outbox: Store, cancel: JobHeader): Promise<void> {
  const { filter, upTo } = inboxCancelOf(cancel);
  const changeFor = (job: JobHeader): JobChange | [] => {
    if (job.name !== INBOX_ROW || inboxNumberOf(job.id) > upTo) return [];
    const row = JSON.parse(job.meta!) as NotedRow;
    if (row.cancels?.[cancel.id]) return [];
    const meta = JSON.stringify({ ...row, cancels: { ...row.cancels, [cancel.id]: filter } });
    // Setting the state renews the token, so that no note replaces another.
    return { job, set: { state: 'pending', at: job.at, meta } };
  };
  const { queue } = cancel;
  const listing = { queue, state: 'pending', limit: AT_ONCE, maxData: 0, takesInbox: true } as const;
  for (let after: JobHeader | undefined, refusals = 0; ;) {
    const page = await outbox.list({ ...listing, after });
    const writes = page.flatMap(changeFor).map((change) => ({ jobs: [change] }));
    if (writes.length > 0 && (await outbox.exchange({ writes, isDurable: true })).refused.length > 0)
      await stepAside(++refusals);
    else if (writes.length === 0 && page.length < AT_ONCE) return;
    else after = page.at(-1);
  }
}

function inboxCancelOf({ meta }: JobHeader): InboxCancel {
  return JSON.parse(meta!) as InboxCancel;
}

function wasUnread({ upTo }: InboxCancel, source: string, job: JobHeader): boolean {
  const row = readMeta(job).inboxRow;
  return row?.source === source && row.number <= upTo;
}
