import { StoreQueue } from '../client/queue.js';
import type { Config } from '../config/config.js';
import { selectGroups } from '../config/groups.js';
import { readSettings } from '../config/settings.js';
import { Backend } from '../enqueue/backend.js';
import { JobPusher } from '../enqueue/pusher.js';
import { saveConfigEntry } from '../features/schedule/changes.js';
import { queueNames } from '../features/steering/listing.js';
import { parseData } from '../job/data.js';
import { job as readJob, type Job } from '../job/job.js';
import type { JobFilter, Queue, TransactionPusher } from '../job/queue.js';
import { duration, type Duration } from '../support/duration.js';
import type { Logger } from '../support/logger.js';
import { object, refuse } from '../support/options.js';
import type { Completion } from '../transactions/complete.js';
import { Runtime } from '../worker/runtime/runtime.js';
import { work } from '../worker/work.js';
import { WorkerSet } from '../worker/worker-set.js';
import { checkTransaction } from './any-transaction.js';
import { isAssertionError } from './assertions.js';
import { nextDueAt } from './next-due.js';
import { quietLogger } from './quiet-logger.js';
import { RecordingStore } from './recording-store.js';

export interface TestQueue extends Queue {
  /** The data of each push of this job that stored one, oldest first, whether or not it has run. */
  pushed<Input>(job: Job<Input>): Input[];
  /** Moves the clock. Nothing runs until `drain`. */
  advance<Text extends string = string>(by: Duration<Text>): Promise<void>;
  /**
   * Runs all that is due, and what that makes due, through the real worker. Resolves with how many tries ran.
   * Rejects if an assertion fails in a handler or a listener.
   */
  drain(): Promise<{ ran: number }>;
  /** Lets this much time pass: moves the clock from each due time to the next, and drains at each. */
  runFor<Text extends string = string>(time: Duration<Text>): Promise<{ ran: number }>;
  /** The queue's time. */
  now(): Date;
}

export interface TestQueueOptions {
  /** Where the clock stands at first. Default the present. */
  now?: Date;
}

const readOptions = object({
  now: (value, where) =>
    Number.isFinite(Number(value ?? NaN)) ? Number(value) : refuse(where, value, 'Give a valid Date.'),
});

/** A test whose config lacks a job would otherwise only see that nothing ran. */
const almostQuiet: Logger = {
  ...quietLogger,
  warn(fields: object | string): void {
    const { job, reason } = fields as { job?: string; reason?: string };
    if (reason === 'unknown-job')
      process.emitWarning(`drain() cannot run ${job}. Add it to the jobs of createTestQueue's config.`);
  },
  // A failed job has a reason, and can be looked up. A backoff or a listener that throws leaves no other trace.
  error(fields: object | string, message?: unknown): void {
    const { err, reason } = fields as { err?: { message: string }; reason?: string };
    if (err && !reason) process.emitWarning(`${String(message)} ${err.message}`);
  },
};

/** A queue for tests: the config's jobs and settings on a memory store, with a clock that stands still. */
export function createTestQueue<Text extends string = string>(
  config: Config<Text> = {},
  options: TestQueueOptions = {},
): TestQueue {
  const clock = { time: readOptions(options, 'createTestQueue: options').now ?? Date.now() };
  const settings = {
    logger: almostQuiet,
    ...readSettings(config),
    store: new RecordingStore(() => clock.time),
  };
  delete settings.outbox;
  delete settings.encryption;
  return new StillQueue(new Backend(settings, { elapsed: () => clock.time }), clock);
}

type Listener = (event: { error?: unknown }) => unknown;

class StillQueue extends StoreQueue implements TestQueue {
  readonly #clock: { time: number };
  /** Of the drains that are under way. Each is told of a failed assertion. */
  readonly #drains = new Set<(error: unknown) => void>();
  #runtime: Promise<Runtime> | undefined;

