// Builds dist/: every file in src/entries as ESM and CommonJS, each with its declarations.
import { execFileSync } from 'node:child_process';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { build } from 'esbuild';
import { buildDashboard } from './build-dashboard.js';

const dashboardFiles = Object.entries(await buildDashboard());

const common = {
  entryPoints: ['src/entries/*.ts'],
  bundle: true,
  packages: 'external',
  platform: 'node',
  target: 'node20.19',
  define: Object.fromEntries(dashboardFiles.map(([name, text]) => [name, JSON.stringify(text)])),
  logLevel: 'warning',
};

rmSync('dist', { recursive: true, force: true });

await build({ ...common, format: 'esm', splitting: true, outdir: 'dist/esm' });
await build({
  ...common,
  format: 'cjs',
  outdir: 'dist/cjs',
  // Jest and other CommonJS loaders cannot run import().
  supported: { 'dynamic-import': false },
  define: { ...common.define, 'import.meta.url': 'moduleUrl' },
  banner: { js: `'use strict';\nconst moduleUrl = require('node:url').pathToFileURL(__filename).href;` },
});
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');

if (!process.argv.includes('--no-types')) {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  const options = ['--emitDeclarationOnly', '--noCheck', '--outDir', 'dist/esm/types'];
  execFileSync(process.execPath, [tsc, ...options], { stdio: 'inherit' });
  cpSync('dist/esm/types', 'dist/cjs/types', { recursive: true });
}
