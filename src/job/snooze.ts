import { when, type Duration, type When } from '../support/duration.js';
import { boolean, object } from '../support/options.js';
import { PermanentError } from './errors.js';

const SNOOZE: unique symbol = Symbol.for('drayq.snooze');

/** What a handler returns to be put back. */
export interface Snooze {
  readonly [SNOOZE]: true;
  readonly until: When;
  readonly rateLimit: boolean;
}

const readOptions = object({ rateLimit: boolean });

export function snooze(wait: Duration | Date, options: { rateLimit?: boolean } = {}): Snooze {
  const { rateLimit = false } = readOptions(options, 'snooze:');
  return { [SNOOZE]: true, until: when(wait, 'snooze: the wait'), rateLimit };
}

export function isSnooze(value: unknown): value is Snooze {
  return typeof value === 'object' && value !== null && SNOOZE in value;
}

/** Completing such a job would drop the work that it meant to put off. */
export function unreturnedSnooze(job: string): PermanentError {
  return new PermanentError(
    `${job}: snooze was called, but the handler did not return its result. Write "return snooze(…)", outside any step.`,
  );
}
