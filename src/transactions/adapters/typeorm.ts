import { dialectNamed, hasMethods, refuseRoot, type Adapter } from '../transaction.js';

interface DataSource {
  options: { type: string };
  subscribers: object[];
}

interface QueryRunner {
  query(text: string, params: unknown[]): Promise<object[]>;
  startTransaction: unknown;
  connect(): Promise<object>;
  isTransactionActive: boolean;
  transactionDepth: number;
  dataSource?: DataSource;
  /** What `dataSource` is called before version 1. */
  connection: DataSource;
}

interface Manager {
  getRepository: unknown;
  createQueryBuilder: unknown;
  queryRunner?: QueryRunner;
}

const waiting = new WeakMap<QueryRunner, { depth: number; listener: () => Promise<void> }[]>();

/** Takes an EntityManager or a QueryRunner. */
export const fromTypeorm: Adapter = (candidate) => {
  const isManager = hasMethods<Manager>(candidate, 'getRepository', 'createQueryBuilder');
  const runner: unknown = isManager ? candidate.queryRunner : candidate;
  if (isManager && !runner)
    refuseRoot(
      'a DataSource, or its own manager,',
      'the manager that dataSource.transaction gives its callback',
    );
  if (!hasMethods<QueryRunner>(runner, 'query', 'startTransaction', 'connect')) return undefined;
  const { options, subscribers } = runner.dataSource ?? runner.connection;
  return {
    dialect: dialectNamed(options.type),
    handle: runner,
    sqliteDriver: options.type === 'sqlite' ? 'sqlite3' : options.type,
    run: (text, params) => runner.query(text, params),
    isOpen: () => runner.isTransactionActive,
    onCommit(listener) {
      if (!subscribers.includes(subscriber)) subscribers.push(subscriber);
      if (!waiting.has(runner)) waiting.set(runner, []);
      waiting.get(runner)!.push({ depth: runner.transactionDepth, listener });
    },
    connection: () => runner.connect(),
  };
};

/** TypeORM tells it of savepoints too, once it has counted the depth down. */
const subscriber = {
  async afterTransactionCommit({ queryRunner: runner }: { queryRunner: QueryRunner }): Promise<void> {
    const pushes = waiting.get(runner) ?? [];
    if (runner.isTransactionActive)
      for (const push of pushes) push.depth = Math.min(push.depth, runner.transactionDepth);
    else await Promise.all(pushes.splice(0).map(({ listener }) => listener()));
  },
  afterTransactionRollback({ queryRunner: runner }: { queryRunner: QueryRunner }): void {
    const kept = waiting.get(runner)?.filter(({ depth }) => depth <= runner.transactionDepth);
    if (kept) waiting.set(runner, kept);
  },
};
