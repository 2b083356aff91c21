import { dialectNamed, hasMethods, isSelect, refuseRoot, type Adapter } from '../transaction.js';

interface Sequelize {
  getDialect(): string;
  query(text: string, options: object): Promise<object[]>;
}

interface SequelizeTransaction {
  sequelize: Sequelize;
  connection: object;
  parent?: SequelizeTransaction;
  finished?: 'commit' | 'rollback';
  afterCommit(hook: () => unknown): void;
  forceCleanup(): unknown;
}

const watched = new WeakSet<SequelizeTransaction>();
const failed = new WeakSet<SequelizeTransaction>();

export const fromSequelize: Adapter = (transaction) => {
  if (hasMethods<Sequelize>(transaction, 'getDialect', 'query'))
    refuseRoot('a Sequelize instance', 'the transaction of sequelize.transaction');
  if (!hasMethods<SequelizeTransaction>(transaction, 'afterCommit') || !transaction.sequelize)
    return undefined;
  const { sequelize } = transaction;
  const levels = [transaction];
  while (levels[0]!.parent) levels.unshift(levels[0]!.parent);
  return {
    dialect: dialectNamed(sequelize.getDialect()),
    handle: transaction,
    sqliteDriver: 'sqlite3',
    run(text, params) {
      let count = 0;
      const bind = params.length > 0 ? params : undefined;
      const options = { transaction, bind, raw: true, type: isSelect(text) ? 'SELECT' : 'RAW' };
      return sequelize.query(bind ? text.replace(/\?/g, () => `$${++count}`) : text, options);
    },
    isOpen: () => levels.every(({ finished }) => !finished),
    onCommit: (listener) =>
      afterRealCommit(
        levels[0]!,
        () => levels.every(({ finished }) => finished !== 'rollback') && listener(),
      ),
    connection: () => transaction.connection,
  };
};

/** Sequelize also runs its hooks after a COMMIT that failed, which shows only in how it cleans up. */
function afterRealCommit(root: SequelizeTransaction, hook: () => unknown): void {
  if (!watched.has(root)) {
    const { forceCleanup } = root;
    root.forceCleanup = () => failed.add(root) && forceCleanup.call(root);
    watched.add(root);
  }
  root.afterCommit(() => failed.has(root) || hook());
}
