import { isJob, type Job } from '../job/job.js';
import { DrayqError } from '../support/errors.js';
import { isObject } from '../support/options.js';
import { loadError } from './load-error.js';
import { byName } from './registry.js';
import type { Settings } from './settings.js';

/** The config's jobs by name, with those that only its schedule names. */
export async function loadJobs({ jobs, schedule }: Settings): Promise<Map<string, Job>> {
  const listed = typeof jobs === 'function' ? jobsIn(await importJobs(jobs), 3) : jobs;
  if (typeof jobs === 'function' && listed.length === 0) {
    throw new DrayqError(
      'config: jobs() gave no jobs. Return a list of jobs, or import a module that exports them.',
    );
  }
  const names = new Set(listed.map((job) => job.name));
  const scheduled = schedule
    .map((entry) => entry.job)
    .filter((job) => job['~handle'] && !names.has(job.name));
  return byName([...listed, ...scheduled]);
}

async function importJobs(load: () => unknown): Promise<unknown> {
  try {
    return await load();
  } catch (error) {
    throw loadError('The jobs', error);
  }
}

/** A module may export jobs one by one, in lists, or under its default. */
function jobsIn(value: unknown, depth: number): Job[] {
  if (isJob(value)) return [value];
  if (depth === 0 || !(Array.isArray(value) || isObject(value))) return [];
  return Object.values(value).flatMap((member) => jobsIn(member, depth - 1));
}
