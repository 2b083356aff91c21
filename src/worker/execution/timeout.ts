import { startTimer } from '../../support/async.js';
import type { Outage } from '../runtime/outage.js';

/** A store that is down has refused a call by then. */
const LONGEST_SILENCE = 10_000;
const LOOK_EVERY = 1000;

/** The timeout of one try. An outage is not the job's fault, so the time that its steps wait for one does not count. */
export class Timeout {
  readonly #outage: Outage;
  readonly #onExpiry: () => void;
  readonly #onPostponed: (delay: number) => void;
  #deadline: number;
  #cancelTimer: () => void;
  #isOver = false;
  /** The calls that the store has yet to answer, and since when it has answered none. */
  #calls = 0;
  #silentSince = 0;
  /** The timer has fired during such a call, whose answer decides. */
  #isUndecided = false;

  /** `onPostponed` is told for how long from now the handler may still run. */
  constructor(length: number, outage: Outage, onExpiry: () => void, onPostponed: (delay: number) => void) {
    this.#outage = outage;
    this.#onExpiry = onExpiry;
    this.#onPostponed = onPostponed;
    this.#deadline = performance.now() + length;
    this.#cancelTimer = startTimer(length, () => this.#fire());
  }

  waitForStore<Answer>(call: Promise<Answer>): Promise<Answer> {
    if (this.#calls++ === 0) this.#silentSince = performance.now();
    return call.finally(() => this.#noteAnswer());
  }

  /** The timer cannot fire while the handler blocks, so the time is checked again. */
  stop(): void {
    if (!this.#isOver && performance.now() > this.#deadline) this.#onExpiry();
    this.#end();
  }

  #fire(): void {
    const mayBeDown =
      performance.now() - this.#silentSince < LONGEST_SILENCE ||
      this.#outage.hasFailedSince(this.#silentSince);
    this.#isUndecided = this.#calls > 0 && mayBeDown;
    if (!this.#isUndecided) return this.#expire();
    this.#restart(LOOK_EVERY);
    this.#onPostponed(2 * LOOK_EVERY);
  }

  #noteAnswer(): void {
    const now = performance.now();
    const lost = this.#outage.hasFailedSince(this.#silentSince) ? now - this.#silentSince : 0;
    this.#calls--;
    this.#silentSince = now;
    if (this.#isOver || (lost === 0 && !this.#isUndecided)) return;
    this.#isUndecided = false;
    this.#deadline += lost;
    this.#onPostponed(Math.max(0, this.#deadline - now));
    if (this.#deadline > now) this.#restart(this.#deadline - now);
    else this.#expire();
  }

  #restart(delay: number): void {
    this.#cancelTimer();
    this.#cancelTimer = startTimer(delay, () => this.#fire());
  }

  #expire(): void {
    this.#end();
    this.#onExpiry();
  }

  #end(): void {
    this.#isOver = true;
    this.#cancelTimer();
  }
}
