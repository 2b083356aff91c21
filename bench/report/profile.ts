import { readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { basename } from 'node:path';

/** The functions with the most time of their own. */
export function hottestFunctions(file: string, count = 20): string {
  const { nodes, samples = [] }: Profiler.Profile = JSON.parse(readFileSync(file, 'utf8'));
  const hits = new Map<string, number>();
  for (const { callFrame, hitCount = 0 } of nodes) {
    const { functionName, url, lineNumber } = callFrame;
    const name = `${functionName || '(anonymous)'}${url && ` ${basename(url)}:${lineNumber + 1}`}`;
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
  }
  return [...hits]
    .sort(([, a], [, b]) => b - a)
    .slice(0, count)
    .map(([name, own]) => `${((own / samples.length) * 100).toFixed(1).padStart(7)}% ${name}`)
    .join('\n');
}