  constructor(backend: Backend, clock: { time: number }) {
    super(backend, work);
    this.#clock = clock;
    const listeners = { retrying() {}, failed() {}, ...backend.settings.events };
    backend.settings.events = Object.fromEntries(
      Object.entries(listeners).map(([name, listener]) => [name, this.#noticing(listener as Listener)]),
    );
  }

  pushed<Input>(job: Job<Input>): Input[] {
    const { name } = readJob(job, 'pushed: the job');
    return this.#store.added
      .filter((push) => push.name === name)
      .map((push) => parseData(push.data) as Input);
  }

  now(): Date {
    return new Date(this.#clock.time);
  }

  async advance(by: Duration): Promise<void> {
    const span = duration(by, 'advance: the time');
    // An entry has to be stored before time passes, for the ticks in that time to count.
    for (const entry of this.backend.settings.schedule) await saveConfigEntry(this.backend, entry);
    await this.#moveClockTo(this.#clock.time + span);
  }

  async drain(): Promise<{ ran: number }> {
    const { settings, store, writes } = this.backend;
    const runtime = await this.#start();
    await writes.flush();
    await runtime.scheduler.catchUp();
    let ran = 0;
    for (
      let served = -1, queues: string[];
      (queues = await queueNames(store)).length > served;
      served = queues.length
    ) {
      const groups = selectGroups(settings, {});
      const others = queues.filter((queue) => !groups.some((group) => group.queues.includes(queue)));
      if (others.length > 0) groups.push(...selectGroups(settings, { queues: others }));
      ran += await this.#untilEnded(new WorkerSet(runtime, groups, { stopWhenEmpty: true }));
    }
    return { ran };
  }

  async runFor(time: Duration): Promise<{ ran: number }> {
    const end = this.#clock.time + duration(time, 'runFor: the time');
    let { ran } = await this.drain();
    while (this.#clock.time < end) {
      await this.#moveClockTo(Math.min(end, await nextDueAt(this.#store, this.#clock.time)));
      ran += (await this.drain()).ran;
    }
    return { ran };
  }

  /** Any transaction will do: a push or a cancel happens at once. */
  override within(transaction: object): TransactionPusher {
    checkTransaction(transaction, 'within');
    const cancel = async (target: string | JobFilter): Promise<void> =>
      void (await this.cancel(target as string));
    return Object.assign(new JobPusher(this.backend, this.backend.writes), { cancel });
  }

  /** With no transaction to follow, the job ends as its handler does. */
  override async completeJob(transaction: object, check: () => Completion): Promise<void> {
    checkTransaction(transaction, 'completeWithin');
    check();
  }

  override async close(): Promise<void> {
    await super.close();
    await (await this.#runtime)?.disposeServices();
    this.#runtime = undefined;
  }

  get #store(): RecordingStore {
    return this.backend.store as RecordingStore;
  }

  async #moveClockTo(time: number): Promise<void> {
    this.#clock.time = time;
    await this.#store.sweep();
  }

  /** Tells the drains of an assertion that has failed in a job's try, or in the listener itself. */
  #noticing(listener: Listener): Listener {
    const notice = (error: unknown): void => {
      if (isAssertionError(error)) for (const fail of this.#drains) fail(error);
    };
    return async (event) => {
      notice(event.error);
      try {
        await listener(event);
      } catch (error) {
        notice(error);
        throw error;
      }
    };
  }

  /** The first failed assertion stops the workers, since its job might be retried without end. */
  async #untilEnded(workers: WorkerSet): Promise<number> {
    const failures: unknown[] = [];
    const fail = (error: unknown): void => {
      failures.push(error);
      workers.retire();
    };
    this.#drains.add(fail);
    const ran = await workers.ended.finally(() => this.#drains.delete(fail));
    if (failures.length > 0) throw failures[0];
    return ran;
  }

  #start(): Promise<Runtime> {
    return (this.#runtime ??= Runtime.load(this).then(async (runtime) => {
      await runtime.connect();
      await runtime.makeServices();
      return runtime;
    }));
  }
}
