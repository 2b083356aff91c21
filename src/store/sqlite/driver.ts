import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { DrayqError, messageOf } from '../../support/errors.js';
import { loadDriver } from '../../support/packages.js';

/** A `Database` of better-sqlite3 or a `DatabaseSync` of node:sqlite. */
export interface SqliteDatabase {
  prepare(sql: string): unknown;
  exec(sql: string): unknown;
  close(): unknown;
}

export type DriverName = 'node:sqlite' | 'better-sqlite3';

type DatabaseClass = new (path: string) => SqliteDatabase;

export function driverOf(database: SqliteDatabase): DriverName {
  return 'pragma' in database ? 'better-sqlite3' : 'node:sqlite';
}

export function fileOf(database: SqliteDatabase): string {
  const statement = database.prepare('PRAGMA database_list') as { get(): { file: string } };
  return statement.get().file;
}

export function defaultDriver(): DriverName {
  return builtInDatabase() ? 'node:sqlite' : 'better-sqlite3';
}

export function openDatabase(path: string): SqliteDatabase {
  const Database =
    builtInDatabase() ??
    loadDriver<DatabaseClass>('better-sqlite3', `SQLite on Node ${process.versions.node}`);
  if (path !== ':memory:') mkdirSync(dirname(path), { recursive: true });
  try {
    return new Database(path);
  } catch (error) {
    if (!/bindings file|NODE_MODULE_VERSION|\.node\b/.test(messageOf(error))) throw error;
    throw new DrayqError(
      'better-sqlite3 is installed but not built for this Node. Run: npm rebuild better-sqlite3 (with pnpm: pnpm approve-builds). Node 22.13 and later do not need it.',
      { cause: error },
    );
  }
}

function builtInDatabase(): DatabaseClass | undefined {
  // Some versions warn that the module is experimental, which a user of drayq can do nothing about.
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return (process.getBuiltinModule('node:sqlite') as { DatabaseSync: DatabaseClass } | undefined)
      ?.DatabaseSync;
  } finally {
    process.emitWarning = emitWarning;
  }
}
