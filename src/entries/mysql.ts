export { mysqlStore, type MysqlPool, type MysqlStoreOptions } from '../store/mysql/mysql-store.js';
