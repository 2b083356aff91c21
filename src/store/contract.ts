import type { JobChange, JobHeader, JobRef, ListedJob, NewJob, Position } from './jobs.js';
import type { StoredJob, StoredState, TakenJob, WholeJob } from './jobs.js';
import type { RecordChange, RecordPage, RecordRef } from './records.js';
import type { SqlAccess } from './sql-access.js';

/**
 * What a store can do beyond the core, which is a job's life and the failed list.
 *
 * - `inspect`: reads, lists, counts and changes jobs in every state, and keeps cancelled and completed ones.
 * - `order`: takes strictly by priority, time and id.
 * - `unique`: unique keys.
 * - `records`: records, the `waiting` state, writes that are atomic, and `locked`.
 * - `lanes`: limited and parked jobs, lanes and lines.
 * - `copy`: gives out all that it keeps of jobs and records, and stores jobs exactly as given. Needs the others.
 */
export type Capability = 'inspect' | 'order' | 'unique' | 'records' | 'lanes' | 'copy';

export const ALL_CAPABILITIES: readonly Capability[] = [
  'inspect',
  'order',
  'unique',
  'records',
  'lanes',
  'copy',
];

/** From the config. What a store was given when it was made wins over these. */
export interface StoreSettings {
  prefix: string;
  schema?: string | undefined;
}

/**
 * Applies as a whole if every token and expected value is as given, and is refused otherwise. It may also be
 * refused because an open transaction has locked one of its jobs, which must not hold up the other writes.
 * Its adds come after its changes, so it can replace a job under the same id. Without `records` it need not be
 * atomic, and its adds come first, so that nothing is lost.
 */
export interface Write {
  jobs?: readonly JobChange[] | undefined;
  /** As by `add`: a duplicate does not stop the write. */
  add?: readonly NewJob[] | undefined;
  /** Writing to a job's group requires that the job exists, and is not one that this exchange deletes or adds. */
  records?: readonly RecordChange[] | undefined;
  /**
   * Jobs to store as they are, under new tokens. The write is refused if one of their ids is stored, or if any job
   * carries one of their keys. It has no `jobs` or `add`, and is all that its exchange has. Part of `copy`.
   */
  restore?: readonly WholeJob[] | undefined;
}

export interface Take {
  worker: string;
  /** Each is emptied before the next is looked at, after its delayed and waiting jobs have been promoted. */
  queues: readonly string[];
  /**
   * How many jobs to take in order, from those that are pending or whose lease has lapsed. The take stops
   * where a limited job comes next, or as soon as one is left in a queue that it has emptied.
   */
  limit: number;
  lease: number;
  /**
   * Limited or parked jobs to take besides, each if its token is still the one given and it is not locked.
   * With this list, even an empty one, the take does not stop at limited jobs, and `limit` may be 0.
   */
  admitted?: readonly JobRef[] | undefined;
  /** Nothing is taken unless this record has this value, null for absent. Needs `records`. */
  onlyIf?: (RecordRef & { value: string | null }) | undefined;
}

/**
 * The writes, each by itself, and then the take. No job is changed or admitted twice in one exchange, no
 * record is named twice, and no key is claimed twice.
 */
export interface Exchange {
  writes: readonly Write[];
  take?: Take | undefined;
  /** It is on disk when the call resolves. Otherwise a power cut may undo it, which only repeats work. */
  isDurable?: boolean | undefined;
}

export interface Exchanged {
  now: number;
  /** The indexes of the writes that did not apply, in order. */
  refused: number[];
  /** The admitted jobs in the order given, then the others by queue and position. */
  jobs: TakenJob[];
  /**
   * Why the take ended. Null without a take.
   *
   * - `limit`: it has as many as it asked for.
   * - `empty`: there is nothing more to take.
   * - `limited`: a limited job comes next.
   * - `guard`: `onlyIf` did not hold.
   */
  stoppedBy: 'limit' | 'empty' | 'limited' | 'guard' | null;
  /** After `empty`: the earliest `at`, short of NEVER, of the queues' delayed and waiting jobs. Otherwise null. */
  nextAt: number | null;
}

