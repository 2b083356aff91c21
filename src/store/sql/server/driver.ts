import type { Watcher } from '../../watcher.js';
import type { Mode } from '../engine.js';
import type { Program, Row, Sql } from '../statement.js';

export interface ServerConnection {
  /** The statements that start a transaction, and none if the mode needs none. */
  begin(mode: Mode): Promise<Sql[]>;
  /** Runs statements in order, up to the first that fails, and gives the rows of each. */
  send(statements: readonly Sql[]): Promise<Row[][]>;
  release(): void;
  /** In place of `release`, for a connection in an unknown state. */
  destroy(): void;
}

/**
 * - `conflict`: nothing was written, and another try is likely to work.
 * - `unreachable`: no answer came.
 * - `unavailable`: the server cannot serve for now.
 * - `full`: its disk or the table is full, and nothing was written.
 * - `login`: it does not accept the user, password or database.
 * - `denied`: the user lacks a privilege.
 * - `missing`: a table or function is not there.
 * - `unstorable`: the database's encoding lacks a character.
 * - `refused`: any other answer.
 */
export type Failure =
  | 'conflict'
  | 'unreachable'
  | 'unavailable'
  | 'full'
  | 'login'
  | 'denied'
  | 'missing'
  | 'unstorable'
  | 'refused';

/** Runs a program of single statements. */
export type Run = <Result>(program: () => Program<Result>) => Promise<Result>;

/**
 * Opened beside an application's pool while all of its connections are in use. Those who hold them may be
 * waiting for the store, and handlers that hold them would otherwise keep their own leases from being renewed.
 */
export const SPARE_CONNECTIONS = 2;
export const SPARE_IDLE_TIME = 1000;

export const CONNECT_TIMEOUT = 5000;

export interface ServerDriver {
  /** What a user needs to be granted, in words. */
  readonly privileges: { use: string; migrate: string };
  /** The pool is the application's, and all of its connections are in use. */
  isFull(): boolean;
  connect(from: 'pool' | 'spare'): Promise<ServerConnection>;
  /** Gives the table's full name if it is there, where a missing privilege makes it look absent. */
  findHidden?(table: Sql): Sql;
  classify(error: unknown): Failure;
  close(): Promise<void>;
}

/** How news of queues travels between processes. It may be lost, since workers also look by themselves. */
export interface NewsChannel {
  /** The least time between two sends. */
  readonly pause: number;
  send(queues: readonly string[], jobs: number): Sql;
  listen(watcher: Watcher, run: Run): () => void;
}
