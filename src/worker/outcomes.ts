import { standsAlone, toJobPatch } from '../lifecycle/transition.js';
import type { Exchange } from '../store/contract.js';
import type { JobChange, JobRef } from '../store/jobs.js';
import type { Entangled } from './entangled.js';
import type { Run } from './run.js';

export interface Batch extends Omit<Exchange, 'take'> {
  runs: Run[];
}

/** What a worker has yet to tell the store. Nothing is let go until the store has it. */
export class Outcomes {
  readonly entangled: Entangled;
  readonly #ended: Run[] = [];

  constructor(entangled: Entangled) {
    this.entangled = entangled;
  }

  /** There is something for the next round to write. */
  get areWaiting(): boolean {
    return this.#ended.length > 0 || this.entangled.isWaiting;
  }

  get areWritten(): boolean {
    return this.#ended.length === 0 && this.entangled.size === 0;
  }

  add(run: Run): void {
    if (run.isLost || (run.outcome && !standsAlone(run.outcome))) this.entangled.add(run);
    else this.#ended.push(run);
  }

  /** Those that touch only their own job, for an exchange to write along with its take. */
  batch(): Batch {
    const batch = { runs: [] as Run[], done: [] as JobRef[], changes: [] as JobChange[] };
    for (const run of this.#ended) {
      const { job, outcome } = run;
      if (run.isLost) {
        this.entangled.add(run);
        continue;
      }
      batch.runs.push(run);
      if (outcome) batch.changes.push({ job, set: toJobPatch(outcome.set) });
      else batch.done.push(job);
    }
    if (batch.runs.length < this.#ended.length) this.#ended.splice(0, Infinity, ...batch.runs);
    return batch;
  }

  written({ runs }: Batch): void {
    this.#ended.splice(0, runs.length);
  }
}
