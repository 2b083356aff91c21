import { readFileSync, statSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { DrayqError } from '../support/errors.js';
import { loadDriver } from '../support/packages.js';
import { loadEnvFiles } from './env-files.js';
import { FIELD_DECORATORS_VERSION, fieldDecorators } from './field-decorators.js';
import { loadError } from './load-error.js';
import { configIn, foldersUpFrom, projectRoot } from './project.js';
import { readSettings, type Settings } from './settings.js';

export interface Project {
  settings: Settings;
  root: string;
}

/** The working folder as it was typed. A deploy swaps a symlink in it, which process.cwd() has resolved. */
export function workingFolder(): string {
  const typed = process.env.PWD;
  const isCurrent =
    typed && isAbsolute(typed) && statSync(typed, { throwIfNoEntry: false })?.ino === statSync('.').ino;
  return isCurrent ? typed : process.cwd();
}

/** The given config file, or the nearest one from the working folder upwards. */
export function findConfig(given?: string): string {
  if (given !== undefined) {
    const path = resolve(workingFolder(), given);
    if (statSync(path, { throwIfNoEntry: false })?.isFile()) return path;
    throw new DrayqError(`There is no config file at ${path}. Check the path, or make one with: drayq init`);
  }
  const path = [...foldersUpFrom(workingFolder())].map(configIn).find(Boolean);
  if (path) return path;
  throw new DrayqError(
    'There is no drayq.config.ts here or above. Make one with: drayq init, or name one with --config.',
  );
}

/** Reads the project's `.env` files, then its config. */
export async function loadProject(configPath: string): Promise<Project> {
  const root = projectRoot(dirname(configPath));
  await loadEnvFiles(new Set([process.cwd(), dirname(configPath), root]));
  const { default: exported } = await importConfig(configPath).catch((error: unknown) => {
    throw loadError(configPath, error);
  });
  // A compiled CommonJS config has its default export one level down.
  const config = (exported as { default?: unknown } | undefined)?.default ?? exported;
  // A CommonJS file that exports nothing gives an empty object, which would choose the default store.
  if (config === undefined || !readFileSync(configPath, 'utf8').includes('export')) {
    throw new DrayqError(
      `${configPath} has no default export. End it with: export default defineConfig({ … })`,
    );
  }
  return { settings: readSettings(config), root };
}

async function importConfig(path: string): Promise<{ default?: unknown }> {
  if (!/\.[cm]?ts$/.test(path)) return (await import(pathToFileURL(path).href)) as { default?: unknown };
  // An import would put the compiler into every application's bundle, and make webpack warn.
  const { createJiti } = loadDriver<typeof import('jiti')>('jiti', 'A TypeScript config');
  // The usual cache may hold what another tool has compiled from the same files, without the plugin.
  const { fsCache } = createJiti(path).options;
  const jiti = createJiti(path, {
    fsCache: typeof fsCache === 'string' && join(fsCache, `drayq-${FIELD_DECORATORS_VERSION}`),
    transformOptions: { babel: { plugins: [fieldDecorators] } },
    tsconfigPaths: true,
    interopDefault: false,
    jsx: { runtime: 'automatic' },
    // React's marker throws unless a framework resolves it, and a worker is a server.
    virtualModules: { 'server-only': {} },
  });
  const loaded = Object(await jiti.import(path)) as { default?: unknown; __esModule?: boolean };
  // Unlike Node, jiti gives what a CommonJS file has put in `module.exports` as it is.
  const isCommonJs = !loaded.__esModule && Object.keys(loaded).length > 0;
  return isCommonJs ? { default: loaded } : loaded;
}
