import type { Job } from '../job/job.js';
import type { Limit } from '../job/limit-options.js';
import type { JobSpec } from '../job/spec.js';
import { DrayqError } from '../support/errors.js';

/** A declaration and its implementation are one job, and the implementation stands for both. */
export function byName(jobs: readonly Job[]): Map<string, Job> {
  const registry = new Map<string, Job>();
  for (const job of jobs) {
    const other = registry.get(job.name) ?? job;
    const handlersDiffer = other['~handle'] && job['~handle'] && other['~handle'] !== job['~handle'];
    if (other['~spec'] !== job['~spec'] || handlersDiffer) {
      throw new DrayqError(`config: two different jobs are named ${job.name}. Rename one of them.`);
    }
    registry.set(job.name, job['~handle'] ? job : other);
  }
  const specs = [...registry.values()].map((job) => job['~spec']);
  checkShared(specs, 'rateLimit', 'per', ({ per }) => per);
  // What functions give cannot be compared.
  checkShared(
    specs,
    'concurrency',
    'max and ordered',
    ({ max, ordered }) => `${typeof max === 'number' && max} ${!ordered}`,
  );
  return registry;
}

function checkShared(
  specs: readonly JobSpec[],
  option: 'rateLimit' | 'concurrency',
  keys: string,
  termsOf: (limit: Limit) => unknown,
): void {
  const first = new Map<string, { job: string; terms: unknown }>();
  for (const spec of specs) {
    for (const limit of spec[option] ?? []) {
      if (limit.name === undefined) continue;
      const other = first.get(limit.name) ?? { job: spec.name, terms: termsOf(limit) };
      if (other.terms !== termsOf(limit))
        throw new DrayqError(
          `config: ${other.job} and ${spec.name} share the ${option} ${limit.name}. Give them the same ${keys}.`,
        );
      first.set(limit.name, other);
    }
  }
}
