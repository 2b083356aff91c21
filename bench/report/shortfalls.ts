import { idOf, median } from '../harness/model.ts';
import type { Results } from '../harness/results.ts';
import { formatNumber, STORE_NAMES, type Comparison } from './compare.ts';
import { markdownTable } from './table.ts';

const HEADINGS = ['Store', 'Work', 'Takes', 'Target allows', "Node's CPU", "Server's CPU"];

/** For each drain and push that misses its target: the microseconds of one job, and who spends them. */
export function shortfalls(comparisons: Comparison[], { runs }: Results): string {
  const rows = comparisons.flatMap(({ row, value, best, missesTarget }) => {
    const { subject, target, name } = row;
    if (!missesTarget || !/^(drain|push)$/.test(subject.scenario) || !target || !('times' in target))
      return [];
    const cpuOf = (figure: string): number => median(runs[idOf(subject)]!.map((run) => run[figure] ?? NaN));
    const times = [1e6 / value, 1e6 / (best!.value * target.times), cpuOf('cpuPerJob'), cpuOf('serverCpu')];
    return [[STORE_NAMES[subject.store], name, ...times.map((time) => (time ? formatNumber(time) : ''))]];
  });
  return markdownTable(HEADINGS, rows, [2, 3, 4, 5]);
}
