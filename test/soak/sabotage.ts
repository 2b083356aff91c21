import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Check } from './audit.ts';

/** Faults to put into a copy of the built package, each with the check that has to notice. */
export const SABOTAGES: Record<string, { check: Check; edits: [string, string][] }> = {
  'drop-recovered': {
    check: 'lost',
    edits: [
      [
        'await store.exchange({ done: [], changes,',
        'await store.exchange({ done: changes.map(({ job }) => job), changes: [],',
      ],
    ],
  },
  'extra-try': {
    check: 'tries',
    edits: [
      ['>= tries || thrown', '> tries || thrown'],
      ['if (started >= tries ||', 'if (started > tries ||'],
    ],
  },
  'short-sleep': { check: 'early', edits: [['.until > host.now()) return', '.until < 0) return']] },
  'extra-slot': { check: 'limits', edits: [['max: concurrency.max }', 'max: concurrency.max + 1 }']] },
  'short-window': { check: 'limits', edits: [['per: rateLimit.per', 'per: rateLimit.per / 2']] },
  'no-renewal': { check: 'overlap', edits: [['lease: this.#lease, jobs', 'lease: 1, jobs']] },
  'forget-steps': { check: 'steps', edits: [['if (kept) return kept.value;', '']] },
  'leak-gates': { check: 'leftovers', edits: [['out === 0 ? null :', 'out < 0 ? null :']] },
};

export function sabotage(folder: string, name: string) {
  const files = readdirSync(folder).filter((file) => file.endsWith('.js'));
  for (const [before, after] of SABOTAGES[name].edits) {
    const read = (file: string) => readFileSync(join(folder, file), 'utf8');
    const found = files.filter((file) => read(file).includes(before));
    if (found.length !== 1)
      throw new Error(`${name}: ${found.length} built files have "${before}", not one.`);
    writeFileSync(join(folder, found[0]), read(found[0]).replace(before, after));
  }
}
