import { settle } from '../lifecycle/settle.js';
import { isCompletion, standsAlone, toJobPatch, type Transition } from '../lifecycle/transition.js';
import type { Grant } from '../limits/gates.js';
import { slotKeeperId } from '../queue/cancel.js';
import { readMeta } from '../job/meta.js';
import type { Exchange, Store } from '../store/contract.js';
import type { JobChange, JobRef } from '../store/jobs.js';
import type { Run } from './run.js';

export interface Batch extends Omit<Exchange, 'take'> {
  runs: Run[];
}

/** What a worker has yet to tell the store. Nothing is let go until the store has it. */
export class Outcomes {
  readonly #store: Store;
  #ended: Run[] = [];
  /** Started under a rate limit, whose pass they still hold. */
  #admitted: Run[] = [];
  #grants: Grant[] = [];

  constructor(store: Store) {
    this.#store = store;
  }

  get isEmpty(): boolean {
    return this.#ended.length === 0 && this.#grants.length === 0;
  }

  add(run: Run): void {
    this.#ended.push(run);
  }

  confirm(runs: readonly Run[], grants: readonly Grant[]): void {
    this.#admitted = this.#admitted.concat(runs);
    this.#grants = this.#grants.concat(grants);
  }

  /** Writes those that affect other jobs, and gives the rest for an exchange to write along with its take. */
  async prepare(): Promise<Batch> {
    const runs = this.#ended.slice();
    const done: JobRef[] = [];
    const changes: JobChange[] = [];
    const entangled: Run[] = [];
    const lost: Run[] = [];
    for (const run of runs) {
      const { job, outcome } = run;
      if (run.isLost) lost.push(run);
      else if (!outcome) done.push(job);
      else if (standsAlone(outcome)) changes.push({ job, set: toJobPatch(outcome.set) });
      else entangled.push(run);
    }
    if (entangled.length > 0 || this.#grants.length > 0) {
      const applied = new Set(
        (await this.#settle(entangled.map((run) => run.outcome!))).map(({ job }) => job.id),
      );
      for (const run of entangled) if (!applied.has(run.job.id)) lost.push(run);
    }
    for (const run of lost) await this.#settleLost(run);
    return { runs, done, changes };
  }

  written({ runs }: Batch): void {
    this.#ended.splice(0, runs.length);
  }

  async #settle(transitions: readonly Transition[]): Promise<Transition[]> {
    const ending = new Set(this.#admitted.length > 0 ? transitions.map(({ job }) => job.id) : []);
    const running = this.#admitted.filter(({ job, isLost }) => !isLost && !ending.has(job.id));
    const passesBack = running.map(({ job, meta, limits }) => ({ job, meta, limits, set: { lane: null } }));
    const applied = await settle(this.#store, [...transitions, ...passesBack], this.#grants);
    for (const { job } of running) job.lane = null;
    this.#admitted = [];
    this.#grants = [];
    return applied;
  }

  /** Only a completion still counts. If the job was cancelled, its slot has been waiting for this moment. */
  async #settleLost({ job, meta, outcome }: Run): Promise<void> {
    const completion = outcome === null ? { job, meta, set: null, ending: { result: undefined } } : outcome!;
    if (isCompletion(completion)) await settle(this.#store, [completion]);
    if (!job.lane && !meta.slot) return;
    const [keeper] = (await this.#store.read({ jobs: [slotKeeperId(job)] })).jobs;
    if (keeper) await settle(this.#store, [{ job: keeper, meta: readMeta(keeper), set: null }]);
  }
}
