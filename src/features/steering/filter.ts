import { isJob } from '../../job/job.js';
import { readMeta } from '../../job/meta-text.js';
import { onFailedName } from '../../job/on-failed.js';
import { JOB_STATES, type JobState } from '../../job/queue.js';
import { tag } from '../../job/tags.js';
import type { JobHeader } from '../../store/jobs.js';
import { DrayqError } from '../../support/errors.js';
import * as read from '../../support/options.js';

/** A filter once checked. It is plain data, so it can be stored. */
export interface Filter {
  tag?: string | undefined;
  job?: string | undefined;
  queue?: string | undefined;
  state?: JobState | undefined;
}

const jobName: read.Reader<string> = (value, where) => {
  if (isJob(value)) return value.name;
  // The job that runs another's onFailed has a name that no definition may have.
  if (typeof value === 'string' && value.endsWith(onFailedName(''))) return value;
  return read.name(value, where);
};

export const FILTER_FIELDS = { tag, job: jobName, queue: read.name, state: read.oneOf(...JOB_STATES) };

export const readFilter: read.Reader<Filter> = read.object(FILTER_FIELDS);

/** For a call that changes jobs, where a variable that is missing must not widen the filter. */
export const readStrictFilter: read.Reader<Filter> = (value, where) => {
  const filter = readFilter(value, where);
  const missing = Object.keys(value as object).find((key) => !(key in filter));
  if (missing) read.refuse(`${where} ${missing}`, undefined, 'Give it a value, or leave the key out.');
  if (Object.keys(filter).length === 0)
    throw new DrayqError(
      `${where} the filter is empty, so it would match every job. Give a tag, job, queue or state.`,
    );
  return filter;
};

export function isInternalQueue(name: string): boolean {
  return name.startsWith('$');
}

/** The job, unless it is one of drayq's own or only awaits its sweep. */
export function visible<Job extends JobHeader>(job: Job | null | undefined, now: number): Job | null {
  const awaitsSweep = (job?.state === 'completed' || job?.state === 'cancelled') && job.at <= now;
  return !job || isInternalQueue(job.queue) || awaitsSweep ? null : job;
}

/** The state that the application sees. */
export function stateOf({ state, at }: Pick<JobHeader, 'state' | 'at'>, now: number): JobState {
  if (state === 'parked') return 'waiting';
  return state === 'limited' || (state === 'delayed' && at <= now) ? 'pending' : state;
}

export function matches({ tag, job: name, queue, state }: Filter, job: JobHeader, now: number): boolean {
  return (
    visible(job, now) !== null &&
    (name === undefined || job.name === name) &&
    (queue === undefined || job.queue === queue) &&
    (state === undefined || stateOf(job, now) === state) &&
    (tag === undefined || (readMeta(job).tags?.includes(tag) ?? false))
  );
}
