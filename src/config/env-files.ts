import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { DrayqError } from '../support/errors.js';
import { decodeUtf8, notUtf8 } from '../support/utf8.js';

type Lookup = (name: string) => string | undefined;

/**
 * `\$`, `$$`, `$NAME`, and `${NAME}` with an optional operator and a word that may hold another `${…}`.
 * Not `$_`, which a password may have and every shell sets.
 */
const REFERENCE =
  /\\\$|\$\$+|\$(?!_\b)([a-z_]\w*)|\$\{([a-z_]\w*)(?:(:?)([-+?])((?:[^{}]|\{[^{}]*\})*))?\}/gi;

export function envFilesIn(folders: Iterable<string>): string[] {
  return [...folders].flatMap((folder) => [join(folder, '.env.local'), join(folder, '.env')]);
}

/** Sets the variables that are not set yet. An earlier folder wins, and within one `.env.local` does. */
export async function loadEnvFiles(folders: Iterable<string>): Promise<void> {
  const paths = envFilesIn(folders)
    // A secrets manager may put a named pipe there, and Python a folder.
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isDirectory() === false);
  if (paths.length === 0) return;
  const { parse } = await import('dotenv');
  const unexpanded = new Map(paths.reverse().flatMap((path) => Object.entries(parse(readText(path)))));

  const valueOf: Lookup = (name) => {
    const written = unexpanded.get(name);
    // Removed first, so that a variable that refers to itself finds itself unset.
    unexpanded.delete(name);
    if (written !== undefined) process.env[name] ??= expand(written, valueOf);
    return Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  };
  for (const name of unexpanded.keys()) valueOf(name);
}

function readText(path: string): string {
  const text = decodeUtf8(readFileSync(path), path);
  // UTF-16 without a byte-order mark decodes, and would set nothing.
  if (text.includes('\0')) throw notUtf8(path);
  return text;
}

/** Not dotenv-expand, which drops the rest of a password after a `$`, and runs `$(…)` as a command. */
function expand(text: string, valueOf: Lookup): string {
  return text.replace(
    REFERENCE,
    (match, ...[bare, braced, colon, operator, word]: (string | undefined)[]) => {
      if (bare) return valueOf(bare) ?? match;
      if (!braced) return match === '\\$' ? '$' : match;
      const value = valueOf(braced);
      const isSet = colon ? Boolean(value) : value !== undefined;
      if (operator === '+') return isSet ? expand(word!, valueOf) : '';
      if (isSet || !operator) return value ?? '';
      if (operator === '-') return expand(word!, valueOf);
      throw new DrayqError(`A .env file requires the variable ${braced}, which has no value. Set it.`);
    },
  );
}
