import { isObject, refuse, type Reader } from '../support/options.js';
import type { SignalSchemas } from './signals.js';
import type { AnyHandler, JobSpec } from './spec.js';

/** A job that is pushed with `Input` and ends with `Result`. */
export interface Job<Input = never, Result = unknown, Signals extends SignalSchemas = SignalSchemas> {
  readonly name: string;
  /** Drayq's own view of the definition. */
  readonly '~spec': JobSpec;
  readonly '~handle': AnyHandler | undefined;
  /** Never set: it carries the types. */
  readonly '~types'?: (input: Input) => Result;
  readonly '~signals'?: Signals;
}

export function isJob(value: unknown): value is Job {
  return isObject(value) && '~spec' in value;
}

export const job: Reader<Job> = (value, where) =>
  isJob(value) ? value : refuse(where, value, 'Give a job that defineJob made.');