export interface Renewal {
  worker: string;
  /** From now. 0 lets the leases lapse at once. */
  lease: number;
  /** Where the caller knows what the worker holds. The store may then leave its other jobs alone. */
  jobs?: readonly JobRef[] | undefined;
}

/** The first so many jobs of a queue, lane or line. */
export interface Head {
  name: string;
  limit: number;
}

export interface Read {
  jobs?: readonly string[];
  /** Ids of jobs to read without their data. */
  headers?: readonly string[];
  /** Names of unique keys. */
  keys?: readonly string[];
  records?: readonly RecordRef[];
  /** The records of each group whose keys start with `prefix`. */
  groups?: readonly { group: string; prefix: string }[];
  /** Only in a plan. The queues' delayed and waiting jobs are promoted first, as by a take. */
  fronts?: readonly Head[];
  lanes?: readonly Head[];
  lines?: readonly Head[];
  /** The names of lanes, in order, from past `after`. It may name some that are empty. */
  laneNames?: { after: string; limit: number };
  /** Up to this many jobs that have no attempts, have not ended, and whose `expiresAt` has come. */
  expired?: number;
  /**
   * Not in a plan. About so many of all records, in an order of the store's own. Going on with `next` meets each
   * record at least once that is stored all the while. A page may be empty and have a `next`. Part of `copy`.
   */
  recordPage?: { after?: string | undefined; limit: number };
}

/** The first jobs of a queue. Each list has up to the limit. */
export interface Front {
  limited: JobHeader[];
  /** Where the jobs stand that a take would get. Some of them may be missing, or have been taken. */
  pending: Position[];
}

/** Each list answers the list of the same name in the `Read`, item for item. */
export interface Snapshot {
  now: number;
  jobs: (StoredJob | null)[];
  headers: (JobHeader | null)[];
  /** The id of each key's holder. Null where none carries it, or its hold is loose. */
  keys: (string | null)[];
  records: (string | null)[];
  groups: Map<string, string>[];
  fronts: Front[];
  lanes: JobHeader[][];
  lines: JobHeader[][];
  laneNames: string[];
  expired: JobHeader[];
  recordPage?: RecordPage | undefined;
}

/**
 * Logic that yields reads, is given their answers, and ends with its result. It is synchronous and has no
 * effects of its own, so a store can run it inside a transaction, and start it again.
 */
export type Plan<Result> = Generator<Read, Result, Snapshot>;

export interface Listing {
  queue: string;
  state: StoredState;
  /** Only jobs past this place, in the direction of the listing. */
  after?: Position | undefined;
  reverse?: boolean | undefined;
  limit: number;
  /** Data of more bytes than this is left out. */
  maxData: number;
  /** Each job comes with its `JobEntries`. Part of `copy`. */
  hasEntries?: boolean | undefined;
  /** On a store with `sql`: the first rows of its inbox are turned into pending jobs of the queue first. See `InboxRow`. */
  takesInbox?: boolean | undefined;
}

/** Asks for the jobs with one name or tag, in every state and queue. */
export interface Search {
  by: 'name' | 'tag';
  value: string;
  /** The `next` of the answer before. */
  after?: string | undefined;
  /** About how many. An answer may have a hundred more, or fewer although there is a `next`. */
  limit: number;
}

export interface Searched {
  now: number;
  jobs: JobHeader[];
  /** Opaque. Null after the last job. */
  next: string | null;
}

/** Delayed jobs whose time has come count as pending, also those that will be limited. */
export type StoredCounts = Record<StoredState, number>;

/**
 * Where jobs are kept. A store keeps state and decides nothing: retries, limits, steps and the
 * schedule are built on these methods.
 *
 * It connects on first use and reconnects by itself. While it cannot reach its server, calls reject
 * within seconds with a `StoreUnavailableError`; any other rejection means that nothing was written.
 * It never repeats a write whose fate it does not know. When idle it does not keep the process alive.
 */
