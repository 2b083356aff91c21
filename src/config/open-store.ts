import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ALL_CAPABILITIES, type Capability, type Store } from '../store/contract.js';
import { MemoryStore } from '../store/memory/memory-store.js';
import { mysqlStore } from '../store/mysql/mysql-store.js';
import { postgresStore } from '../store/postgres/postgres-store.js';
import { redisStore } from '../store/redis/redis-store.js';
import { sqliteStore } from '../store/sqlite/sqlite-store.js';
import { DrayqError } from '../support/errors.js';
import { listOf, oneOf } from '../support/options.js';
import { defaultFile } from './default-file.js';
import type { Settings } from './settings.js';

const FORMS = 'Give sqlite:PATH, postgres://…, mysql://…, redis://… or memory:';

const METHODS: Partial<Record<Capability | 'core', (keyof Store)[]>> = {
  core: ['add', 'renew', 'read', 'list', 'queues', 'close'],
  inspect: ['counts', 'sweep'],
  records: ['locked'],
};

/** The store or outbox that the config names. `root` is the project's folder, for relative paths. */
export function openStore(settings: Settings, key: 'store' | 'outbox', root: () => string): Store {
  return key in settings
    ? openStoreAt(settings[key], `config: ${key}`, settings, root)
    : configured(defaultStore(root), settings);
}

/** The store that a URL names, with the config's prefix and schema. `where` says where the URL was given. */
export function openStoreAt(url: unknown, where: string, settings: Settings, root: () => string): Store {
  return configured(fromSetting(url, where, root), settings);
}

function configured(store: Store, { prefix, schema }: Settings): Store {
  store.configure?.({ prefix, schema });
  return store;
}

function defaultStore(root: () => string): Store {
  if (process.env.NODE_ENV === 'production') {
    throw new DrayqError(`config: store is left out, and in production it has no default. ${FORMS}`);
  }
  return sqliteStore({ path: defaultFile(root()) });
}

function fromSetting(value: unknown, where: string, root: () => string): Store {
  if (typeof (value as Partial<Store> | null)?.exchange === 'function') return checked(value as Store, where);
  const url = typeof value === 'string' ? value.trim() : value;
  if (!url) {
    const state = url === '' ? 'empty' : String(url);
    throw new DrayqError(`${where} is ${state}. Set the environment variable that it comes from. ${FORMS}`);
  }
  // The value is never shown, since it may hold a password.
  if (typeof url !== 'string') throw new DrayqError(`${where} is neither a URL nor a Store. ${FORMS}`);
  const scheme = /^([a-z][\w+.-]*):/i.exec(url)?.[1]?.toLowerCase() ?? '';
  if (url === 'memory' || /^(memory:\/*|(sqlite3?:\/*)?:memory:)$/i.test(url)) return new MemoryStore();
  if (/^(sqlite3?|file)$/.test(scheme)) return sqliteStore({ path: sqlitePath(url, where, root()) });
  if (/^(postgres|postgresql|pg)$/.test(scheme)) return postgresStore({ url });
  if (/^(mysql2?|mariadb)$/.test(scheme)) return mysqlStore({ url });
  if (/^(redis|valkey)s?([+-]\w+)?$/.test(scheme)) return redisStore({ url });
  throw new DrayqError(`${where} has ${scheme ? `the unknown scheme ${scheme}:` : 'no scheme'}. ${FORMS}`);
}

/** A store that is written in JavaScript would otherwise fail at its first use of a feature, with a TypeError. */
function checked(store: Store, where: string): Store {
  const capabilities = listOf(oneOf(...ALL_CAPABILITIES))(store.capabilities, `${where}.capabilities`);
  for (const part of ['core', ...capabilities] as const) {
    const missing = METHODS[part]?.find((method) => typeof store[method] !== 'function');
    if (!missing) continue;
    const fix =
      part === 'core' ? 'Every store needs it.' : `Add it, or remove ${part} from its capabilities.`;
    throw new DrayqError(`${where} has no method ${missing}. ${fix}`);
  }
  return store;
}

function sqlitePath(url: string, where: string, root: string): string {
  if (url.startsWith('file:///')) return fileURLToPath(url);
  const path = url.replace(/^\w+:(\/\/)?/, '');
  if (!path) throw new DrayqError(`${where} names no file. Give a path, as in sqlite:.drayq/jobs.db`);
  const literal = resolve(root, path);
  // A file that has a ? or a ~ in its very path may hold jobs.
  if (existsSync(literal)) return literal;
  if (path.includes('?'))
    throw new DrayqError(
      `${where} has parameters, and a SQLite path takes none. Remove the ? and what follows it.`,
    );
  return /^~[/\\]/.test(path) ? join(homedir(), path.slice(2)) : literal;
}
