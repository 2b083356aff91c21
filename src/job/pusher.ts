import type { Duration } from '../support/duration.js';
import type { Job } from './job.js';

export interface PushOptions {
  /** A whole number; higher starts first. */
  priority?: number;
  /** Added to the job's own. */
  tags?: readonly string[];
}

/** Data may be left out where the job needs none. */
export type PushArguments<Input, Options = PushOptions> = undefined extends Input
  ? [data?: Input, options?: Options]
  : Record<string, never> extends Input
    ? [data?: Input, options?: Options]
    : [data: Input, options?: Options];

export interface PushOutcome {
  /** For a duplicate, the id of the job that holds the key. */
  id: string;
  isDuplicate: boolean;
}

export interface Pusher {
  /** Resolves with the job's id once the store has it. */
  push<Input>(job: Job<Input>, ...rest: PushArguments<NoInfer<Input>>): Promise<string>;
  /** Like `push`, and also tells whether another job held its `unique` or `debounce` key. */
  tryPush<Input>(job: Job<Input>, ...rest: PushArguments<NoInfer<Input>>): Promise<PushOutcome>;
  /** Pushes a job that falls due after a wait, or at a date. */
  later<Input, Text extends string = string>(
    wait: Duration<Text> | Date,
    job: Job<Input>,
    ...rest: PushArguments<NoInfer<Input>>
  ): Promise<string>;
  /** Pushes one job for each item, all or none. Resolves with their ids, in order. */
  pushMany<Input>(job: Job<Input>, items: Iterable<NoInfer<Input>>, options?: PushOptions): Promise<string[]>;
  /** Pushes to this queue, whichever the job names. */
  on(queue: string): Pusher;
}
