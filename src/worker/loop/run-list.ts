import type { Run } from '../execution/run.js';

/**
 * Runs in no order, each of which remembers its own place. A Set with this much turnover leaves a chain
 * of outgrown tables, which keeps finished jobs alive until a full garbage collection.
 */
export class RunList {
  readonly runs: Run[] = [];
  /** Which of a run's `places` is this list's. */
  readonly #list: 0 | 1;

  constructor(holds: 'held' | 'running') {
    this.#list = holds === 'held' ? 0 : 1;
  }

  add(run: Run): void {
    run.places[this.#list] = this.runs.push(run) - 1;
  }

  delete(run: Run): void {
    const place = run.places[this.#list];
    if (place < 0) return;
    const last = this.runs.pop()!;
    if (last !== run) (this.runs[place] = last).places[this.#list] = place;
    run.places[this.#list] = -1;
  }
}
