import type { Exchanged, Take } from './contract.js';

/** Between them, the workers that were not woken look about this often. */
export const BACKUP_PACE = 50;
export const LONGEST_BACKUP_WAIT = 1000;

/**
 * One caller of `watch`, in a store that wakes only as many workers as it needs. A worker that was woken may
 * be frozen or gone, so the others look too, but later and for much news at once.
 */
export class Watcher {
  readonly queues: readonly string[];
  /** Without one, it is woken by all news. */
  readonly worker: string | undefined;
  /** Its last take has left it with free slots and nothing to take. */
  isIdle = false;
  #wake: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #lookUntil = 0;

  constructor(queues: readonly string[], wake: () => void, worker: string | undefined) {
    this.queues = queues;
    this.worker = worker;
    this.#wake = wake;
  }

  readonly wake = (): void => this.#wake?.();

  /** `wasIdle` is from when the take was sent, since takes may overlap. */
  noteTake(wasIdle: boolean, { stoppedBy }: Exchanged): void {
    if (stoppedBy === 'empty') this.isIdle = true;
    else if (stoppedBy === 'limit' && wasIdle) this.isIdle = false;
  }

  /** Looks once in each `period`, at a moment of its own, until it has looked after the next `span`. */
  backUp(period: number, span = 0): void {
    this.#lookUntil = Math.max(this.#lookUntil, performance.now() + span);
    this.#timer ??= setTimeout(this.#look, (0.1 + 0.9 * Math.random()) * period, period).unref();
  }

  stop(): void {
    this.#wake = undefined;
    clearTimeout(this.#timer);
  }

  readonly #look = (period: number): void => {
    const goesOn = performance.now() < this.#lookUntil;
    this.#timer = goesOn ? setTimeout(this.#look, period, period).unref() : undefined;
    this.wake();
  };
}

/** The watchers of one store. */
export class Watchers {
  /** Each with what stops it. */
  readonly #stops = new Map<Watcher, () => void>();

  /** Gives a function that stops the watcher, and calls `onStop` once. */
  add(watcher: Watcher, onStop: () => void): () => void {
    const stop = (): void => {
      watcher.stop();
      if (this.#stops.delete(watcher)) onStop();
    };
    this.#stops.set(watcher, stop);
    return stop;
  }

  of(take: Take | undefined): Watcher | undefined {
    if (take) for (const watcher of this.#stops.keys()) if (watcher.worker === take.worker) return watcher;
    return undefined;
  }

  wake(queues: ReadonlySet<string>): void {
    for (const watcher of this.#stops.keys())
      if (watcher.queues.some((queue) => queues.has(queue))) watcher.wake();
  }

  stop(): void {
    for (const stop of this.#stops.values()) stop();
  }
}
