import type {
  JobChange,
  JobRef,
  ListedJob,
  NewJob,
  ParkedJob,
  Position,
  StoredJob,
  StoredState,
  TakenJob,
} from './jobs.js';
import type { RecordChange, RecordRef } from './records.js';

/**
 * What a store can do beyond the core, which is a job's life and the failed list.
 *
 * - `inspect`: reads, lists, counts and changes jobs in every state, and keeps completed ones.
 * - `order`: takes strictly by priority, time and id.
 * - `unique`: unique keys.
 * - `records`: records, the `waiting` state, and commits that are atomic.
 * - `lanes`: parked jobs.
 */
export type Capability = 'inspect' | 'order' | 'unique' | 'records' | 'lanes';

export const ALL_CAPABILITIES: readonly Capability[] = ['inspect', 'order', 'unique', 'records', 'lanes'];

/** From the config. What a store was given when it was made wins over these. */
export interface StoreSettings {
  prefix: string;
  schema?: string | undefined;
}

export interface Take {
  worker: string;
  /** Each is emptied before the next is looked at. */
  queues: readonly string[];
  /** At least 1. */
  limit: number;
  lease: number;
  /** Nothing is taken unless this record has this value, null for absent. Needs `records`. */
  onlyIf?: (RecordRef & { value: string | null }) | undefined;
}

/** Applied in this order, each item by itself. No job appears twice. */
export interface Exchange {
  /** Deleted with their records, whoever holds them now, unless they have ended. */
  done: readonly JobRef[];
  changes: readonly JobChange[];
  take: Take | null;
}

export interface Exchanged {
  now: number;
  jobs: TakenJob[];
  /** When fewer were taken than asked for: the earliest `at`, short of NEVER, of the queues' delayed and waiting jobs. */
  nextAt: number | null;
  /** `onlyIf` did not hold. */
  refused: boolean;
}

export interface Renewal {
  worker: string;
  /** From now. 0 lets the leases lapse at once. */
  lease: number;
  /** Where the caller knows what the worker holds. The store may then leave its other jobs alone. */
  jobs?: readonly JobRef[] | undefined;
}

/** No job and no record appears twice. */
export interface Commit {
  /** As by `add`: a duplicate does not stop the commit. */
  add?: readonly NewJob[];
  jobs?: readonly JobChange[];
  /** Writing to a job's group requires that the job exists, and is not one that this commit deletes or adds. */
  records?: readonly RecordChange[];
  /** Like an exchange, it need not be synced to disk: were a power cut to undo it, work would only be repeated. */
  isRepeatable?: boolean;
}

export interface Read {
  jobs?: readonly string[];
  /** Names of unique keys. */
  keys?: readonly string[];
  records?: readonly RecordRef[];
  groups?: readonly string[];
  /** The first parked jobs of each lane. Never read earlier than the records are. */
  lanes?: readonly { lane: string; limit: number }[];
}

/** Each list answers the list of the same name in the `Read`, item for item. */
export interface Snapshot {
  now: number;
  jobs: (StoredJob | null)[];
  /** The id of each key's holder. */
  keys: (string | null)[];
  records: (string | null)[];
  groups: Map<string, string>[];
  lanes: ParkedJob[][];
}

export interface Listing {
  queue: string;
  state: StoredState;
  /** Only jobs past this place, in the direction of the listing. */
  after?: Position | undefined;
  reverse?: boolean | undefined;
  limit: number;
  /** Data of more bytes than this is left out. */
  maxData: number;
}

/** Delayed jobs whose time has come count as pending. */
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

  /** Calls are applied in the order made, so a second `add` may be sent while the first is under way. */
  readonly isPipelined?: boolean;

  /** Called before first use. */
  configure?(settings: StoreSettings): void;

  /**
   * Stores all of the jobs durably, or none. A job whose key is held, even by an earlier one in the
   * list, is not stored; the answer maps its id to the holder's. A job whose id is stored already is skipped.
   */
  add(jobs: readonly NewJob[]): Promise<ReadonlyMap<string, string>>;

  /** Settles finished jobs and takes new ones: a worker's whole round, in one call. */
  exchange(exchange: Exchange): Promise<Exchanged>;

  /** Extends a worker's leases, and answers with the jobs that it still holds. */
  renew(renewal: Renewal): Promise<JobRef[]>;

  /**
   * Applies everything if every token and expected value is as given, else nothing, and says which.
   * Without `records` it need not be atomic, but adds come before job changes, so that nothing is lost.
   */
  commit(commit: Commit): Promise<boolean>;

  /** Without `inspect` it finds failed jobs only. */
  read(read: Read): Promise<Snapshot>;

  /** Without `inspect` it lists failed jobs only. */
  list(listing: Listing): Promise<ListedJob[]>;

  /** Names of the queues that hold jobs, in any order. It may name some that are empty. */
  queues(): Promise<string[]>;

  /** For each queue that holds jobs. Part of `inspect`. */
  counts?(): Promise<Map<string, StoredCounts>>;

  /** Deletes a batch of the completed jobs and records whose time has come. True if there may be more. */
  sweep?(): Promise<boolean>;

  /**
   * Calls `wake` soon after any process adds a job to one of the queues or makes one pending, delayed
   * or waiting, and whenever such news may have been missed. Returns a function that stops it.
   */
  watch?(queues: readonly string[], wake: () => void): () => void;

  /** Creates or updates what the store needs on its server. True if there was anything to do. */
  migrate?(): Promise<boolean>;

  /** The same as plain SQL, for the application's own migration tool. */
  migrationSql?(): string;

  /** What an operator should know about the server's set-up, one sentence each. */
  warnings?(): Promise<string[]>;

  /** Closes the connections that the store opened itself. */
  close(): Promise<void>;
}

export function noJobs(): StoredCounts {
  return { pending: 0, delayed: 0, waiting: 0, parked: 0, running: 0, failed: 0, completed: 0 };
}
