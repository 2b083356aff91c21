import { isJob, type Job } from '../job/job.js';
import type { Pusher, PushOptions, PushOutcome } from '../job/pusher.js';
import { isTracing, tracePush, type TracePush } from '../job/tracing.js';
import type { NewJob } from '../store/jobs.js';
import { andThen, isPromise, type MaybePromise } from '../support/async.js';
import { when, type Duration } from '../support/duration.js';
import { DrayqError } from '../support/errors.js';
import { name } from '../support/options.js';
import { itemsOf, prepare, prepareMany, type PushSettings } from './prepare.js';

/** Where checked jobs go. */
export interface Destination {
  /** The write happens before the push returns, and a refusal is thrown rather than a rejection. */
  readonly synchronous?: boolean;
  /** Stores all or none, and answers with each job's id, or with the id of the job that it duplicates. */
  write(jobs: readonly NewJob[]): MaybePromise<string[]>;
  /** The same for one job, where that can be done with less. */
  writeOne?(job: NewJob): Promise<string>;
  /** For `tryPush`, in a destination that has to refuse where it could not tell a duplicate. */
  tryWrite?: (job: NewJob) => MaybePromise<string>;
}

export class JobPusher implements Pusher {
  readonly #settings: PushSettings;
  readonly #destination: Destination;
  readonly #queue: string | undefined;

  constructor(settings: PushSettings, destination: Destination, queue?: string) {
    this.#settings = settings;
    this.#destination = destination;
    this.#queue = queue;
  }

  push(job: Job, ...[data, options]: [unknown?, PushOptions?]): Promise<string> {
    return this.#send(
      (trace) => prepare(this.#settings, job, data, { queue: this.#queue, options, trace }),
      this.#writeOne,
    );
  }

  tryPush(job: Job, ...[data, options]: [unknown?, PushOptions?]): Promise<PushOutcome> {
    return this.#send(
      (trace) => prepare(this.#settings, job, data, { queue: this.#queue, options, trace }),
      (prepared) =>
        andThen((this.#destination.tryWrite ?? this.#writeOne)(prepared), (id) => ({
          id,
          isDuplicate: id !== prepared.id,
        })),
    );
  }

  later(wait: Duration | Date, job: Job, ...[data, options]: [unknown?, PushOptions?]): Promise<string> {
    return this.#send((trace) => {
      if (isJob(wait))
        throw new DrayqError("later: the delay comes before the job, as in later('5m', job, data).");
      const push = { queue: this.#queue, options, trace, when: when(wait, `${job?.name}: the delay`) };
      return prepare(this.#settings, job, data, push);
    }, this.#writeOne);
  }

  pushMany(job: Job, items: Iterable<unknown>, options?: PushOptions): Promise<string[]> {
    return this.#send(
      (trace) =>
        prepareMany(this.#settings, job, itemsOf(items, 'pushMany'), { queue: this.#queue, options, trace }),
      (jobs) => (jobs.length > 0 ? this.#destination.write(jobs) : []),
    );
  }

  on(queue: string): Pusher {
    return new JobPusher(this.#settings, this.#destination, name(queue, 'on: the queue'));
  }

  readonly #writeOne = (job: NewJob): MaybePromise<string> =>
    this.#destination.writeOne?.(job) ?? andThen(this.#destination.write([job]), (ids) => ids[0]!);

  #send<Prepared, Ids>(
    check: (trace?: TracePush) => MaybePromise<Prepared>,
    write: (prepared: Prepared) => MaybePromise<Ids>,
    trace?: TracePush,
  ): Promise<Ids> {
    if (!trace && isTracing()) return tracePush((given) => this.#send(check, write, given));
    try {
      const prepared = check(trace);
      if (this.#destination.synchronous && isPromise(prepared)) {
        prepared.catch(() => {});
        throw new DrayqError(
          "The job's schema is asynchronous, and this transaction cannot wait for it. Use a synchronous schema.",
        );
      }
      return Promise.resolve(andThen(prepared, write));
    } catch (error) {
      if (this.#destination.synchronous) throw error;
      return Promise.reject(error as Error);
    }
  }
}
