import type { Adapter } from '../transaction.js';
import { fromMysql2 } from './mysql2.js';
import { fromPg } from './pg.js';
import { fromPostgresJs } from './postgres-js.js';
import { fromSqlite } from './sqlite.js';

export const fromDriver: Adapter = (candidate) =>
  fromPostgresJs(candidate) ?? fromMysql2(candidate) ?? fromPg(candidate) ?? fromSqlite(candidate);
