import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const BUNDLED_PACKAGES = ['preact', 'uplot'];

/** Bundles the dashboard's browser code, as the constants that src/dashboard/page.ts declares. */
export async function buildDashboard() {
  const licences = BUNDLED_PACKAGES.map(
    (name) => `/*! ${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}*/`,
  );
  const { outputFiles } = await build({
    entryPoints: ['src/dashboard/ui/main.tsx'],
    bundle: true,
    minify: true,
    target: 'es2022',
    banner: { js: licences.join('\n') },
    outdir: 'dist',
    write: false,
    logLevel: 'warning',
  });
  const output = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).text;
  return { DASHBOARD_SCRIPT: output('.js'), DASHBOARD_STYLE: output('.css') };
}
