import * as read from '../../support/options.js';
import type { Adapter, SqlDialect, Transaction } from '../transaction.js';

// Registered, since an application can hold two copies of drayq.
const ADAPTED = Symbol.for('drayq.transaction');
const DIALECTS: unknown[] = ['postgres', 'mysql', 'sqlite'];

export interface TransactionAdapter {
  dialect: SqlDialect;
  /**
   * Runs one statement in the transaction. Placeholders are `$1` on PostgreSQL and `?` elsewhere.
   * For a SELECT it gives the rows, as arrays or objects.
   */
  run(sql: string, params: (string | number)[]): unknown;
  /** `run` answers at once. Pushes then write, and throw, before they return. */
  synchronous?: boolean | undefined;
  /** Has the listener called after the commit and not on rollback, which spares callers `afterCommit`. */
  onCommit?: ((listener: () => Promise<void>) => void) | undefined;
}

/** Makes the transaction of any library fit for `queue.within`. */
export function adaptTransaction(adapter: TransactionAdapter): object {
  const { dialect, run, synchronous, onCommit } = Object(adapter) as TransactionAdapter;
  if (!DIALECTS.includes(dialect))
    read.refuse('adaptTransaction: dialect', dialect, "Give 'postgres', 'mysql' or 'sqlite'.");
  if (typeof run !== 'function')
    read.refuse('adaptTransaction: run', run, 'Give a function that runs a statement and returns its rows.');
  const transaction: Transaction = {
    dialect,
    handle: adapter,
    isConnection: true,
    synchronous,
    run: run.bind(adapter) as Transaction['run'],
    onCommit: onCommit?.bind(adapter),
  };
  return { [ADAPTED]: transaction };
}

export const fromCustom: Adapter = (candidate) => (candidate as { [ADAPTED]?: Transaction })[ADAPTED];