export interface Store {
  /** For messages, with no password in it. */
  readonly description: string;
  readonly capabilities: readonly Capability[];

  /** Calls are applied in the order made, and it pays to send a second while the first is under way. */
  readonly isPipelined?: boolean;

  /** Calls do not leave the process, so it does not pay to ask for more in one in order to spare another. */
  readonly isEmbedded?: boolean;

  /** On a SQL database: what it takes to add and change jobs inside an application's own transaction. */
  readonly sql?: SqlAccess;

  /** Called before first use. */
  configure?(settings: StoreSettings): void;

  /**
   * Stores all of the jobs durably, or none. A job whose key is held, even by an earlier one in the
   * list, is not stored; the answer maps its id to the holder's. A job whose id is stored already is skipped.
   */
  add(jobs: readonly NewJob[]): Promise<ReadonlyMap<string, string>>;

  /** Writes outcomes and takes new jobs: a worker's whole round, in one call. Several may be under way at once. */
  exchange(exchange: Exchange): Promise<Exchanged>;

  /**
   * Runs a plan and then its exchange, while no other call of `locked` that names one of the same locks does.
   * Its reads see all that those have written. Callers wait their turn, and other calls are not held up.
   * A process that falls silent loses its locks within about two seconds; its exchange then does not apply,
   * and its plan is started again. Lock names are like record keys. Part of `records`.
   */
  locked?(locks: readonly string[], plan: () => Plan<Exchange>): Promise<Exchanged>;

  /** Extends a worker's leases, and answers with the jobs that it still holds. */
  renew(renewal: Renewal): Promise<JobRef[]>;

  /** Without `inspect` it finds failed jobs only. */
  read(read: Read): Promise<Snapshot>;

  /** Without `inspect` it lists failed jobs only. */
  list(listing: Listing): Promise<ListedJob[]>;

  /**
   * Finds jobs through an index, in an order of its own that no change of a job alters: going on with `next`
   * meets each job once that is stored all the while. Without it, filters read the lists.
   */
  search?(search: Search): Promise<Searched>;

  /** Names of the queues that hold jobs, in any order. It may name some that are empty. */
  queues(): Promise<string[]>;

  /** For each queue that holds jobs. Part of `inspect`. */
  counts?(): Promise<Map<string, StoredCounts>>;

  /** Deletes a batch of the cancelled and completed jobs and the records whose time has come. True if there may be more. */
  sweep?(): Promise<boolean>;

  /**
   * Calls `wake` soon after any process adds a job to one of the queues or makes one pending, limited,
   * delayed or waiting, and whenever such news may have been missed. Returns a function that stops it.
   *
   * `worker` is the name in the caller's takes. With it, a store may leave out a worker whose last take did not end
   * `empty`. Of the others it may wake as few as the jobs need, if it wakes the rest within a second.
   */
  watch?(queues: readonly string[], wake: () => void, worker?: string): () => void;

  /** Creates or updates what the store needs on its server. True if there was anything to do. */
  migrate?(): Promise<boolean>;

  /**
   * The same as plain SQL, for the application's own migration tool: a script for each format, oldest first.
   * Its last line tells a script from the others, and is the same in every release.
   */
  migrationSql?(): string[];

  /** What an operator should know about the server's set-up, one sentence each. */
  warnings?(): Promise<string[]>;

  /** Closes the connections that the store opened itself. */
  close(): Promise<void>;
}

export function noJobs(): StoredCounts {
  const ended = { failed: 0, cancelled: 0, completed: 0 };
  return { pending: 0, limited: 0, parked: 0, delayed: 0, waiting: 0, running: 0, ...ended };
}

/** The answer to a read that asks for nothing. */
export function emptySnapshot(now: number): Snapshot {
  const limits = { fronts: [], lanes: [], lines: [], laneNames: [] };
  return { now, jobs: [], headers: [], keys: [], records: [], groups: [], expired: [], ...limits };
}
