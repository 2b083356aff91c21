import { readMeta } from '../../job/meta-text.js';
import { stepAside, writeRecords } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import type { JobRef, ListedJob, NewJob, StoredJob } from '../../store/jobs.js';
import type { RecordChange, RecordRef } from '../../store/records.js';
import { INBOX_ROW } from '../../store/sql-access.js';
import type { MaybePromise } from '../../support/async.js';
import { newId } from '../../support/ids.js';
import { digest } from '../../support/text.js';
import {
  cancelJobsFor,
  carryOutCancel,
  isCancelJob,
  markIfCancelled,
  targetOf,
} from '../cancel/cancel-job.js';
import {
  cancelReadRows,
  INBOX_CANCEL,
  inboxCancelsIn,
  noteOnUnreadRows,
  STORE_INBOX,
} from '../cancel/unread-rows.js';
import { guardKeys } from './debounced-rows.js';
import { placeInboxJob, type Inbox } from './inbox.js';
import { addOrFail, isKept, rowIdOf } from './refusals.js';
import { fromOutboxRow, OUTBOX_QUEUE } from './rows.js';

const BATCH = 500;
/** Rows with more data than this are read a few at a time. */
const LARGE = 8192;
const LARGE_PER_BATCH = 8;
const RECEIPT_LIFE = 30 * 24 * 3600_000;
const LEASED_BATCH = 20;
const LEASE = 30_000;
const COMPARE_CLOCKS_EVERY = 60_000;

/** `overtaken`: another relay moved the rows first, or a push has come for one of their debounce keys. */
export type Relayed = 'moved' | 'empty' | 'overtaken';

/** The first rows of the outbox, and the receipt that they were read under. */
interface Head {
  rows: StoredJob[];
  /** Nothing that this relay could move was behind them. */
  isAll: boolean;
  /** On the outbox's clock. */
  now: number;
  storeNow: number;
  record: RecordRef;
  receipt: string | null;
  /** Tells this database's inbox from others. */
  source: string;
}

/**
 * Moves jobs from the outbox to the store. Any number of relays may run, and die at any point.
 *
 * The store keeps one receipt, which names the last batch and is swapped in the same atomic step
 * that adds the next. A relay deletes the rows on the receipt before it reads the head of the outbox.
 * So each row is added once and in order, and no relay waits for the lease of a dead one.
 */
export class Relay {
  readonly #outbox: Store;
  readonly #store: Store;
  readonly #inbox: Inbox;
  readonly #id = newId();
  /** The last receipt whose rows are known to be deleted. */
  #cleared: string | null = null;
  #clocks = { lead: 0, comparedAt: -Infinity };

  constructor(outbox: Store, store: Store, inbox: Inbox) {
    this.#inbox = inbox;
    this.#outbox = outbox;
    this.#store = store;
  }

