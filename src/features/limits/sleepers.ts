/** Between the first and the last, some may wake at any time. */
const LOOK_EVERY = 50;

/**
 * When the jobs wake that a worker's rounds have put to sleep. A plain take would only stop at one, and would
 * not even come to a fair turn that stands behind a backlog. Times are the store's.
 */
export class Sleepers {
  #first = Infinity;
  #last = -Infinity;
  /** The store's time, less this process's. */
  #offset = 0;

  get haveWoken(): boolean {
    return this.#first < Infinity && this.#first <= performance.now() + this.#offset;
  }

  /** After a round. `lookedAt` is when it read the queues, if it did. */
  note(wakeTimes: readonly number[], now: number, lookedAt = -Infinity): void {
    this.#offset = now + 1 - performance.now();
    if (this.#first <= lookedAt)
      this.#first = this.#last > lookedAt ? Math.min(this.#last, lookedAt + LOOK_EVERY) : Infinity;
    for (const time of wakeTimes) {
      this.#first = Math.min(this.#first, time);
      this.#last = Math.max(this.#last, time);
    }
  }
}
