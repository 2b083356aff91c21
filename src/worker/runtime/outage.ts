import { deferred } from '../../support/async.js';
import { messageOf, StoreUnavailableError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';

/** A store that answers reads and refuses writes seems to come and go. After a relapse it has to work for this long. */
const STEADY_AFTER = 10_000;

/** Logs trouble with the store once, however many loops keep meeting it. */
export class Outage {
  readonly #log: Logger;
  readonly #logged = new Map<string, number>();
  readonly #endWaits = new Set<() => void>();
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
      for (const endWait of this.#endWaits) endWait();
    } else {
      this.rarely(message, () => this.#log.error(`The store refused a call. ${message}`));
    }
  };

  get isDown(): boolean {
    return this.#isDown;
  }

  /** Waits for a write that never rejects, but not through an outage. */
  unlessDown(written: Promise<void>): Promise<void> {
    const { promise, resolve } = deferred();
    this.#endWaits.add(resolve);
    void written.then(resolve);
    return promise.finally(() => this.#endWaits.delete(resolve));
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
