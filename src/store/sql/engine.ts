import type { Program } from './statement.js';

/**
 * - `read`: sees one snapshot.
 * - `write`: a transaction that a power cut may undo, at the cost of repeating a job.
 * - `durable`: a transaction that is on disk when it has ended.
 * - `statement`: as durable, but one statement, which needs no transaction around it.
 * - `migration`: as durable, on tables that may be missing or old.
 */
export type Mode = 'read' | 'write' | 'durable' | 'statement' | 'migration';

/** Runs programs on one database, and carries news between the processes that use it. */
export interface Engine {
  /** Starts the program afresh after a deadlock or the like. One that answers false is rolled back. */
  run<Result>(mode: Mode, program: () => Program<Result>): Promise<Result>;
  /** See `SqlAccess`. */
  identity(): string | null | Promise<string>;
  /** Tells other processes that these queues have news. */
  announce(queues: Iterable<string>): void;
  /** Calls `wake` on news from other processes. Returns a function that stops it. */
  listen(queues: readonly string[], wake: () => void): () => void;
  close(): Promise<void>;
}
