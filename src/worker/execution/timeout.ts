import { startTimer } from '../../support/async.js';

/** A store that takes longer to answer is as good as down. */
const SLOWEST_ANSWER = 1000;

/** The timeout of one try. An outage is not the job's fault, so the time that its steps wait for one does not count. */
export class Timeout {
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
  constructor(length: number, onExpiry: () => void, onPostponed: (delay: number) => void) {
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
    this.#isUndecided = this.#calls > 0;
    if (!this.#isUndecided) return this.#expire();
    this.#restart(SLOWEST_ANSWER);
    this.#onPostponed(2 * SLOWEST_ANSWER);
  }

  #noteAnswer(): void {
    const now = performance.now();
    const lost = now - this.#silentSince > SLOWEST_ANSWER ? now - this.#silentSince : 0;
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
