import type { Group, Selection } from '../config/groups.js';
import type { PackedTally } from '../features/monitoring/statistics.js';

/** A process first loads the application's code. It is only told what to work on once that went well. */
export type ToChild =
  | { type: 'load'; configPath: string; selection: Selection; reportsImports: boolean }
  | { type: 'work'; id: string; group: Group }
  | { type: 'retire' | 'stop' | 'hurry' };

/** What a process has found in the code that it loaded. */
export interface Loaded {
  groups: Group[];
  unserved: string[];
  /** Tells one store from another. */
  store: string;
}

export type ToParent =
  | ({ type: 'loaded' } & Loaded)
  /** Files of the application that it has loaded, if it was asked for them. */
  | { type: 'imported'; paths: string[] }
  | { type: 'failed'; message: string }
  /** It has completed its first job. */
  | { type: 'completed' }
  /** It is exiting on an uncaught error. */
  | { type: 'crashed'; message: string }
  /** It has aborted its jobs and is exiting, perhaps without having been told to stop. */
  | { type: 'interrupted' }
  /** It takes nothing new, and needs a successor now. */
  | { type: 'retiring'; why: string }
  /** It works on until a successor is ready. */
  | { type: 'unhealthy'; why: string }
  | { type: 'statistics'; saved: PackedTally[] };

/** A line from a worker's watchdog. It comes through a pipe of its own, which needs no event loop. */
export interface Alarm {
  /** 0 if its event loop turns. */
  blockedFor: number;
  /** Ids of its running jobs, the latest start first. */
  running: string[];
  /** A job still runs a whole grace after its timeout. */
  isPastTimeout: boolean;
  /** Those of such jobs that no other can have held up. */
  timedOut: string[];
  /** It has been blocked for longer than is allowed. */
  hangs: boolean;
}

export const ALARM_PIPE = 4;

/** Set on the global object of a worker process, where the application's own copy of drayq can see it. */
export const IS_WORKER = Symbol.for('drayq.worker');
