import { DrayqError } from '../support/errors.js';

/** A prefix becomes part of the names of tables and keys as it is. */
export function checkPrefix(prefix: unknown): void {
  if (typeof prefix !== 'string' || !/^[a-z][a-z0-9_]{0,29}$/.test(prefix)) {
    throw new DrayqError(
      `prefix is ${JSON.stringify(prefix)}. Use up to 30 lower-case letters, digits and underscores, starting with a letter.`,
    );
  }
}
