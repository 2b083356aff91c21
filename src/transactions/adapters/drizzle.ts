import { hasMethods, refuseRoot, type Adapter } from '../transaction.js';
import { fromDriver } from './drivers.js';

interface Database {
  select: unknown;
  $with: unknown;
  session?: { client?: object };
}

/** A transaction of Drizzle is that of the driver underneath. */
export const fromDrizzle: Adapter = (database) => {
  if (!hasMethods<Database>(database, 'select', '$with')) return undefined;
  if (!('rollback' in database))
    refuseRoot('a Drizzle database', 'the tx that db.transaction gives its callback');
  const client = database.session?.client;
  return client && fromDriver(client);
};
