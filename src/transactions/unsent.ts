import { parseData } from '../job/data.js';
import type { NewJob } from '../store/jobs.js';
import { brand, DrayqError, messageOf } from '../support/errors.js';

export interface UnsentJob {
  id: string;
  job: string;
  queue: string;
  data: unknown;
}

const MOST_NAMED = 5;

/** Jobs that were to be pushed after a commit were not, or not for certain. The transaction is not undone. */
export class UnsentJobsError extends DrayqError {
  static {
    brand(this, 'UnsentJobsError');
  }

  declare readonly jobs: UnsentJob[];
  /** What the function given to `afterCommit` returned. */
  declare readonly result: unknown;

  constructor(jobs: readonly NewJob[], cause: unknown, result?: unknown) {
    const named = jobs.slice(0, MOST_NAMED).map(({ name, id }) => `${name} ${id}`);
    if (jobs.length > MOST_NAMED) named.push(`${jobs.length - MOST_NAMED} more`);
    super(`Jobs were not pushed after their transaction (${named.join(', ')}). ${messageOf(cause)}`, {
      cause,
    });
    // Not enumerable, so that logging the error does not log the data.
    Object.defineProperties(this, {
      jobs: {
        value: jobs.map(({ id, name, queue, data }) => ({ id, job: name, queue, data: parseData(data) })),
      },
      result: { value: result },
    });
  }
}
