/**
 * Jobs as a store sees them. Times are whole milliseconds since 1970 on the store's clock.
 *
 * All text is well-formed Unicode without NUL, and is compared byte for byte. Ids, lanes, lines and
 * unique keys are printable ASCII without spaces or commas, of at most 64 characters; queue and job
 * names have at most 100 characters and no control characters.
 */

/** The `at` of a job that waits with no end. */
export const NEVER = 253_402_300_799_999;

/**
 * - `pending`: due, and can be taken.
 * - `limited`: due, and can only be taken by its id, once its limits have been checked.
 * - `parked`: out of the workers' view until a change moves it, as when a limit holds it back.
 * - `delayed`, `waiting`: are promoted once `at` has come. The job becomes pending and keeps its `at`;
 *   or, if it `isLimited`, becomes limited with its `dueAt` as its `at`. Its token stays the same.
 * - `running`: held by a worker. It can be taken again once the lease has lapsed.
 * - `failed`: ended at `at`.
 * - `cancelled`, `completed`: ended, and swept once `at` has come.
 */
export const STORED_STATES = [
  'pending',
  'limited',
  'parked',
  'delayed',
  'waiting',
  'running',
  'failed',
  'cancelled',
  'completed',
] as const;

export type StoredState = (typeof STORED_STATES)[number];

/**
 * How a job holds its unique key.
 *
 * - `firm`: until a change says otherwise.
 * - `untilTaken`: a take removes the key.
 * - `firmUntilTaken`: a take makes it `loose`.
 * - `loose`: the next job to be added with the key, or to claim it, takes it over.
 *
 * Any hold is as good as loose while its job has no attempts and its `expiresAt` has come, and a take
 * at such a time removes the key. Losing a key does not change a job's token.
 */
export type KeyHold = 'firm' | 'untilTaken' | 'firmUntilTaken' | 'loose';

/** At most one job carries a key. */
export interface UniqueKey {
  name: string;
  hold: KeyHold;
}

export interface NewKey extends UniqueKey {
  /**
   * With this, a duplicate gives the holder its `data`, `meta`, tags and hold, and renews its token. The holder falls
   * due when the duplicate would have, or this long after its own `createdAt` if sooner, and never earlier
   * than it was going to; its `expiresAt` follows. A holder in a lane keeps its state and `at`. Any other
   * gets them as a new job would. Only with the hold `firmUntilTaken`.
   */
  replaceWithin?: number | undefined;
}

export interface NewJob {
  id: string;
  queue: string;
  name: string;
  /** Opaque. */
  data: string;
  /** Opaque: what drayq has to remember about the job. Null for most. */
  meta: string | null;
  /** Between -1,000,000 and 1,000,000. */
  priority: number;
  /** The job is due at `dueAt`, or if that is null, `delay` from now. That time is also its `at`. */
  dueAt: number | null;
  delay: number;
  /** Its `expiresAt` is this long after it is due. */
  expiresIn: number | null;
  key: NewKey | null;
  /** It is stored as limited in place of pending. One that is not due is delayed either way. */
  isLimited: boolean;
  /**
   * The store gives it its `turn` there: the time in microseconds, and later than the turn of any job of
   * that lane and priority whose `add` had resolved before this one began. The jobs of one call share it.
   */
  lane: string | null;
  /** It is stored as parked, whether or not it is due. */
  isParked: boolean;
  /** What `search` finds it by, for as long as it is stored. They are distinct, and have the form of unique keys. */
  tags?: readonly string[] | undefined;
}

/** What is needed to move a job, without its content. */
export interface JobRef {
  id: string;
  queue: string;
  /** New at each take and at each change of state that a `JobChange` makes. */
  token: string;
}

/** A job without its data. */
export interface JobHeader extends JobRef {
  name: string;
  meta: string | null;
  state: StoredState;
  priority: number;
  /** Each take adds one. */
  attempts: number;
  /** Its place in its state: see `STORED_STATES`. A take leaves it as it was. */
  at: number;
  dueAt: number;
  createdAt: number;
  expiresAt: number | null;
  /** It carries a unique key, with whatever hold. */
  hasKey: boolean;
  isLimited: boolean;
  /** A lane lists its jobs by priority (highest first), turn and id, in any state but running. */
  lane: string | null;
  /** A line lists its jobs by priority (highest first), `dueAt` and id. A take removes a job from its line. */
  line: string | null;
  /** Who holds it, while it is running. */
  worker: string | null;
  /** When it was taken, while it is running. Undefined otherwise, and where the store does not know. */
  takenAt: number | undefined;
}

export interface StoredJob extends JobHeader {
  data: string;
}

/** A job as it is after its take. */
export interface TakenJob extends StoredJob {
  /** Its last holder's lease lapsed, and no change has set its state since. */
  abandoned: boolean;
}

/** What a store's indexes have of a job, beyond its header. */
export interface JobEntries {
  key: UniqueKey | null;
  tags: readonly string[];
  /** Null outside a lane. */
  turn: number | null;
}

/** All that a store keeps of a job that is not running, but for its token and its records. */
export interface WholeJob extends Omit<StoredJob, 'token' | 'hasKey' | 'worker' | 'takenAt'>, JobEntries {
  state: Exclude<StoredState, 'running'>;
}

export interface ListedJob extends JobHeader, Partial<JobEntries> {
  /** Null where it is longer than the listing asked for. */
  data: string | null;
}

/** What is left out, or undefined, stays as it is. */
export interface JobPatch {
  /** Ends the lease and renews the token. Without it the job stays under the same token, and `at` is not given. */
  state?: Exclude<StoredState, 'running'> | undefined;
  at?: number | undefined;
  dueAt?: number | undefined;
  attempts?: number | undefined;
  meta?: string | null | undefined;
  expiresAt?: number | null | undefined;
  /** Claims a key, and the write is refused if another job holds it. Null removes the job's key. */
  key?: UniqueKey | null | undefined;
  /** Changes the hold on the job's key, if it still carries one. Not together with `key`. */
  keyHold?: KeyHold | undefined;
  /** These are only given with `state`. */
  isLimited?: boolean | undefined;
  lane?: { name: string; turn: number } | null | undefined;
  line?: string | null | undefined;
}

/** Applies only while the job's token is still the one given. */
export interface JobChange {
  job: JobRef;
  /** Null deletes the job and its records. An empty patch only checks the token. */
  set: JobPatch | null;
}

export interface Position {
  priority: number;
  at: number;
  id: string;
}

/** The order of jobs in a state: by priority (highest first) where that counts, then `at`, then id. */
export function comparePositions(a: Position, b: Position, byPriority: boolean): number {
  return (byPriority && b.priority - a.priority) || a.at - b.at || (a.id > b.id ? 1 : a.id < b.id ? -1 : 0);
}

export function isOrderedByPriority(state: StoredState): boolean {
  return state === 'pending' || state === 'limited' || state === 'running';
}

export function hasEnded({ state }: { state: StoredState }): boolean {
  return state === 'failed' || state === 'cancelled' || state === 'completed';
}

/** The fields of a new job that is due at once and uses no feature. */
export const PLAIN_JOB = {
  ...{ meta: null, priority: 0, dueAt: null, delay: 0, expiresIn: null, key: null },
  ...{ isLimited: false, lane: null, isParked: false },
} as const satisfies Partial<NewJob>;
