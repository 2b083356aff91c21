// Several queue objects on one store in memory, with a network between them, on a clock that jumps from timer to timer.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { createQueue, type Config } from 'drayq';
import { onTestFinished, vi } from 'vitest';
import { Audit } from '../../src/features/limits/audit.js';
import { MemoryStore } from '../../src/store/memory/memory-store.js';
import { recordingLogger } from '../support/queues.ts';
import { diceFor } from './dice.ts';

const START = 1.8e12;
const MOST_TURNS = 20_000;

export const wait = (ms: number) => (ms > 0 ? new Promise((resolve) => setTimeout(resolve, ms)) : undefined);

/** Until the test ends, drayq's own chance follows the seed, and no audit runs, since it would mend a stall. */
export function seedWithoutAudit(seed: number) {
  const chance = diceFor(-seed);
  vi.spyOn(Math, 'random').mockImplementation(() => chance.below(1000) / 1000);
  vi.spyOn(Audit.prototype, 'step').mockResolvedValue(1e9);
  onTestFinished(() => void vi.restoreAllMocks());
}

export class Simulation {
  readonly store = new MemoryStore(() => Date.now());
  readonly #latency: () => number;
  #messages = 0;

  /** `latency` is for one way. */
  constructor(latency: () => number) {
    this.#latency = latency;
    const timers = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'] as const;
    vi.useFakeTimers({ toFake: [...timers, 'Date', 'performance'], now: START });
    // The workers are never stopped, and have nothing left to wake them.
    onTestFinished(() => void vi.clearAllTimers().useRealTimers());
  }

  get now() {
    return Date.now() - START;
  }

  open(config: Config) {
    const store = new Proxy(this.store, {
      get: (target, name) => {
        const member = Reflect.get(target, name);
        if (typeof member !== 'function') return member;
        if (name === 'watch') return member.bind(target);
        return async (...args: unknown[]) => {
          await this.#travel();
          const answer = await member.apply(target, args);
          await this.#travel();
          return answer;
        };
      },
    });
    return createQueue({ logger: recordingLogger(), grace: 0, backoff: ['300ms'], ...config, store });
  }

  /** A worker loads modules first, which takes real time. */
  async startWorker(config: Config, options: object) {
    await this.#settle();
    const before = this.#messages;
    void this.open(config).work(options);
    while (this.#messages === before) await nextTurn();
  }

  async runFor(ms: number, until = () => false) {
    let isOver = false;
    const timer = setTimeout(() => (isOver = true), ms);
    for (await this.#settle(); !isOver && !until(); await this.#settle()) vi.advanceTimersToNextTimer();
    clearTimeout(timer);
  }

  async finish<Result>(call: Promise<Result>) {
    let isSettled = false;
    const settled = call.finally(() => (isSettled = true));
    await this.runFor(1e6, () => isSettled);
    return settled;
  }

  async #travel() {
    this.#messages++;
    await wait(this.#latency());
    this.#messages++;
  }

  /** Lets all happen that takes no time. */
  async #settle() {
    for (let quiet = 0, turns = 0; quiet < 3; turns++) {
      if (turns > MOST_TURNS) throw new Error(`Workers go in circles at ${this.now} ms.`);
      const before = this.#messages;
      await nextTurn();
      quiet = before === this.#messages ? quiet + 1 : 0;
    }
  }
}
