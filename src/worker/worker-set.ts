import type { Group } from '../config/groups.js';
import { deferred, settlesWithin } from '../support/async.js';
import { Maintenance } from './background/maintenance.js';
import { Worker, type WorkerOptions } from './loop/worker.js';
import type { Runtime } from './runtime/runtime.js';

/** How long each step of a shutdown may take, such as handlers answering their signal, or the last writes. */
export const SHUTDOWN_STEP_TIME = 1000;

export interface WorkerSetOptions extends Pick<WorkerOptions, 'id' | 'watcher' | 'shouldRetire'> {
  stopWhenEmpty?: boolean | undefined;
  /** The process ends with the workers, and so do handlers that ignore their signal. */
  endsProcess?: boolean;
}

/** The workers of one process and their maintenance, from their start to their stop. */
export class WorkerSet {
  workers: Worker[] = [];
  /** Resolves with the number of tries, once it has stopped for whatever reason. */
  readonly ended: Promise<number>;
  readonly #runtime: Runtime;
  readonly #options: WorkerSetOptions;
  readonly #maintenance: Maintenance;
  readonly #stopAsked = deferred();
  readonly #hurried = deferred();
  #isStopping = false;

  constructor(runtime: Runtime, groups: readonly Group[], options: WorkerSetOptions = {}) {
    this.#runtime = runtime;
    this.#options = options;
    this.#maintenance = new Maintenance(runtime, () => this.workers);
    this.ended = this.#work(groups);
  }

  /** Takes nothing new, and ends when the running jobs have, however long they take. */
  retire(): void {
    this.#isStopping = true;
    for (const worker of this.workers) worker.retire();
  }

  /** Takes nothing new, and aborts what still runs after the grace. */
  stop(): void {
    this.retire();
    this.#stopAsked.resolve();
  }

  /** Stops without the grace. */
  hurry(): void {
    this.stop();
    this.#hurried.resolve();
  }

  async #work(groups: readonly Group[]): Promise<number> {
    const { stopWhenEmpty } = this.#options;
    if (stopWhenEmpty)
      await Promise.all([this.#runtime.scheduler.catchUp(), this.#maintenance.emptyOutbox()]);
    let ran = 0;
    for (let isFirst = true; !this.#isStopping; isFirst = false) {
      this.workers = groups.map(
        (group) =>
          new Worker(this.#runtime, group, {
            ...this.#options,
            catchUp: stopWhenEmpty ? this.#maintenance.catchUp : undefined,
          }),
      );
      if (isFirst) this.#maintenance.start({ stopsWhenEmpty: stopWhenEmpty ?? false });
      await Promise.all(this.workers.map((worker) => this.#untilStopped(worker)));
      for (const { slots } of this.workers) ran += slots.ran;
      // One worker's job may have pushed to the queue of another that had already stopped.
      if (!stopWhenEmpty || groups.length === 1 || this.workers.every(({ taken }) => taken === 0)) break;
    }
    await settlesWithin(SHUTDOWN_STEP_TIME, this.#maintenance.stop());
    return ran;
  }

  async #untilStopped(worker: Worker): Promise<void> {
    const { stopped, slots, group } = worker;
    await Promise.race([stopped, this.#stopAsked.promise]);
    slots.isolation.giveBackWaiting();
    await settlesWithin(group.grace, Promise.race([stopped, this.#hurried.promise]));
    slots.interrupt();
    if (await settlesWithin(SHUTDOWN_STEP_TIME, stopped)) return;
    if (this.#options.endsProcess) {
      slots.failLastTries();
      await settlesWithin(SHUTDOWN_STEP_TIME / 4, stopped);
    }
    worker.detach();
    if (!this.#options.endsProcess) this.#maintenance.keepPresent(worker);
  }
}
