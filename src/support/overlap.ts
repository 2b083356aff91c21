const MOST_IN_FLIGHT = 4;
/** A store that answers sooner than this is better served by one call at a time, with more in each. */
const SLOW = 2;

/** Says when a call may be sent while others are under way. Times are those of `performance.now()`. */
export class Overlap {
  inFlight = 0;
  #sentAt = 0;
  #wasSlow = false;

  /** In how many milliseconds. Infinity where a call has to end first. One that `mayFollowAtOnce` never waits to gather more. */
  allowedIn(now: number, mayFollowAtOnce: boolean | undefined): number {
    if (this.inFlight >= MOST_IN_FLIGHT) return Infinity;
    return this.inFlight === 0 || mayFollowAtOnce || this.#wasSlow ? 0 : this.#sentAt + SLOW - now;
  }

  begin(now: number): void {
    this.inFlight++;
    this.#sentAt = now;
  }

  end(sentAt: number): void {
    this.inFlight--;
    this.#wasSlow = performance.now() - sentAt >= SLOW;
  }
}
