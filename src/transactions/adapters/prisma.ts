import { dialectNamed, hasMethods, isSelect, refuseRoot, type Adapter } from '../transaction.js';

interface Client {
  $queryRawUnsafe(text: string, ...params: unknown[]): Promise<object[]>;
  $executeRawUnsafe(text: string, ...params: unknown[]): Promise<object[]>;
  $connect?: unknown;
  _activeProvider: string;
}

export const fromPrisma: Adapter = (client) => {
  if (!hasMethods<Client>(client, '$queryRawUnsafe', '$executeRawUnsafe')) return undefined;
  if (client.$connect) refuseRoot('a PrismaClient', 'the tx that prisma.$transaction gives its callback');
  return {
    dialect: dialectNamed(client._activeProvider),
    handle: client,
    run: async (text, params) =>
      client[isSelect(text) ? '$queryRawUnsafe' : '$executeRawUnsafe'](text, ...params),
  };
};
