import { readMeta } from '../job/meta.js';
import { settle } from '../lifecycle/settle.js';
import type { Store } from '../store/contract.js';
import type { JobRef } from '../store/jobs.js';
import type { Run } from './run.js';
import { RunList } from './run-list.js';
import { unstarted } from './screening.js';

/** The jobs that one worker holds, and their renewal. */
export class Leases {
  readonly #held = new RunList('placeAmongHeld');
  readonly #store: Store;
  readonly #worker: string;
  readonly #lease: number;
  #renewedAt = 0;
  /** Renewals that have to ask the store for everything that it thinks this worker holds. */
  #doubts = 0;

  constructor(store: Store, worker: string, lease: number) {
    this.#store = store;
    this.#worker = worker;
    this.#lease = lease;
  }

  /** `takenAt` is from before the take was sent. */
  hold(run: Run, takenAt: number): void {
    if (this.#held.runs.length === 0 && this.#doubts === 0) this.#renewedAt = takenAt;
    this.#held.add(run);
  }

  release(run: Run): void {
    this.#held.delete(run);
  }

  get renewalDueIn(): number {
    return this.#held.runs.length === 0 && this.#doubts === 0
      ? Infinity
      : this.#renewedAt + this.#lease / 3 - performance.now();
  }

  checkSoon(): void {
    this.#renewedAt = -Infinity;
  }

  /** A take whose reply was lost may have left jobs in this worker's name, even a little later. */
  doubt(): void {
    this.#doubts = 2;
    this.checkSoon();
  }

  /** Tells the runs that are no longer held, and gives back jobs that the worker never received. */
  async renew(): Promise<void> {
    const sentAt = performance.now();
    const runs = this.#held.runs.filter((run) => !run.isLost);
    const jobs = this.#doubts > 0 ? undefined : runs.map((run) => run.job);
    const held = await this.#store.renew({ worker: this.#worker, lease: this.#lease, jobs });
    const tokens = new Map(held.map(({ id, token }) => [id, token]));
    for (const run of runs) if (tokens.get(run.job.id) !== run.job.token) run.lose();
    const known = new Set(runs.map(({ job }) => job.id + job.token));
    await this.#giveBack(held.filter(({ id, token }) => !known.has(id + token)));
    this.#renewedAt = sentAt;
    this.#doubts = Math.max(0, this.#doubts - 1);
  }

  async #giveBack(unknown: readonly JobRef[]): Promise<void> {
    if (unknown.length === 0) return;
    const { jobs } = await this.#store.read({ jobs: unknown.map(({ id }) => id) });
    const transitions = jobs.flatMap((job, index) =>
      job && job.token === unknown[index]!.token
        ? unstarted({ job: { ...job, abandoned: false }, meta: readMeta(job), limits: undefined })
        : [],
    );
    await settle(this.#store, transitions);
  }
}
