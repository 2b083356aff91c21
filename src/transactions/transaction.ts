import type { MaybePromise } from '../support/async.js';
import { DrayqError } from '../support/errors.js';

export type SqlDialect = 'postgres' | 'mysql' | 'sqlite';

/** What has become of something that was done inside a transaction. */
export type Fate = 'open' | 'committed' | 'rolled-back';

/** An application's transaction, whichever library it comes from. */
export interface Transaction {
  /** Undefined on a database that cannot hold jobs. */
  dialect: SqlDialect | undefined;
  /** The same object for all who share the transaction. */
  handle: object;
  /** The handle is a connection, which goes on to other transactions. */
  isConnection?: boolean;
  synchronous?: boolean | undefined;
  sqliteDriver?: string | undefined;
  /** Only the answer to a SELECT is looked at. */
  run(text: string, params: (string | number)[]): MaybePromise<readonly object[]>;
  /** Left out where the library cannot tell, or itself refuses to use a transaction that has ended. */
  isOpen?(): MaybePromise<boolean>;
  /** Calls the listener after the commit, unless the present savepoint was rolled back. */
  onCommit?: ((listener: () => Promise<void>) => void) | undefined;
  /** The driver's connection, where the library shows it. */
  connection?(): MaybePromise<object>;
  /** Gives a way to ask the connection itself what became of this point in the transaction. */
  follow?(): () => Fate;
}

/** Gives undefined for what is not its library's, and refuses what is but is no transaction. */
export type Adapter = (candidate: object) => Transaction | undefined;

/** Libraries are recognised by shape, so that none has to be installed. */
export function hasMethods<Shape>(value: unknown, ...names: (keyof Shape & string)[]): value is Shape {
  return names.every((name) => typeof (value as Shape | null | undefined)?.[name] === 'function');
}

export function isSelect(text: string): boolean {
  return /^\s*SELECT/.test(text);
}

export function dialectNamed(name: string): SqlDialect | undefined {
  if (/postgres/.test(name)) return 'postgres';
  if (/mysql|mariadb/.test(name)) return 'mysql';
  return /sqlite/.test(name) ? 'sqlite' : undefined;
}

export function refuseRoot(what: string, instead: string): never {
  throw new DrayqError(
    `within: ${what} is not a transaction, so the job would be stored even after a rollback. Pass ${instead}.`,
  );
}
