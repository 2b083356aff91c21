import { NEVER } from '../../store/jobs.js';

/**
 * The store's time, as its answers reveal it. An answer's time lies somewhere between the request and
 * the reply, so both bounds are kept, and the worker's own wall clock is never used.
 */
export class StoreClock {
  readonly elapsed: () => number;
  #leastOffset = -Infinity;
  #mostOffset = Infinity;
  #latest = -Infinity;

  constructor(elapsed: () => number) {
    this.elapsed = elapsed;
  }

  /** `sentAt` is `elapsed()` from just before the request. */
  sync(storeTime: number, sentAt: number): void {
    const least = storeTime - this.elapsed();
    const most = storeTime - sentAt;
    // The store's clock may have been set back.
    this.#latest = Math.min(this.#latest, Math.ceil(storeTime + most - least));
    // A slow answer says little, so it only replaces bounds that it contradicts.
    const agrees = least <= this.#mostOffset && most + 1 >= this.#leastOffset && this.#mostOffset < most - 50;
    if (agrees) return;
    this.#leastOffset = least;
    this.#mostOffset = most;
  }

  /** Never ahead of the store. A slower answer does not set it back, since jobs are listed by these times. */
  now(): number {
    return (this.#latest = Math.max(this.#latest, Math.floor(this.elapsed() + this.#leastOffset)));
  }

  /** Never sooner than `delay` from now. */
  after(delay: number): number {
    return Math.min(Math.ceil(this.elapsed() + this.#mostOffset + delay), NEVER - 1);
  }
}
