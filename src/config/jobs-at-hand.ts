import type { Job } from '../job/job.js';
import type { Settings } from './settings.js';

/** The jobs that a process has without importing any. */
export function jobsAtHand({ jobs, schedule }: Settings): Map<string, Job> {
  const listed = [...schedule.map(({ job }) => job), ...(typeof jobs === 'function' ? [] : jobs)];
  return new Map(listed.map((job) => [job.name, job]));
}
