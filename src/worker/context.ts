import type { JobContext, RunningJob, Services, Step } from '../job/context.js';
import { snooze } from '../job/snooze.js';
import type { Queue } from '../queue/queue.js';
import type { Logger } from '../support/logger.js';
import { progressOf, stepsOf } from './handler-writes.js';
import type { Run } from './run.js';
import type { Runtime } from './runtime.js';

/** What a handler is given. Each part is made when it is first asked for, and most never are. */
export class Context implements JobContext {
  readonly services: Services;
  readonly #run: Run;
  readonly #runtime: Runtime;
  #made: Made | undefined;

  constructor(run: Run, runtime: Runtime, services: Services) {
    this.services = services;
    this.#run = run;
    this.#runtime = runtime;
  }

  /** The same try, with other services. */
  static scoped(context: Context, services: Services): Context {
    const scoped = new Context(context.#run, context.#runtime, services);
    scoped.#made = context.#parts;
    return scoped;
  }

  get #parts(): Made {
    return (this.#made ??= {});
  }

  get job(): RunningJob {
    return (this.#parts.job ??= this.#run.info);
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }

  get log(): Logger {
    return (this.#parts.log ??= this.#runtime.log.child(this.#run.logFields));
  }

  get queue(): Queue {
    return this.#runtime.queue;
  }

  get step(): Step {
    return (this.#parts.step ??= stepsOf(this.#run, this.#runtime));
  }

  get progress(): JobContext['progress'] {
    return (this.#parts.progress ??= progressOf(this.#run, this.#runtime));
  }

  get snooze(): JobContext['snooze'] {
    return snooze;
  }
}

type Made = { -readonly [Part in 'job' | 'log' | 'step' | 'progress']?: JobContext[Part] };
