import type { Group } from '../config/groups.js';
import { startTimer } from '../support/async.js';
import { messageOf } from '../support/errors.js';
import { neverThrowing, type Logger } from '../support/logger.js';
import type { WorkerProcess } from './worker-process.js';

/** A worker that has lived this long, or has completed a job, was not part of a crash loop. */
const SETTLED_AFTER = 10_000;
const FREE_DEATHS = 3;
const LONGEST_PAUSE = 30_000;

/** Starting a process is dear, so each worker is replaced for bad health at most this often. */
const REPLACE_EVERY = 5000;
/** Nor while this many for each worker are still finishing long jobs. */
const MOST_RETIRING = 3;

/** Keeps one group at its number of workers, on one version of the code. */
export class Pool {
  readonly group: Group;
  #wanted: number;
  readonly #spawn: () => WorkerProcess;
  readonly #log: Logger;
  readonly #members = new Set<WorkerProcess>();
  /** Unhealthy workers, which take jobs until their successors do. */
  readonly #outgoing = new Set<WorkerProcess>();
  /** Workers that were too many or have been replaced, and still finish their jobs. */
  readonly #retiring = new Set<WorkerProcess>();
  #earlyDeaths = 0;
  #nextReplacementAt = 0;
  #cancelRefill: (() => void) | undefined;

  /** `loaded` are ready to be told what to work on. */
  constructor(group: Group, loaded: readonly WorkerProcess[], spawn: () => WorkerProcess, log: Logger) {
    this.group = group;
    this.#wanted = loaded.length;
    this.#spawn = spawn;
    this.#log = neverThrowing(log.child({ supervisor: group.name }));
    for (const worker of loaded) this.#adopt(worker);
  }

  get size(): number {
    return this.#wanted;
  }

  /** The most that it may have now. */
  get room(): number {
    return Math.max(this.#wanted, this.group.workers.max - this.#retiring.size);
  }

  get ids(): string[] {
    return [...this.#members].map(({ id }) => id);
  }

  /** Those that are too many finish their jobs first. The least busy go. */
  resize(wanted: number, busy: ReadonlyMap<string, number> = new Map()): void {
    if (wanted < this.#wanted) for (const worker of this.#outgoing) this.#retire(worker);
    this.#wanted = wanted;
    this.#cancelRefill?.();
    this.#cancelRefill = undefined;
    const busiestFirst = [...this.#members].sort((a, b) => (busy.get(b.id) ?? 0) - (busy.get(a.id) ?? 0));
    for (const worker of busiestFirst.slice(wanted)) this.#retire(worker);
    while (this.#members.size < wanted) this.#adopt(this.#spawn());
  }

  #retire(worker: WorkerProcess): void {
    this.#members.delete(worker);
    this.#outgoing.delete(worker);
    this.#retiring.add(worker);
    worker.retire();
  }

  #replace(worker: WorkerProcess, why: string): void {
    if (!this.#members.delete(worker)) return;
    this.#log.info({ worker: worker.pid }, `A worker is replaced because ${why}.`);
    this.resize(this.#wanted);
  }

  #replaceWhenDue(worker: WorkerProcess, why: string): void {
    if (!this.#members.has(worker)) return;
    const now = performance.now();
    const isCrowded = this.#retiring.size >= MOST_RETIRING * this.#wanted;
    const wait = isCrowded ? REPLACE_EVERY : this.#nextReplacementAt - now;
    if (wait > 0) return void startTimer(wait, () => this.#replaceWhenDue(worker, why), false);
    this.#nextReplacementAt = now + REPLACE_EVERY / this.#wanted;
    this.#outgoing.add(worker);
    this.#replace(worker, why);
  }

  #adopt(worker: WorkerProcess): void {
    const bornAt = performance.now();
    this.#members.add(worker);
    worker.loaded.then(
      () => {
        if (!this.#members.has(worker)) return;
        worker.work(this.group);
        const [predecessor] = this.#outgoing;
        if (predecessor) this.#retire(predecessor);
      },
      (error: unknown) =>
        this.#members.has(worker) && this.#log.error(`A new worker could not start. ${messageOf(error)}`),
    );
    void worker.retiring.then((why) => this.#replace(worker, why));
    void worker.unhealthy.then((why) => this.#replaceWhenDue(worker, why));
    void worker.exited.then((how) => {
      this.#outgoing.delete(worker);
      this.#retiring.delete(worker);
      if (!this.#members.delete(worker)) return;
      const isSettled = worker.hasCompletedJob || performance.now() - bornAt >= SETTLED_AFTER;
      this.#earlyDeaths = isSettled ? 0 : this.#earlyDeaths + 1;
      // Even the first waits a moment: on Ctrl+C a worker can end before the parent has heard.
      const pause = Math.min(
        50 * 2 ** Math.max(0, this.#earlyDeaths / this.#wanted - FREE_DEATHS),
        LONGEST_PAUSE,
      );
      this.#cancelRefill ??= startTimer(pause, () => {
        if (worker.group) this.#log.warn({ worker: worker.pid }, `A worker ended ${how}, and is replaced.`);
        this.resize(this.#wanted);
      });
    });
  }
}