  async moveBatch(): Promise<Relayed> {
    const isEmpty = await this.#isEmpty();
    if (!this.#store.capabilities.includes('records')) return this.#moveUnderLease();
    if (isEmpty) return 'empty';
    const head = await this.#readHead();
    return head ? this.#moveWithReceipt(head) : 'empty';
  }

  /** Moves what was committed before the call, however fast more comes. */
  async catchUp(): Promise<void> {
    let calledAt: number | undefined;
    for (let refusals = 0; !(await this.#isEmpty());) {
      const head = await this.#readHead();
      if (!head) break;
      calledAt ??= head.now;
      // A row of the inbox is older than its place here says.
      if (head.rows.every(({ name, createdAt }) => name !== INBOX_ROW && createdAt > calledAt!)) break;
      if ((await this.#moveWithReceipt(head)) === 'overtaken') await stepAside(++refusals);
      else if (head.isAll && head.rows.length === 0) break;
    }
  }

  /** Mostly there is nothing to move, and this is all that is asked. */
  async #isEmpty(): Promise<boolean> {
    const first = { queue: OUTBOX_QUEUE, state: 'pending', limit: 1, maxData: 0, takesInbox: true } as const;
    return (await this.#outbox.list(first)).length === 0;
  }

  /** Undefined if there is nothing for this relay. */
  async #readHead(): Promise<Head | undefined> {
    const key = await databaseOf(this.#outbox);
    if (key === undefined) return undefined;
    const isInStore =
      this.#outbox.sql!.dialect === this.#store.sql?.dialect && key === (await databaseOf(this.#store));
    const record: RecordRef = { group: OUTBOX_QUEUE, key };
    const { now: storeNow, records } = await this.#store.read({ records: [record] });
    const receipt = records[0] ?? null;
    await this.#clear(receipt);

    const { now } = await this.#outbox.read({});
    const listed = await this.#list(now);
    const isAll = listed.length < BATCH && listed.every(({ data }) => data !== null);
    const rows = await this.#withData(listed);
    const source = isInStore ? STORE_INBOX : key;
    return rows.length > 0 ? { rows, isAll, now, record, receipt, storeNow, source } : undefined;
  }

  /** Takes the rows that it moves out of the head. */
  #moveWithReceipt(head: Head): Promise<Relayed> {
    // A cancel waits until all that is ahead of it has been moved, and holds back all that is behind it.
    const areCancels = isCancel(head.rows[0]!);
    const others = head.rows.findIndex((row) => isCancel(row) !== areCancels);
    const rows = head.rows.slice(0, others < 0 ? undefined : others);
    return areCancels ? this.#carryOutCancels(head, rows) : this.#addJobs(head, rows);
  }

  async #carryOutCancels(head: Head, rows: readonly StoredJob[]): Promise<Relayed> {
    const ofInbox = rows.filter(({ name }) => name === INBOX_CANCEL);
    for (const row of ofInbox) await noteOnUnreadRows(this.#outbox, row);
    // A new receipt refuses any relay that read those rows before they had the note.
    if (ofInbox.length > 0 && !(await writeRecords(this.#store, [swapReceipt(head, newId())])))
      return 'overtaken';
    for (const row of ofInbox) await cancelReadRows(this.#store, row, head.source);
    const lead = await this.#clockLead();
    for (const row of rows.filter(isCancelJob)) await carryOutCancel(this.#store, row, lead);
    await this.#remove(head.rows.splice(0, rows.length).map(({ id }) => id));
    return 'moved';
  }

  async #addJobs(head: Head, rows: readonly StoredJob[]): Promise<Relayed> {
    const { source, storeNow: now } = head;
    const lead = await this.#clockLead();
    const pushed: NewJob[] = [];
    for (const row of rows) pushed.push(await this.#jobOf(row, lead));
    // The keys before the cancels, so that a transaction which has pushed one is either seen or refuses the write.
    const guard = source === STORE_INBOX ? await guardKeys(this.#store, rows, pushed) : undefined;
    const ofInbox = rows.some(({ name }) => name === INBOX_ROW) ? await inboxCancelsIn(this.#outbox) : [];
    const cancels = head.rows.filter(isCancelJob).map(targetOf);
    const jobs = rows.map((row, index) =>
      row.name === INBOX_ROW
        ? placeInboxJob(pushed[index]!, row, source, ofInbox, now)
        : markIfCancelled(pushed[index]!, cancels, now),
    );

    let isOvertaken = false;
    const entries = await addOrFail(rows, jobs, async (add, names) => {
      const write = { jobs: guard?.(add), add, records: [swapReceipt(head, names.join(' '))] };
      isOvertaken = (await this.#store.exchange({ writes: [write], isDurable: true })).refused.length > 0;
    });
    if (isOvertaken) return 'overtaken';
    await this.#remove(entries, head.rows.splice(0, entries.length));
    this.#cleared = entries.join(' ');
    // The cancel of a row that was read late has been carried out already.
    const ids = jobs.flatMap((job, index) =>
      rows[index]!.name === INBOX_ROW && readMeta(job).committedEnd ? job.id : [],
    );
    for (const cancel of cancelJobsFor({ ids }, OUTBOX_QUEUE)) await carryOutCancel(this.#store, cancel);
    return 'moved';
  }

  /** For a store that can keep no receipt. A crash between the two writes repeats the jobs. */
  async #moveUnderLease(): Promise<Relayed> {
    const take = { worker: this.#id, queues: [OUTBOX_QUEUE], limit: LEASED_BATCH, lease: LEASE };
    const { jobs: rows } = await this.#outbox.exchange({ writes: [], take });
    if (rows.length === 0) return 'empty';
    const lead = await this.#clockLead();
    const moves = rows.map(async (row) => {
      const job = await this.#jobOf(row, lead);
      await this.#remove(await addOrFail([row], [job], (add) => this.#store.add(add)), [row]);
    });
    await Promise.allSettled(moves);
    await Promise.all(moves);
    return 'moved';
  }

  #jobOf(row: StoredJob, clockLead: number): MaybePromise<NewJob> {
    return row.name === INBOX_ROW ? this.#inbox.jobOf(row) : fromOutboxRow(row, clockLead);
  }

  /** The first rows, past those that are left for another process. */
  async #list(now: number): Promise<ListedJob[]> {
    const listing = { queue: OUTBOX_QUEUE, state: 'pending', limit: BATCH, maxData: LARGE } as const;
    const rows: ListedJob[] = [];
    for (let after: ListedJob | undefined; rows.length < BATCH;) {
      const page = await this.#outbox.list({ ...listing, after, takesInbox: after !== undefined });
      rows.push(...page.filter((row) => !this.#inbox.leaves(row, now)));
      if (page.length < BATCH) break;
      after = page.at(-1);
    }
    return rows.slice(0, BATCH);
  }

  async #withData(listed: ListedJob[]): Promise<StoredJob[]> {
    const large = listed.filter(({ data }) => data === null);
    if (large.length === 0) return listed as StoredJob[];
    if (large.length > LARGE_PER_BATCH) listed.length = listed.indexOf(large[LARGE_PER_BATCH]!);
    const { jobs } = await this.#outbox.read({ jobs: large.slice(0, LARGE_PER_BATCH).map(({ id }) => id) });
    // A row that has gone was moved by another relay, and then the receipt has changed too.
    return listed.flatMap((row) => (row.data === null ? (jobs.shift() ?? []) : (row as StoredJob)));
  }

  async #clear(receipt: string | null): Promise<void> {
    if (receipt !== null && receipt !== this.#cleared) await this.#remove(receipt.split(' '));
    this.#cleared = receipt;
  }

  /** A row that another relay is removing at this moment is refused, and has to be gone before the next batch. */
  async #remove(entries: readonly string[], known?: readonly JobRef[]): Promise<void> {
    const kept = new Set(entries.filter(isKept).map(rowIdOf));
    const read = async (ids: readonly string[]): Promise<JobRef[]> =>
      (await this.#outbox.read({ headers: ids })).headers.flatMap((row) =>
        row && row.state !== 'failed' ? row : [],
      );
    let rows = known?.slice(0, entries.length) ?? (await read(entries.map(rowIdOf)));
    for (let refusals = 1; rows.length > 0; await stepAside(refusals++)) {
      const { refused } = await this.#outbox.exchange({
        writes: rows.map((job) => ({ jobs: [{ job, set: kept.has(job.id) ? { state: 'failed' } : null }] })),
      });
      rows = refused.length > 0 ? await read(refused.map((index) => rows[index]!.id)) : [];
    }
  }

  /** 0 where the clocks agree as far as can be measured, and otherwise never too small. */
  async #clockLead(): Promise<number> {
    const comparedAt = performance.now();
    if (comparedAt - this.#clocks.comparedAt > COMPARE_CLOCKS_EVERY) {
      const { now: outboxNow } = await this.#outbox.read({});
      const lead = (await this.#store.read({})).now - outboxNow;
      const isNoise = lead >= 0 && lead <= performance.now() - comparedAt + 1;
      this.#clocks = { lead: isNoise ? 0 : lead, comparedAt };
    }
    return this.#clocks.lead;
  }
}

function isCancel(row: StoredJob): boolean {
  return isCancelJob(row) || row.name === INBOX_CANCEL;
}

function swapReceipt({ record, receipt, storeNow }: Head, value: string): RecordChange {
  return { ...record, expect: receipt, value, expiresAt: storeNow + RECEIPT_LIFE };
}

/** Undefined on SQLite while its tables are yet to be made and a transaction is in the way. */
async function databaseOf({ sql }: Store): Promise<string | undefined> {
  const identity = await sql!.identity();
  if (identity === null) return undefined;
  // The identity ends in the database's name, which for a file differs with the path that leads to it.
  return digest(sql!.dialect === 'sqlite' ? identity.split(' ')[0]! : identity);
}
