import { cut, show } from '../support/text.js';
import type { Failure, FailureReason, JobError } from './errors.js';

const LONGEST_MESSAGE = 1000;
const LONGEST_STACK = 3000;
const CAUSES_KEPT = 2;

/** Whatever was thrown, as a small plain record. Its other properties, which may hold job data, are dropped. */
export function toJobError(thrown: unknown, causes = CAUSES_KEPT): JobError {
  try {
    const { name = 'Error', message, stack, cause } = Object(thrown) as Partial<Error>;
    if (typeof message !== 'string') {
      return {
        name: 'Error',
        message: cut(typeof thrown === 'string' ? thrown : show(thrown), LONGEST_MESSAGE),
      };
    }
    const error = { name: cut(String(name), 100), message: cut(message, LONGEST_MESSAGE) };
    if (typeof stack !== 'string') return error;
    // A huge message would otherwise push the frames out.
    const trace = cut(
      stack.replace(message, () => error.message),
      LONGEST_STACK,
    );
    const origin = cause !== undefined && causes > 0 ? toJobError(cause, causes - 1) : undefined;
    const tail = origin ? `\nCaused by: ${cut(origin.stack ?? origin.message, LONGEST_MESSAGE)}` : '';
    return { ...error, stack: trace + tail };
  } catch {
    return { name: 'Error', message: 'The job threw a value that cannot be read.' };
  }
}

/** A failure that drayq itself finds, with no thrown error behind it. */
export function failure(reason: FailureReason, message: string): Failure {
  return { reason, error: { name: 'Error', message: cut(message, LONGEST_MESSAGE) } };
}
