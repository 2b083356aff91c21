import { AsyncResource } from 'node:async_hooks';
import { startTimer } from './async.js';
import { setImmediate } from './timers.js';

/** Calls a function in the next turn when asked to, and again after as many milliseconds as it answers. */
export class Ticker {
  /** Whether a wait keeps the process alive. */
  keepsAlive = true;
  readonly #act: () => void;
  #isAsked = false;
  #hasHurried = false;
  #isStopped = false;
  #timer: { at: number; keepsAlive: boolean; cancel(): void } | undefined;

  constructor(act: () => number) {
    // Bound, or it would run in the async context of whoever asked first.
    this.#act = AsyncResource.bind(() => {
      if (!this.#isStopped) this.#tickIn(act());
    });
  }

  readonly ask = (): void => {
    if (this.#isAsked) return;
    this.#isAsked = true;
    setImmediate(this.#tick);
  };

  /** Also calls it before this turn ends. That happens once a turn, so that timers and sockets are not starved. */
  hurry(): void {
    this.ask();
    if (!this.#hasHurried) process.nextTick(this.#act);
    this.#hasHurried = true;
  }

  stop(): void {
    this.#isStopped = true;
    this.#timer?.cancel();
  }

  readonly #tick = (): void => {
    this.#isAsked = this.#hasHurried = false;
    this.#act();
  };

  /** A timer that fires too early costs one tick, which is less than a new timer at each. */
  #tickIn(delay: number): void {
    const { keepsAlive } = this;
    if (delay <= 0) return this.ask();
    const at = performance.now() + delay;
    if (this.#isStopped || (this.#timer && this.#timer.at <= at && this.#timer.keepsAlive === keepsAlive))
      return;
    this.#timer?.cancel();
    const fire = (): void => {
      this.#timer = undefined;
      this.ask();
    };
    this.#timer = { at, keepsAlive, cancel: startTimer(Math.ceil(delay), fire, keepsAlive) };
  }
}
