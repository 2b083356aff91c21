import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

const CONFIG_NAMES = ['ts', 'mts', 'js', 'mjs', 'cts', 'cjs'].map((extension) => `drayq.config.${extension}`);

export function configIn(folder: string): string | undefined {
  return CONFIG_NAMES.map((name) => join(folder, name)).find((path) => existsSync(path));
}

export function* foldersUpFrom(start: string): Generator<string> {
  for (let folder = resolve(start); ; folder = dirname(folder)) {
    yield folder;
    if (folder === dirname(folder)) return;
  }
}

/**
 * The package that the nearest config is in, so that every process of a project finds the same SQLite
 * file, also with a compiled config in dist/. A process that was started from outside is placed by its script.
 */
export function projectRoot(start = process.cwd()): string {
  const starts = [start, ...(process.argv[1] ? [dirname(process.argv[1])] : [])];
  for (const from of starts) {
    const folders = [...foldersUpFrom(from)].filter((folder) => !folder.includes('node_modules'));
    const withConfig = folders.find(configIn);
    const candidates = withConfig ? folders.slice(folders.indexOf(withConfig)) : folders;
    const root = candidates.find((folder) => existsSync(join(folder, 'package.json'))) ?? withConfig;
    if (root) return root;
  }
  return start;
}
