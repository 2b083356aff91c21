import { hasMethods, refuseRoot, type Adapter, type SqlDialect } from '../transaction.js';

type Features = Record<'supportsOutput' | 'supportsReturning' | 'supportsTransactionalDdl', boolean>;

interface Kysely {
  isTransaction: boolean;
  getExecutor(): { adapter: Features };
  executeQuery(query: object): Promise<{ rows: object[] }>;
}

export const fromKysely: Adapter = (trx) => {
  if (!hasMethods<Kysely>(trx, 'executeQuery', 'getExecutor')) return undefined;
  if (!trx.isTransaction)
    refuseRoot('a Kysely instance', 'the trx that db.transaction().execute gives its callback');
  return {
    dialect: dialectWith(trx.getExecutor().adapter),
    handle: trx,
    async run(sql, parameters) {
      const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
      return (await trx.executeQuery({ sql, parameters, query, queryId: { queryId: 'drayq' } })).rows;
    },
  };
};

/** Kysely does not name its dialect, and the names of classes do not survive a bundler. */
function dialectWith(features: Features): SqlDialect | undefined {
  if (features.supportsOutput) return undefined;
  if (!features.supportsReturning) return 'mysql';
  return features.supportsTransactionalDdl ? 'postgres' : 'sqlite';
}
