import { driverOf, type SqliteDatabase } from '../../store/sqlite/driver.js';
import { newId } from '../../support/ids.js';
import { hasMethods, isSelect, type Adapter, type Fate, type Transaction } from '../transaction.js';

interface Database extends SqliteDatabase {
  prepare(text: string): Record<'all' | 'run', (...params: unknown[]) => object[]>;
  inTransaction?: boolean;
  isTransaction?: boolean;
}

const MAX_PREPARED = 200;

const transactions = new WeakMap<Database, Transaction>();

/** better-sqlite3 and node:sqlite. */
export const fromSqlite: Adapter = (database) => {
  // The sqlite3 package has these methods too, but they take callbacks.
  if (!hasMethods<Database>(database, 'prepare', 'exec') || 'all' in database) return undefined;
  if (!transactions.has(database)) transactions.set(database, adapt(database));
  return transactions.get(database);
};

function adapt(database: Database): Transaction {
  const prepared = new Map<string, ReturnType<Database['prepare']>>();
  const run = (text: string, params: unknown[] = []): object[] => {
    if (prepared.size > MAX_PREPARED) prepared.clear();
    if (!prepared.has(text)) prepared.set(text, database.prepare(text));
    return prepared.get(text)![isSelect(text) ? 'all' : 'run'](...params);
  };
  const inTransaction = (): boolean | undefined => database.inTransaction ?? database.isTransaction;

  /** A row in a temporary table shares the fate of the transaction, and leaves the file as it was. */
  const follow = (): (() => Fate) => {
    const id = newId();
    const createTable = 'CREATE TEMP TABLE IF NOT EXISTS drayq_held (id TEXT PRIMARY KEY)';
    database.exec(createTable);
    run('INSERT INTO temp.drayq_held VALUES (?)', [id]);
    return () => {
      database.exec(createTable);
      if (run('SELECT 1 FROM temp.drayq_held WHERE id = ?', [id]).length === 0) return 'rolled-back';
      if (inTransaction()) return 'open';
      run('DELETE FROM temp.drayq_held WHERE id = ?', [id]);
      return 'committed';
    };
  };
  return {
    dialect: 'sqlite',
    handle: database,
    synchronous: true,
    sqliteDriver: driverOf(database),
    run,
    isOpen: () => inTransaction() ?? true,
    follow,
  };
}
