import { dialectNamed, hasMethods, refuseRoot, type Adapter } from '../transaction.js';

interface Knex {
  raw(text: string, params: unknown[]): Promise<object[] & { rows: object[] }>;
  queryBuilder: unknown;
  client: { dialect: string; driverName: string; acquireConnection(): Promise<object> };
  isTransaction?: boolean;
  isCompleted(): boolean;
  parentTransaction?: Knex;
  executionPromise: Promise<unknown>;
  rollback(error?: unknown): unknown;
}

const outcomes = new WeakMap<Knex, Promise<boolean>>();

export const fromKnex: Adapter = (trx) => {
  if (!hasMethods<Knex>(trx, 'raw', 'queryBuilder')) return undefined;
  if (!trx.isTransaction) refuseRoot('a Knex instance', 'the trx of knex.transaction');
  const dialect = dialectNamed(trx.client.dialect);
  return {
    dialect,
    handle: trx,
    sqliteDriver: trx.client.driverName,
    async run(text, params) {
      const result = await trx.raw(dialect === 'postgres' ? text.replace(/\$\d+/g, '?') : text, params);
      return dialect === 'postgres' ? result.rows : dialect === 'mysql' ? (result[0] as object[]) : result;
    },
    isOpen: () => !trx.isCompleted(),
    onCommit: (listener) => void commits(trx).then((isCommitted) => (isCommitted ? listener() : undefined)),
    connection: () => trx.client.acquireConnection(),
  };
};

/** Whether the transaction commits, and all those around it. */
function commits(trx: Knex): Promise<boolean> {
  if (outcomes.has(trx)) return outcomes.get(trx)!;
  // After a rollback that was given no error, the promise resolves as it does after a commit.
  let isRolledBack = false;
  const { rollback, parentTransaction } = trx;
  trx.rollback = (error) => {
    isRolledBack ||= !trx.isCompleted();
    return rollback(error);
  };
  const outer = parentTransaction ? commits(parentTransaction) : true;
  const outcome = trx.executionPromise.then(
    () => !isRolledBack && outer,
    () => false,
  );
  outcomes.set(trx, outcome);
  return outcome;
}
