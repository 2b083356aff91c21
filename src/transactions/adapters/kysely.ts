import { followByAsking } from '../outcomes/xact-status.js';
import { hasMethods, refuseRoot, type Adapter, type SqlDialect } from '../transaction.js';

type Features = Record<'supportsOutput' | 'supportsReturning' | 'supportsTransactionalDdl', boolean>;

interface Connection {
  executeQuery(query: object): Promise<{ rows: object[] }>;
}

interface Kysely extends Connection {
  isTransaction: boolean;
  withoutPlugins(): Connection;
  getExecutor(): {
    adapter: Features;
    provideConnection(use: (connection: Connection) => Promise<Connection>): Promise<Connection>;
  };
}

export const fromKysely: Adapter = (trx) => {
  if (!hasMethods<Kysely>(trx, 'executeQuery', 'getExecutor')) return undefined;
  if (!trx.isTransaction)
    refuseRoot('a Kysely instance', 'the trx that db.transaction().execute gives its callback');
  const dialect = dialectWith(trx.getExecutor().adapter);
  // A transaction has no way to its pool, so its own connection is asked afterwards.
  const connection = (): Promise<Connection> => trx.getExecutor().provideConnection(async (own) => own);
  // A plugin may change results, such as by parsing the JSON of a job's meta.
  const plain = trx.withoutPlugins();
  return {
    dialect,
    handle: trx,
    run: (text, params) => run(plain, text, params),
    follow: dialect === 'postgres' ? followByAsking((text) => run(plain, text), connection, run) : undefined,
  };
};

async function run(connection: Connection, sql: string, parameters: unknown[] = []): Promise<object[]> {
  const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
  return (await connection.executeQuery({ sql, parameters, query, queryId: { queryId: 'drayq' } })).rows;
}

/** Kysely does not name its dialect, and the names of classes do not survive a bundler. */
function dialectWith(features: Features): SqlDialect | undefined {
  if (features.supportsOutput) return undefined;
  if (!features.supportsReturning) return 'mysql';
  return features.supportsTransactionalDdl ? 'postgres' : 'sqlite';
}
