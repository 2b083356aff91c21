import { deferred, type Deferred } from '../../support/async.js';
import { messageOf, StoreUnavailableError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { nextTurn } from '../../support/timers.js';

/** A store that answers reads and refuses writes seems to come and go. After a relapse it has to work for this long. */
const STEADY_AFTER = 10_000;

/** Logs trouble with the store once, however many loops keep meeting it. */
export class Outage {
  readonly #log: Logger;
  readonly #logged = new Map<string, number>();
  /** By write, the wait for it. */
  readonly #waits = new Map<Promise<void>, Deferred>();
  #isDown = false;
  #hasRelapsed = false;
  #failedAt = -Infinity;

  constructor(log: Logger) {
    this.#log = log;
  }

  readonly report = (error: unknown): void => {
    const message = messageOf(error);
    if (error instanceof StoreUnavailableError) {
      if (!this.#isDown) {
        this.#log.warn(`Waiting for the store. ${message}`);
        this.#hasRelapsed = this.#failedLately;
      }
      this.#isDown = true;
      this.#failedAt = performance.now();
      for (const wait of this.#waits.values()) wait.resolve();
      this.#waits.clear();
    } else {
      this.rarely(message, () => this.#log.error(`The store refused a call. ${message}`));
    }
  };

  /** The time is one of `performance.now()`. */
  hasFailedSince(time: number): boolean {
    return this.#failedAt >= time;
  }

  /** Waits for a write that never rejects, but not through an outage. */
  unlessDown(written: Promise<void>): Promise<void> {
    // A loop that awaits this must not block the process.
    if (this.#isDown) return nextTurn();
    let wait = this.#waits.get(written);
    if (!wait) {
      this.#waits.set(written, (wait = deferred()));
      void written.finally(() => this.#waits.delete(written)).then(wait.resolve);
    }
    return wait.promise;
  }

  recovered(): void {
    if (!this.#isDown || (this.#hasRelapsed && this.#failedLately)) return;
    this.#log.info('The store is back.');
    this.#isDown = false;
  }

  get #failedLately(): boolean {
    return performance.now() - this.#failedAt < STEADY_AFTER;
  }

  /** At most once a minute for each subject. */
  rarely(subject: string, log: () => void): void {
    const now = performance.now();
    if (now - (this.#logged.get(subject) ?? -Infinity) < 60_000) return;
    if (this.#logged.size > 1000) this.#logged.clear();
    this.#logged.set(subject, now);
    log();
  }
}
