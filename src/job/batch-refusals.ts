import { DrayqError } from '../support/errors.js';

const WHY = {
  step: 'a batch has no steps. Push another job for them.',
  progress: 'a batch is many jobs, so it has no progress. Use log.',
  completeWithin: 'a batch is many jobs, so it has no completeWithin. Make the handler safe to repeat.',
};

/** For a batch's handler that uses a member of the context which only a single job has. */
export function notInBatch(jobName: string, member: keyof typeof WHY): Error {
  return new DrayqError(`${jobName}: ${WHY[member]}`);
}
