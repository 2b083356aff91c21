import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export const SERVER_KINDS = ['postgres', 'mysql', 'redis'] as const;
export type ServerKind = (typeof SERVER_KINDS)[number];

const SERVER_NAMES = {
  postgres: ['postgres'],
  mysql: ['mariadbd', 'mysqld'],
  redis: ['redis-server', 'valkey-server'],
};

/** DRAYQ_TEST_MYSQL_BIN and its like name the folder of another build, such as MySQL 8 or Valkey. */
export function findBinary(kind: ServerKind, names = SERVER_NAMES[kind]): string | undefined {
  const chosen = process.env[`DRAYQ_TEST_${kind.toUpperCase()}_BIN`];
  const folders = chosen
    ? [chosen]
    : [...process.env.PATH!.split(delimiter), '/usr/sbin', ...debianPostgres()];
  return folders.flatMap((folder) => names.map((name) => join(folder, name))).find(existsSync);
}

// Debian keeps these off the PATH.
function debianPostgres(): string[] {
  const root = '/usr/lib/postgresql';
  const versions = existsSync(root) ? readdirSync(root) : [];
  return versions.sort((a, b) => Number(b) - Number(a)).map((version) => join(root, version, 'bin'));
}
