import { admit } from '../limits/admit.js';
import type { Entangled } from './entangled.js';
import type { Run } from './run.js';
import type { Runtime } from './runtime.js';

/** The longest that a job holds a slot while it waits for the start that it has been granted. */
const LONGEST_LEAD = 50;

/** A take and a grant together last about this many times as long as the grant alone. */
const LEAD_IN_GRANTS = 3;

export interface RateStartActions {
  start(run: Run): void;
  putOff(run: Run, until: number): void;
  /** There is something for the worker's loop to do. */
  notify(): void;
}

/** Starts the jobs that their rate limits have room for, and puts the others off. */
export class RateStarts {
  readonly #runtime: Runtime;
  readonly #entangled: Entangled;
  readonly #actions: RateStartActions;
  readonly #waiting: Run[] = [];

  constructor(runtime: Runtime, entangled: Entangled, actions: RateStartActions) {
    this.#runtime = runtime;
    this.#entangled = entangled;
    this.#actions = actions;
  }

  get areWaiting(): boolean {
    return this.#waiting.length > 0;
  }

  add(run: Run): void {
    this.#waiting.push(run);
    this.#actions.notify();
  }

  async ask(): Promise<void> {
    const { store, clock } = this.#runtime;
    const rules = this.#waiting.map((run) => run.limits!.rate!);
    const askedAt = clock.elapsed();
    const { retryAt, startAt, grants } = await admit(store, rules, this.#entangled.lead);
    const lead = Math.min(LEAD_IN_GRANTS * (clock.elapsed() - askedAt), LONGEST_LEAD);
    // It falls slowly, or jobs that were let out with the longer lead would be refused for being early.
    this.#entangled.lead = Math.max(lead, 0.9 * this.#entangled.lead);

    const granted: Run[] = [];
    for (const [index, run] of this.#waiting.splice(0, rules.length).entries()) {
      const at = retryAt[index]!;
      if (at === null) granted.push(run);
      else this.#actions.putOff(run, at);
    }
    notBefore(startAt, () => {
      for (const run of granted) this.#actions.start(run);
      this.#entangled.confirm(granted, grants);
      this.#actions.notify();
    });
  }
}

/** A timer can fire a little early, so it looks again. */
function notBefore(time: number, act: () => void): void {
  const left = time - performance.now();
  if (left > 0) setTimeout(notBefore, left, time, act);
  else act();
}
