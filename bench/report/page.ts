import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { STORES } from '../harness/model.ts';
import type { Results } from '../harness/results.ts';
import manifest from '../package.json' with { type: 'json' };
import { SUITE_NAMES, SUITES, type SuiteName } from '../suites/index.ts';
import { chart } from './chart.ts';
import { compare, type Comparison } from './compare.ts';
import { table } from './table.ts';

const docs = join(import.meta.dirname, '../../docs');

/** Rewrites what stands between the markers of the page, for the suites that have results. */
export function writePage(results: Results): void {
  const comparisonsOf = (suite: SuiteName): Comparison[] => compare(STORES.flatMap(SUITES[suite]), results);
  const packages = Object.entries(manifest.dependencies).map(([name, version]) => `${name} ${version}`);
  const sections = new Map([
    [
      'setup',
      `- Machine: ${results.machine}\n- Stores: ${Object.values(results.servers).join(', ')}\n- Packages: ${packages.join(', ')}`,
    ],
  ]);
  for (const suite of SUITE_NAMES) {
    const comparisons = comparisonsOf(suite);
    if (comparisons.length > 0) sections.set(suite, table(comparisons));
  }
  if (sections.has('peers')) {
    mkdirSync(join(docs, 'images'), { recursive: true });
    writeFileSync(join(docs, 'images/performance.svg'), chart(comparisonsOf('peers')));
    sections.set(
      'chart',
      '![Jobs a second: drayq and the fastest other queue on each store](images/performance.svg)',
    );
  }
  const file = join(docs, 'performance.md');
  const page = readFileSync(file, 'utf8').replace(/<!-- (\w+) -->[^]*?<!-- \/\1 -->/g, (old, name) =>
    sections.has(name) ? `<!-- ${name} -->\n\n${sections.get(name)}\n\n<!-- /${name} -->` : old,
  );
  writeFileSync(file, page);
}
