import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';

const bench = join(import.meta.dirname, '..');

/** Measured processes run plain JavaScript, since Node's type stripper would add to their memory. */
export async function bundleProcesses(): Promise<void> {
  const built = join(bench, '../dist/esm');
  if (!existsSync(built)) throw new Error('drayq is not built. Run npm run build in the folder above.');
  rmSync(join(bench, 'dist'), { recursive: true, force: true });
  await build({
    absWorkingDir: bench,
    entryPoints: ['processes/*.ts'],
    outdir: 'dist',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    plugins: [
      {
        name: 'built-drayq',
        setup: ({ onResolve }) =>
          onResolve({ filter: /^drayq($|\/)/ }, ({ path }) => ({
            path: pathToFileURL(join(built, `${path.split('/')[1] ?? 'index'}.js`)).href,
            external: true,
          })),
      },
    ],
  });
}
