import { readMeta } from '../job/meta-text.js';
import { onFailedName } from '../job/on-failed.js';
import { redactData } from '../job/redact.js';
import { jobsAtHand } from './jobs-at-hand.js';
import type { Settings } from './settings.js';

/** Gives a stored job as an operator may see it. */
export type Redactor = <Stored extends { name: string; meta: string | null; data: string | null }>(
  job: Stored,
) => Stored;

export const UNREDACTED: Redactor = (job) => job;

/** It hides the paths that a job was pushed with, which needs no code of the job's, and those that it has today. */
export function redactorFor(settings: Settings): Redactor {
  const today = new Map(
    [...jobsAtHand(settings).values()].flatMap(({ name, '~spec': { redact } }) =>
      redact ? [name, onFailedName(name)].map((each) => [each, redact] as const) : [],
    ),
  );
  return (job) => {
    const paths = new Set([...(readMeta(job).redact ?? []), ...(today.get(job.name) ?? [])]);
    return job.data && paths.size > 0 ? { ...job, data: redactData(job.data, [...paths]) } : job;
  };
}
