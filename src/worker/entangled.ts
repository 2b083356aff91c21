import { readMeta } from '../job/meta.js';
import { settle } from '../lifecycle/settle.js';
import { isCompletion } from '../lifecycle/transition.js';
import type { Grant } from '../limits/gates.js';
import { slotKeeperId } from '../queue/cancel.js';
import { settlesWithin } from '../support/async.js';
import type { Run } from './run.js';
import type { Runtime } from './runtime.js';

/** A write that takes longer may be waiting for a job that an application's transaction has locked. */
const STALLED_AFTER = 500;

/**
 * Outcomes that affect other jobs, through a limit or a parent, and so need a commit of their own.
 * One is written at a time, with all that has ended since the last.
 */
export class Entangled {
  /** Passed on to the rate limits that let jobs out. */
  lead = 0;
  readonly #runtime: Runtime;
  readonly #onWritten: (runs: readonly Run[]) => void;
  readonly #ended: Run[] = [];
  /** Started under a rate limit, whose pass they still hold. */
  readonly #admitted: Run[] = [];
  readonly #grants: Grant[] = [];
  #writing: Promise<void> | undefined;
  #writingSince = 0;

  /** `onWritten` is called after each write, with no runs if it failed. */
  constructor(runtime: Runtime, onWritten: (runs: readonly Run[]) => void) {
    this.#runtime = runtime;
    this.#onWritten = onWritten;
  }

  get size(): number {
    return this.#ended.length + this.#grants.length;
  }

  get isWaiting(): boolean {
    return this.size > 0 && !this.#writing;
  }

  get isStalled(): boolean {
    return this.#writing !== undefined && performance.now() - this.#writingSince >= STALLED_AFTER;
  }

  add(run: Run): void {
    this.#ended.push(run);
  }

  /** Their handlers have been called. */
  confirm(runs: readonly Run[], grants: readonly Grant[]): void {
    for (const run of runs) this.#admitted.push(run);
    for (const grant of grants) this.#grants.push(grant);
  }

  /** Starts a write, or joins the one under way. */
  write(): Promise<void> {
    let written: readonly Run[] = [];
    return (this.#writing ??= this.#write()
      .then((runs) => void (written = runs))
      .finally(() => {
        this.#writing = undefined;
        this.#onWritten(written);
      }));
  }

  /** Writes all that has ended so far. */
  async flush(): Promise<void> {
    await this.#writing;
    if (this.size > 0) await this.write();
  }

  /** The same, but it only waits until the write stalls. */
  async flushUnlessStalled(): Promise<void> {
    const flushed = this.flush();
    if (await settlesWithin(STALLED_AFTER, flushed)) return flushed;
    flushed.catch(this.#runtime.outage.report);
  }

  async #write(): Promise<Run[]> {
    this.#writingSince = performance.now();
    const { store, clock } = this.#runtime;
    const [runs, admitted] = [this.#ended.slice(), this.#admitted.slice()];
    const starts = this.#grants.map((grant) => ({ ...grant, by: clock.after(0) }));
    const transitions = runs.filter((run) => !run.isLost).map((run) => run.outcome!);
    const running = admitted.filter(({ isLost, outcome }) => !isLost && outcome === undefined);
    for (const { job, meta, limits } of running) transitions.push({ job, meta, limits, set: { lane: null } });

    const applied = await settle(store, transitions, { starts, lead: this.lead, isRepeatable: true });
    for (const { job } of running) job.lane = null;
    this.#admitted.splice(0, admitted.length);
    this.#grants.splice(0, starts.length);
    if (applied.length < runs.length + running.length) {
      const written = new Set(applied.map(({ job }) => job.id + job.token));
      for (const run of runs) if (!written.has(run.job.id + run.job.token)) await this.#writeLost(run);
    }
    return this.#ended.splice(0, runs.length);
  }

  /** Only a completion still counts. If the job was cancelled, its slot has been waiting for this moment. */
  async #writeLost({ job, meta, outcome }: Run): Promise<void> {
    const { store } = this.#runtime;
    const completion = outcome ?? { job, meta, set: null, ending: { result: undefined } };
    if (isCompletion(completion)) await settle(store, [completion]);
    if (!job.lane && !meta.slot) return;
    const [keeper] = (await store.read({ jobs: [slotKeeperId(job)] })).jobs;
    if (keeper) await settle(store, [{ job: keeper, meta: readMeta(keeper), set: null }]);
  }
}
