// The schedules as applications and handlers see them.
import type { ScheduleEntry } from './entry.js';

export type ScheduleOutcome = 'completed' | 'failed' | 'cancelled';

export interface ScheduleInfo {
  id: string;
  /** Whether it comes from a config's `schedule`, or from `set`. */
  source: 'config' | 'set';
  /** The job's name. */
  job: string;
  queue: string;
  data: unknown;
  /** In words, such as `every 5s` or `0 8 * * * (UTC)`. */
  timing: string;
  /** As given to `schedule`, with `every` in milliseconds. Null where they do not apply. */
  cron: string | null;
  timezone: string | null;
  every: number | null;
  missed: 'once' | 'skip';
  isPaused: boolean;
  /** Null while it is paused, or if it has no further tick. It lies in the past while no worker runs. */
  nextAt: Date | null;
  /** When the last job that it pushed was due. */
  lastAt: Date | null;
  lastJobId: string | null;
  /** How its newest job that has ended did, which may be an earlier one. */
  lastOutcome: ScheduleOutcome | null;
}

export interface SchedulePage {
  /** Default 50, at most 10,000. */
  limit?: number | undefined;
  /** The id of the last entry of the page before, even if that has been removed since. */
  after?: string | undefined;
}

export interface Schedules {
  /** Adds the entry, or replaces the one with this id. Its next tick only moves if its times have changed. */
  set(id: string, entry: ScheduleEntry): Promise<void>;
  /** Null if there is no such entry. */
  get(id: string): Promise<ScheduleInfo | null>;
  /** The config's entries, and then the others. Ticks do not change the order. */
  list(page?: SchedulePage): Promise<ScheduleInfo[]>;
  /** Once this resolves, the entry pushes no job. False if there is no such entry. */
  remove(id: string): Promise<boolean>;
  /** Once this resolves, no tick pushes a job. False if there is no such entry. */
  pause(id: string): Promise<boolean>;
  /** The entry goes on with its next tick from now. False if there is no such entry. */
  resume(id: string): Promise<boolean>;
  /** Pushes the entry's job, paused or not, and resolves with the job's id. It moves no tick. */
  runNow(id: string): Promise<string>;
}
