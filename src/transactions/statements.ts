import { isPlainObject } from '../job/plain-json.js';
import { runAsync, runSync, type Program, type Sql } from '../store/sql/statement.js';
import { andThen, isPromise, type MaybePromise } from '../support/async.js';
import { DrayqError } from '../support/errors.js';
import { isSelect, type Transaction } from './transaction.js';

const lastPushes = new WeakMap<object, Promise<unknown>>();

export function runIn<Result>(transaction: Transaction, program: Program<Result>): MaybePromise<Result> {
  const run = (statement: Sql): MaybePromise<readonly object[]> =>
    // Before each statement, since one that comes after the transaction's end would commit by itself.
    whileOpen(transaction, () => send(transaction, statement));
  if (!transaction.synchronous) return runAsync(program, async (statement) => run(statement));
  return runSync(program, (statement) => {
    const rows = run(statement);
    if (!isPromise(rows)) return rows;
    rows.catch(() => {});
    throw new DrayqError('adaptTransaction: run returned a promise. Leave out synchronous.');
  });
}

export function whileOpen<Result>(
  transaction: Transaction,
  work: () => MaybePromise<Result>,
): MaybePromise<Result> {
  const ifOpen = (): MaybePromise<Result> => {
    if (transaction.isOpen?.() ?? true) return work();
    throw new DrayqError(
      'within: no transaction is open: it has not begun, or has ended. Await the push inside the transaction, or use queue.push outside one.',
    );
  };
  return transaction.whenIdle ? transaction.whenIdle(ifOpen) : ifOpen();
}

/** A synchronous transaction has to be thrown at, since nobody awaits its calls before the commit. */
export function asPromise<Result>(
  transaction: Transaction,
  work: () => MaybePromise<Result>,
): Promise<Result> {
  return transaction.synchronous ? Promise.resolve(work()) : new Promise((resolve) => resolve(work()));
}

/** Pushes that are made at once in one transaction are written one by one, in the order made. */
export function inTurn<Result>(
  transaction: Transaction,
  push: () => MaybePromise<Result>,
): MaybePromise<Result> {
  if (transaction.synchronous) return push();
  const result = (lastPushes.get(transaction.handle) ?? Promise.resolve()).then(push, push);
  lastPushes.set(transaction.handle, result);
  return result;
}

function send(transaction: Transaction, statement: Sql): MaybePromise<readonly object[]> {
  const answer =
    transaction.dialect === 'mysql'
      ? transaction.run(withLiterals(statement), [])
      : transaction.run(statement.text, [...statement.params]);
  return andThen(answer, (rows) => {
    if (!isSelect(statement.text)) return [];
    if (Array.isArray(rows) && !rows.some(hasParsedValue)) return rows as object[];
    throw new DrayqError(
      "within: the transaction did not answer a SELECT with the driver's rows. Turn off whatever unwraps or parses its results. With adaptTransaction, have run return the rows.",
    );
  });
}

/** A job's meta that a hook has parsed would be read as empty, and written back so. */
function hasParsedValue(row: object): boolean {
  return Object.values(row).some((value) => isPlainObject(value) || Array.isArray(value));
}

/** Text in hex means the same in every character set and sql_mode, and no library finds a placeholder in it. */
function withLiterals({ text, params }: Sql): string {
  let index = 0;
  return text.replace(/\?/g, () => {
    const value = params[index++]!;
    return typeof value === 'number' ? String(value) : `x'${Buffer.from(value).toString('hex')}'`;
  });
}
