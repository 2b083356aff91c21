import { DrayqError } from '../../support/errors.js';
import { listOf, oneOf } from '../../support/options.js';
import { ALL_CAPABILITIES, type Capability, type Store } from '../contract.js';
import { copyCases } from './copy.js';
import { coreCases } from './core.js';
import { expiryCases } from './expiry.js';
import { failedCases } from './failed.js';
import { inspectCases } from './inspect.js';
import { laneCases } from './lanes.js';
import { leaseCases } from './leases.js';
import { limitedCases } from './limited.js';
import { lineCases } from './lines.js';
import { lockCases } from './locks.js';
import { orderCases } from './order.js';
import { planCases } from './plans.js';
import { raceCases } from './races.js';
import { recordCases } from './records.js';
import { replacementCases } from './replacement.js';
import { searchCases } from './search.js';
import { Trial, type Cases } from './trial.js';
import { uniqueCases } from './unique.js';
import { writeCases } from './writes.js';

export interface ConformanceOptions {
  /**
   * Called once for each case. Prepares an empty store, and returns a function that connects to it.
   * A case may connect several times, as several processes would; it closes what it has opened.
   */
  setUp(): (() => Store) | Promise<() => Store>;
  /** What the store claims. Cases that need more are left out. */
  capabilities: readonly Capability[];
  /** The shortest delay or lease that the store can keep, in milliseconds. 100 by default. */
  tick?: number;
}

export interface ConformanceCase {
  name: string;
  /** Rejects if the store breaks the contract. */
  run(): Promise<void>;
}

const FOR_LIMITS = ALL_CAPABILITIES.filter((capability) => capability !== 'copy');

const GROUPS: [title: string, needs: readonly Capability[], cases: Cases][] = [
  ['core', [], { ...coreCases, ...leaseCases, ...failedCases }],
  ['inspect', ['inspect'], { ...inspectCases, ...expiryCases }],
  ['search', ['inspect', 'order'], searchCases],
  ['order', ['inspect', 'order'], orderCases],
  ['unique', ['inspect', 'unique'], { ...uniqueCases, ...replacementCases }],
  ['records', ['inspect', 'records'], { ...recordCases, ...writeCases }],
  ['locks', ['inspect', 'records'], lockCases],
  ['lanes', ['inspect', 'order', 'lanes'], { ...limitedCases, ...laneCases, ...lineCases }],
  ['limits', FOR_LIMITS, planCases],
  ['races', FOR_LIMITS, raceCases],
  ['copy', ALL_CAPABILITIES, copyCases],
];

/**
 * The store contract as test cases, for any test runner.
 *
 * @example
 * for (const { name, run } of conformanceCases({ setUp, capabilities: [] })) test(name, run);
 */
export function conformanceCases({ setUp, capabilities, tick = 100 }: ConformanceOptions): ConformanceCase[] {
  checkCapabilities(capabilities);
  return GROUPS.filter(([, needs]) => needs.every((need) => capabilities.includes(need))).flatMap(
    ([title, , cases]) =>
      Object.entries(cases).map(([name, check]) => ({
        name: `${title}: ${name}`,
        async run() {
          const trial = new Trial(await setUp(), tick);
          try {
            await check(trial);
          } finally {
            await trial.close();
          }
        },
      })),
  );
}

/** A store must not pass because the cases of a capability that it claims were left out. */
function checkCapabilities(given: unknown): void {
  const where = 'conformanceCases: capabilities';
  const claimed = listOf(oneOf(...ALL_CAPABILITIES))(given, where);
  for (const capability of claimed) {
    const [, needs] = GROUPS.find(([, needs]) => needs.includes(capability))!;
    const missing = needs.filter((need) => !claimed.includes(need)).join(', ');
    if (missing)
      throw new DrayqError(`${where} has ${capability}, which also needs ${missing}. Add that first.`);
  }
}
