import { Command, InvalidArgumentError } from 'commander';
import { bundleProcesses } from './harness/bundle.ts';
import { STORES, type Row } from './harness/model.ts';
import { measurementsFor, smokeSample } from './harness/plan.ts';
import { loadResults, noResults } from './harness/results.ts';
import { runStore } from './harness/run.ts';
import { compare } from './report/compare.ts';
import { writePages } from './report/page.ts';
import { table } from './report/table.ts';
import { againstBaseline } from './suites/baseline.ts';
import { SUITE_NAMES, SUITES, type SuiteName } from './suites/index.ts';

function someOf<Name extends string>(names: readonly Name[]): (text: string) => Name[] {
  return (text) => {
    const chosen = text.split(',') as Name[];
    if (chosen.every((name) => names.includes(name))) return chosen;
    throw new InvalidArgumentError(`Choose from ${names.join(', ')}.`);
  };
}

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1.');
}

const command = new Command('bench')
  .option('--store <names>', 'stores, with commas', someOf(STORES), [...STORES])
  .option('--suite <names>', 'suites, with commas', someOf(SUITE_NAMES), SUITE_NAMES)
  .option('--only <pattern>', 'rows whose name matches this regular expression', '')
  .option('--no-peers', 'measure drayq alone, and compare with the saved figures of peers')
  .option('--baseline <folder>', 'also compare drains and pushes with the drayq that is built in this folder')
  .option('--runs <count>', 'runs to take the median of (default: 3 for races in peers, otherwise 1)', count)
  .option('--profile', "write and summarize a CPU profile of drayq's timed part; saves no figures", false)
  .option('--smoke', 'check with tiny counts that the benchmark runs; saves no figures', false)
  .option('--report', 'measure nothing, and print the saved figures')
  .option('--write', 'rewrite the figures of the README, the manual and the pages here from the saved ones')
  .parse();
const options = command.opts();
const { smoke, profile } = options;

const pattern = new RegExp(options.only, 'i');
const suites = (options.suite as SuiteName[]).map((name): { name: string; rows: Row[] } => {
  const rows: Row[] = options.store.flatMap(SUITES[name]);
  return { name, rows: rows.filter((row) => pattern.test(row.name)) };
});
if (options.baseline)
  suites.push({ name: 'baseline', rows: againstBaseline(suites.flatMap(({ rows }) => rows)) });
const wanted = measurementsFor(
  suites.flatMap(({ rows }) => rows),
  options.peers && !profile,
);
if (wanted.length === 0) command.error(`No row matches ${options.only}.`);
const results = smoke ? noResults() : loadResults();

if (!options.report) {
  // Exiting, rather than dying of the signal, ends the servers too.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
  await bundleProcesses(options.baseline);
  const settings = { smoke, profile, runs: smoke || profile ? 1 : options.runs };
  const byStore = [...Map.groupBy(smoke ? smokeSample(wanted) : wanted, ({ store }) => store)];
  if (smoke)
    await Promise.all(
      byStore.map(([store, measurements]) => runStore(store, measurements, results, settings)),
    );
  else for (const [store, measurements] of byStore) await runStore(store, measurements, results, settings);
}

if (!smoke && !profile) {
  for (const { name, rows } of suites) {
    const comparisons = compare(rows, results);
    if (comparisons.length > 0) console.log(`\n${name}\n\n${table(comparisons)}`);
  }
}
if (options.write) writePages(loadResults());
