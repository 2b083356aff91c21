import type { Exchange, Plan, Store } from '../contract.js';
import type { SqlAccess } from '../sql-access.js';
import { Codec } from './codec.js';
import { sealedLength, type Keyring } from './keyring.js';

/** Makes a member of the contract that is left out here a compile error. */
type Whole<Contract> = { [Name in keyof Required<Contract>]: Contract[Name] };

/** The same store, except that what is private is sealed before it gets there. Nothing above or below has to know. */
export function encrypted(store: Store, keyring: Keyring): Store {
  const codec = new Codec(keyring);

  function* sealedPlan(plan: Plan<Exchange>): Plan<Exchange> {
    let step = plan.next();
    while (!step.done) step = plan.next(codec.openSnapshot(yield step.value, step.value));
    return codec.sealExchange(step.value);
  }

  const wrapped: Whole<Store> = {
    description: store.description,
    capabilities: store.capabilities,
    isPipelined: store.isPipelined,
    isEmbedded: store.isEmbedded,
    sql: store.sql && encryptedSql(store.sql, codec),

    add: async (jobs) => store.add(jobs.map(codec.sealJob)),
    exchange: async (exchange) => codec.openTaken(await store.exchange(codec.sealExchange(exchange))),
    locked:
      store.locked &&
      (async (locks, plan) => codec.openTaken(await store.locked!(locks, () => sealedPlan(plan())))),
    read: async (read) => codec.openSnapshot(await store.read(read), read),

    async list(listing) {
      const { maxData } = listing;
      const jobs = await store.list({ ...listing, maxData: maxData && sealedLength(maxData) });
      return jobs
        .map(codec.openJob)
        .map((job) => (job.data && Buffer.byteLength(job.data) > maxData ? { ...job, data: null } : job));
    },

    search:
      store.search &&
      (async (search) => {
        const searched = await store.search!(search);
        return { ...searched, jobs: searched.jobs.map(codec.openHeader) };
      }),

    configure: store.configure?.bind(store),
    renew: store.renew.bind(store),
    queues: store.queues.bind(store),
    counts: store.counts?.bind(store),
    sweep: store.sweep?.bind(store),
    watch: store.watch?.bind(store),
    migrate: store.migrate?.bind(store),
    migrationSql: store.migrationSql?.bind(store),
    warnings: store.warnings?.bind(store),
    close: store.close.bind(store),
  };
  return wrapped as Store;
}

function encryptedSql(sql: SqlAccess, codec: Codec): Whole<SqlAccess> {
  return {
    dialect: sql.dialect,
    get sqlite() {
      return sql.sqlite;
    },
    findTables: sql.findTables.bind(sql),
    lastUnread: sql.lastUnread.bind(sql),
    identity: sql.identity.bind(sql),
    announce: sql.announce.bind(sql),

    *exchange(exchange, schema) {
      const sealed = {
        changes: exchange.changes?.map(codec.sealChange),
        add: exchange.add?.map(codec.sealJob),
      };
      const exchanged = yield* sql.exchange({ ...exchange, ...sealed }, schema);
      return { ...exchanged, found: exchanged.found.map(codec.openHeader) };
    },
  };
}
