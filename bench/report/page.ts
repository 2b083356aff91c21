import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { STORES } from '../harness/model.ts';
import type { Results } from '../harness/results.ts';
import manifest from '../package.json' with { type: 'json' };
import { SUITE_NAMES, SUITES, type SuiteName } from '../suites/index.ts';
import { chart } from './chart.ts';
import { compare, type Comparison } from './compare.ts';
import { highlights, MANUAL_ROWS, README_ROWS } from './highlights.ts';
import { shortfalls } from './shortfalls.ts';
import { table } from './table.ts';

const root = join(import.meta.dirname, '../..');
const PAGES = ['README.md', 'docs/performance.md', 'bench/figures.md', 'bench/bounds.md'];

/** Rewrites the chart, and what stands between the markers of the pages. */
export function writePages(results: Results): void {
  const comparisonsOf = (suite: SuiteName): Comparison[] => compare(STORES.flatMap(SUITES[suite]), results);
  const all = SUITE_NAMES.flatMap(comparisonsOf);
  const rowCount = SUITE_NAMES.flatMap((suite) => STORES.flatMap(SUITES[suite])).length;
  if (all.length < rowCount)
    console.error(`${rowCount - all.length} rows have no figures, and are left out.`);

  const packages = Object.entries(manifest.dependencies).map(([name, version]) => `${name} ${version}`);
  const sections: Record<string, string> = {
    headline: highlights(all, README_ROWS, 2),
    highlights: highlights(all, MANUAL_ROWS, 5),
    shortfalls: shortfalls(all, results),
    machine: `Measured on ${results.machine}, with ${Object.values(results.servers).join(', ')}.`,
    packages: `Packages: ${packages.join(', ')}.`,
    ...Object.fromEntries(SUITE_NAMES.map((suite) => [suite, table(comparisonsOf(suite))])),
  };
  for (const page of PAGES) {
    const text = readFileSync(join(root, page), 'utf8').replace(
      /<!-- (\w+) -->[^]*?<!-- \/\1 -->/g,
      (_, name) => `<!-- ${name} -->\n\n${sections[name]}\n\n<!-- /${name} -->`,
    );
    writeFileSync(join(root, page), text);
  }
  if (comparisonsOf('peers').length > 0)
    writeFileSync(join(root, 'docs/images/performance.svg'), chart(comparisonsOf('peers')));
}
