export {
  postgresStore,
  type PostgresPool,
  type PostgresStoreOptions,
} from '../store/postgres/postgres-store.js';
