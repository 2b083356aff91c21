import { DrayqError, messageOf } from '../support/errors.js';

/** An error in the application's own code, as one message with the place where it arose. */
export function loadError(what: string, error: unknown): DrayqError {
  if (error instanceof DrayqError) return error;
  const frames = error instanceof Error ? (error.stack?.match(/^\s+at .*/gm) ?? []) : [];
  const place = frames.find((frame) => !/node_modules|node:|<anonymous>/.test(frame));
  const where = place ? ` (${/([^\s(]+:\d+):\d+\)?$/.exec(place)?.[1] ?? place.trim()})` : '';
  return new DrayqError(`${what} did not load: ${messageOf(error).trim()}${where}`, { cause: error });
}
