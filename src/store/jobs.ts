/**
 * Jobs as a store sees them. Times are whole milliseconds since 1970 on the store's clock.
 *
 * All text is well-formed Unicode without NUL, and is compared byte for byte. Ids, lanes and unique
 * keys are printable ASCII without spaces, of at most 64 characters; queue and job names have at most
 * 100 characters and no control characters.
 */

/** The `at` of a job that waits with no end. */
export const NEVER = 253_402_300_799_999;

/**
 * - `pending`: can be taken. Ordered by priority (highest first), `at`, id.
 * - `delayed`, `waiting`: become pending once `at` has come, keeping their `at`.
 * - `parked`: in its lane, in the order of pending jobs, until a change moves it.
 * - `running`: held by a worker. It can be taken again once the lease has lapsed.
 * - `failed`: ended at `at`.
 * - `completed`: ended, and swept once `at` has come.
 */
export type StoredState = 'pending' | 'delayed' | 'waiting' | 'parked' | 'running' | 'failed' | 'completed';

/**
 * At most one job holds a key. It lets go when it ends, and while it has no attempts and its
 * `expiresAt` has come; a take at such a time removes the key for good.
 */
export interface UniqueKey {
  name: string;
  /** A take removes the key. */
  untilTaken: boolean;
  /**
   * With this, a duplicate replaces the holder's data and times, and renews its token. The holder falls
   * due when the duplicate would have, or this long after its own `createdAt` if sooner. One that has
   * a lane keeps its state and `at`; any other becomes pending or delayed.
   * Only set together with `untilTaken`, on jobs without a lane.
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
  /** The job is due at `dueAt`, or if that is null, `delay` from now. */
  dueAt: number | null;
  delay: number;
  /** Its `expiresAt` is this long after it is due. */
  expiresIn: number | null;
  key: UniqueKey | null;
  /** With a lane it is stored parked, `at` now. Without, `at` is its due time and it is pending or delayed. */
  lane: string | null;
}

/** What is needed to move a job, without its content. */
export interface JobRef {
  id: string;
  queue: string;
  /** New at each take and at each change of state that a `JobChange` makes. */
  token: string;
}

export interface StoredJob extends JobRef {
  name: string;
  data: string;
  meta: string | null;
  state: StoredState;
  priority: number;
  /** Each take adds one. */
  attempts: number;
  /** Its place in its state: see `StoredState`. A take leaves it as it was. */
  at: number;
  dueAt: number;
  createdAt: number;
  expiresAt: number | null;
  /** Kept in any state until a change clears it. */
  lane: string | null;
  /** Who holds it, while it is running. */
  worker: string | null;
}

export interface TakenJob extends StoredJob {
  /** Its last holder's lease lapsed, and no change has set its state since. */
  abandoned: boolean;
}

export interface ListedJob extends Omit<StoredJob, 'data'> {
  /** Null where it is longer than the listing asked for. */
  data: string | null;
}

export interface ParkedJob extends JobRef, Position {}

/** What is left out stays as it is. */
export interface JobPatch {
  /**
   * Ends the lease and renews the token; `failed` and `completed` also remove the unique key.
   * Without it the job stays where it is, under the same token, and `at` is not given.
   */
  state?: Exclude<StoredState, 'running'>;
  at?: number;
  dueAt?: number;
  attempts?: number;
  meta?: string | null;
  expiresAt?: number | null;
  lane?: string | null;
  /** A key to hold. Only in a commit, which does not apply if another job holds it. */
  key?: string;
  /** With `key`: the next take removes it. */
  keyUntilTaken?: boolean;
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

/** The order of jobs in a state. Priority counts only among pending and running jobs, and in a lane. */
export function comparePositions(a: Position, b: Position, byPriority: boolean): number {
  return (byPriority && b.priority - a.priority) || a.at - b.at || (a.id < b.id ? -1 : a.id > b.id ? 1 : 0);
}

export function isOrderedByPriority(state: StoredState): boolean {
  return state === 'pending' || state === 'running';
}

export function hasEnded(job: { state: StoredState }): boolean {
  return job.state === 'failed' || job.state === 'completed';
}
