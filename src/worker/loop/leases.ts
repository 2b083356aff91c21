import { cancelledUnder } from '../../features/control/cancelled-handlers.js';
import { applyEvents, applyToLeased } from '../../features/writer.js';
import { runPlan } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import type { JobRef } from '../../store/jobs.js';
import { isMarkedUnder } from '../execution/complete-within.js';
import { GIVEN_BACK } from '../execution/outcome.js';
import type { Run } from '../execution/run.js';
import type { Runtime } from '../runtime/runtime.js';
import { RunList } from './run-list.js';

/** How often a worker renews while jobs are being cancelled, to learn whether its own are. */
const CHECK_EVERY = 500;

/** The jobs that one worker holds, and their renewal. */
export class Leases {
  readonly #held = new RunList('held');
  readonly #store: Store;
  readonly #clock: Runtime['clock'];
  readonly #worker: string;
  readonly #lease: number;
  #renewedAt = 0;
  /** Checks count from here, or those of a slow store would leave no time for writes. */
  #answeredAt = 0;
  /** On the store's clock. Undefined once a renewal has begun after that time. */
  #checksOftenUntil: number | undefined;
  /** How many of the next renewals have to ask the store for all the jobs that are in this worker's name. */
  #doubts = 0;

  constructor({ store, clock }: Runtime, worker: string, lease: number) {
    this.#store = store;
    this.#clock = clock;
    this.#worker = worker;
    this.#lease = lease;
  }

  /** `takenAt` is from before the take was sent. */
  hold(runs: readonly Run[], takenAt: number): void {
    if (runs.length === 0) return;
    if (this.#held.runs.length === 0 && this.#doubts === 0) this.#renewedAt = takenAt;
    // This worker may take a job that it has lost and still runs. Such a job was abandoned, or has a history.
    const again = runs.filter(({ job, meta }) => job.abandoned || meta.history);
    const ids = again.length > 0 && new Set(again.map(({ job }) => job.id));
    if (ids) for (const held of this.#held.runs) if (ids.has(held.job.id)) held.lose();
    for (const run of runs) {
      run.heldUntil = takenAt + this.#lease;
      this.#held.add(run);
    }
  }

  release(run: Run): void {
    this.#held.delete(run);
  }

  get renewalDueIn(): number {
    if (this.#held.runs.length === 0 && this.#doubts === 0) return Infinity;
    const checkAt =
      this.#checksOftenUntil === undefined
        ? Infinity
        : Math.max(this.#renewedAt, this.#answeredAt) + CHECK_EVERY;
    return Math.min(this.#renewedAt + this.#lease / 3, checkAt) - performance.now();
  }

  /** The next renewal gives back what the worker does not know of, so no take may be under way. */
  get isInDoubt(): boolean {
    return this.#doubts > 0;
  }

  checkOftenUntil(time: number): void {
    this.#checksOftenUntil = time;
    this.#renewedAt = -Infinity;
  }

  /** A take whose reply was lost may have left jobs in this worker's name. It may apply late, so two renewals look. */
  doubt(): void {
    this.#doubts = 2;
    this.#renewedAt = -Infinity;
  }

  /** Renews the leases, and tells each run whose job the worker no longer holds. */
  async renew(): Promise<void> {
    const { isInDoubt } = this;
    const [sentAt, storeTime] = [performance.now(), this.#clock.now()];
    const runs = this.#held.runs.filter((run) => !run.isLost);
    const jobs = isInDoubt ? undefined : runs.map((run) => run.job);
    const held = await this.#store.renew({ worker: this.#worker, lease: this.#lease, jobs });
    const tokens = new Map(held.map(({ id, token }) => [id, token]));
    const hasChanged = (run: Run): boolean => !run.tokens.includes(tokens.get(run.job.id)!);
    const changed = runs.filter(hasChanged);
    for (const run of runs) if (!hasChanged(run)) run.heldUntil = sentAt + this.#lease;
    const marked = await this.#markedAmong(changed.filter(({ job }) => tokens.has(job.id)));
    // Asked again, because a run may have adopted its new token during that read.
    for (const run of changed) if (!marked.has(run.job.id) && hasChanged(run)) run.lose();
    if (isInDoubt) await this.#giveBackUnknown(held.filter(({ id }) => !marked.has(id)));
    // A doubt that arose during an ordinary renewal needs one of its own, at once.
    this.#renewedAt = !isInDoubt && this.isInDoubt ? -Infinity : sentAt;
    this.#answeredAt = performance.now();
    if (isInDoubt) this.#doubts--;
    if (storeTime > (this.#checksOftenUntil ?? Infinity)) this.#checksOftenUntil = undefined;
  }

  /** Ids of the jobs that a transaction has cancelled. That renews the token, but they stay with their runs. */
  async #markedAmong(runs: readonly Run[]): Promise<Set<string>> {
    if (runs.length === 0) return new Set();
    const { headers } = await this.#store.read({ headers: runs.map(({ job }) => job.id) });
    return new Set(runs.flatMap((run, index) => (isMarkedUnder(run, headers[index]) ? run.job.id : [])));
  }

  /** Lets go of the jobs that the store gave to this worker in a reply that never came. */
  async #giveBackUnknown(held: readonly JobRef[]): Promise<void> {
    const [store, worker] = [this.#store, this.#worker];
    const known = new Set(
      this.#held.runs.flatMap(({ job, tokens }) => tokens.map((token) => job.id + token)),
    );
    const isUnknown = ({ id, token }: JobRef): boolean => !known.has(id + token);
    await applyToLeased(store, worker, held.filter(isUnknown), () => GIVEN_BACK);
    if (!store.capabilities.includes('records')) return;
    // Such a job may have been cancelled meanwhile, and its retry would wait for a handler that never ran.
    const cancelled = await runPlan(store, cancelledUnder(worker));
    await applyEvents(store, cancelled.filter(isUnknown), () => ({ type: 'handlerEnded' }));
  }
}
