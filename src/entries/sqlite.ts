export type { SqliteDatabase } from '../store/sqlite/driver.js';
export { sqliteStore, type SqliteStoreOptions } from '../store/sqlite/sqlite-store.js';
