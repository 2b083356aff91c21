import { readFileSync } from 'node:fs';
import type { PoolOptions, SslOptions } from 'mysql2';
import { DrayqError, messageOf } from '../../support/errors.js';
import { parseUrl } from '../sql/server/address.js';

const EXAMPLE = 'mysql://user:password@host:3306/database';

const TLS_MODES: Record<string, SslOptions | undefined> = {
  DISABLED: undefined,
  REQUIRED: { rejectUnauthorized: false },
  VERIFY_CA: { rejectUnauthorized: true },
  VERIFY_IDENTITY: { rejectUnauthorized: true, verifyIdentity: true },
};

/** mysql2 would pass over the TLS parameters of MySQL's own clients, and connect in the clear. */
export function poolOptionsOf(text: string): PoolOptions {
  const url = parseUrl(text, EXAMPLE);
  if (url.pathname.length <= 1)
    throw new DrayqError(`The store's URL names no database. Write it as ${EXAMPLE}.`);
  const remove = (name: string): string | undefined => {
    const spellings = [name, name.replace('-', ''), name.replace('-', '_')];
    const value = spellings.map((spelling) => url.searchParams.get(spelling)).find((found) => found !== null);
    for (const spelling of spellings) url.searchParams.delete(spelling);
    return value ?? undefined;
  };
  const [ca, cert, key] = ['ssl-ca', 'ssl-cert', 'ssl-key'].map((name) => readPem(name, remove(name)));
  const isSwitchedOn = url.searchParams.get('ssl') === 'true' && remove('ssl');
  const mode = remove('ssl-mode') ?? (isSwitchedOn || ca || cert ? 'VERIFY_IDENTITY' : 'DISABLED');
  const modeName = mode.toUpperCase().replace('-', '_');
  if (!Object.hasOwn(TLS_MODES, modeName)) {
    throw new DrayqError(
      `ssl-mode is ${JSON.stringify(mode)}. Use one of ${Object.keys(TLS_MODES).join(', ')}.`,
    );
  }
  const tls = TLS_MODES[modeName];
  return { uri: url.href, ...(tls && { ssl: { ...tls, ca, cert, key } }) };
}

function readPem(parameter: string, path: string | undefined): string | undefined {
  try {
    return path && readFileSync(path, 'utf8');
  } catch (error) {
    throw new DrayqError(`Cannot read the file that ${parameter} names: ${messageOf(error)}.`);
  }
}
