import { cut, show } from '../support/text.js';
import type { Failure, FailureReason, JobError } from './errors.js';

const LONGEST_MESSAGE = 1000;
const LONGEST_STACK = 3000;
const CAUSES_KEPT = 2;
const PARTS_KEPT = 3;
const HARMLESS_KEYS = ['code', 'status', 'statusCode'];

/** Whatever was thrown, as a small plain record. Its other properties, which may hold job data, are dropped. */
export function toJobError(thrown: unknown, causes = CAUSES_KEPT): JobError {
  try {
    const { name = 'Error', message, stack, cause, errors } = Object(thrown) as Partial<AggregateError>;
    if (typeof message !== 'string')
      return { name: 'Error', message: cut(describeValue(thrown), LONGEST_MESSAGE) };
    const isGroup = name === 'AggregateError' && Array.isArray(errors);
    const behind: unknown[] = isGroup ? errors.slice(0, PARTS_KEPT) : cause === undefined ? [] : [cause];
    const origins = causes > 0 ? behind.map((origin) => toJobError(origin, causes - 1)) : [];
    // A connection that is refused at each of a host's addresses has no message of its own.
    const text = message || origins.map((origin) => origin.message).join('; ');
    const error = { name: cut(String(name), 100), message: cut(text, LONGEST_MESSAGE) };
    if (typeof stack !== 'string') return error;
    // A huge message would otherwise push the frames out.
    const trace = stack.replace(message, () => cut(message, LONGEST_MESSAGE));
    const tails = origins.map(
      (origin) => `\nCaused by: ${cut(origin.stack ?? origin.message, LONGEST_MESSAGE)}`,
    );
    return { ...error, stack: cut(trace, LONGEST_STACK) + tails.join('') };
  } catch {
    return { name: 'Error', message: 'The job threw a value that cannot be read.' };
  }
}

/** An object's values may be job data, so it is described by its keys. */
function describeValue(value: unknown): string {
  if (typeof value !== 'object' || value === null) return typeof value === 'string' ? value : show(value);
  const fields = Object.entries(value)
    .slice(0, 20)
    .map(([key, field]) =>
      HARMLESS_KEYS.includes(key) && typeof field !== 'object' ? `${key}: ${show(field)}` : key,
    );
  return `An object that is not an Error was thrown: { ${fields.join(', ')} }`;
}

/** A failure that drayq itself finds, with no thrown error behind it. */
export function failure(reason: FailureReason, message: string): Failure {
  return { reason, error: { name: 'Error', message: cut(message, LONGEST_MESSAGE) } };
}
