import { lastFailure } from '../../job/meta.js';
import type { JobEvent } from '../../lifecycle/events.js';
import { deferred, type Deferred } from '../../support/async.js';
import { writeWhileRunning, type TryHost } from '../execution/handler-writes.js';
import { GIVEN_BACK } from '../execution/outcome.js';
import type { Run } from '../execution/run.js';
import { supersede } from '../execution/start-check.js';

/** A job that has run for this long is not waited for, or one long job would hold up the suspects for good. */
const LONG_RUNNING = 20_000;

/** A rate limit's grant has to be used within 30 s, so a job that has one is given back after this long. */
const LONGEST_WAIT_WITH_GRANT = 25_000;

/**
 * A suspect keeps no concurrency permit to wait for a job that has run for this long. It is put back for a
 * moment, so that its key goes on and an idle worker can take it.
 */
const SLOW = 500;
/** Not the usual `sleep`, or this worker's next look would come just as the job falls due. */
const PUT_BACK_FOR = 400;
/** If no worker has been idle by then, none may ever be, so one has to make room for it. */
const LOOKS_FOR_IDLE_WORKER = 30_000;

/**
 * A job that kills its process takes a try from every job beside it. So a job whose last try ended with its
 * worker becomes a suspect on its third try, or its last if that is sooner. Suspects run one at a time, and only
 * the one at fault can use up its tries. Their worker takes nothing new, and a parent starts another in its place.
 */
export class Isolation {
  readonly #host: TryHost;
  readonly #running: readonly Run[];
  readonly #waiting = new Map<Run, { since: number; obstacle: Deferred<JobEvent | undefined> }>();
  /** The suspect that had the last turn. */
  #current: Run | undefined;

  /** `running` has the worker's jobs from their take to their outcome. */
  constructor(host: TryHost, running: readonly Run[]) {
    this.#host = host;
    this.#running = running;
  }

  get isOn(): boolean {
    if (this.#current && (this.#current.isOver || this.#isLongRunning(this.#current)))
      this.#current = undefined;
    return this.#waiting.size > 0 || this.#current !== undefined;
  }

  /** Resolves when the suspect may start, or with what happens to it instead. */
  async waitForTurn(run: Run): Promise<JobEvent | undefined> {
    if (this.#blocksItsKey(run)) return this.#putBack();
    const obstacle = deferred<JobEvent | undefined>();
    this.#waiting.set(run, { since: performance.now(), obstacle });
    try {
      // The store has to know, or a suspect that kills the process would cost the waiting ones their try.
      await writeWhileRunning(run, this.#host, () => ({ type: 'setAside', isWaiting: true }));
      const instead = await obstacle.promise;
      if (instead) return instead;
      await writeWhileRunning(run, this.#host, () => ({ type: 'setAside', isWaiting: false }));
      return (await this.#isSuperseded(run)) ? supersede(run, this.#host.runtime) : undefined;
    } catch (error) {
      this.#waiting.delete(run);
      this.#host.runtime.outage.report(error);
      return GIVEN_BACK;
    }
  }

  /** Starts the next suspect if it would be alone. Only to be called while the worker has nothing to write. */
  advance(): void {
    const now = performance.now();
    for (const [run, { since }] of this.#waiting) {
      if (run.abortedBy || (run.route!.spec.rateLimit && now - since > LONGEST_WAIT_WITH_GRANT))
        this.#endWait(run, GIVEN_BACK);
      else if (this.#blocksItsKey(run)) this.#endWait(run, this.#putBack());
    }
    const [next] = this.#waiting.keys();
    if (!next || !this.#running.every((run) => this.#waiting.has(run) || this.#isLongRunning(run))) return;
    this.#current = next;
    this.#endWait(next, undefined);
  }

  giveBackWaiting(): void {
    for (const run of this.#waiting.keys()) this.#endWait(run, GIVEN_BACK);
  }

  /** Newer data may have been pushed for a debounced job while it waited, and may have started elsewhere. */
  async #isSuperseded({ job, meta }: Run): Promise<boolean> {
    if (meta.unique?.kind !== 'debounce') return false;
    return !(await this.#host.runtime.store.read({ headers: [job.id] })).headers[0]?.hasKey;
  }

  #blocksItsKey({ route, meta }: Run): boolean {
    const now = this.#host.runtime.clock.now();
    if (!route!.spec.concurrency || now - lastFailure(meta)!.at > LOOKS_FOR_IDLE_WORKER) return false;
    return this.#running.some(
      (other) => now - (other.startedAt ?? now) > SLOW && !this.#isLongRunning(other),
    );
  }

  #putBack(): JobEvent {
    return { type: 'givenBack', until: this.#host.runtime.clock.after(PUT_BACK_FOR) };
  }

  #endWait(run: Run, obstacle: JobEvent | undefined): void {
    this.#waiting.get(run)!.obstacle.resolve(obstacle);
    this.#waiting.delete(run);
  }

  #isLongRunning({ startedAt }: Run): boolean {
    return startedAt !== undefined && this.#host.runtime.clock.now() - startedAt >= LONG_RUNNING;
  }
}

/** A snooze or a pause since the crash clears a job, or each of its resumptions would cost a new process. */
export function isSuspect({ job, meta, route }: Run): boolean {
  const failed = lastFailure(meta);
  if (failed?.reason !== 'worker-died' || (meta.history?.lastStart?.at ?? -1) >= failed.at) return false;
  return job.attempts >= Math.min(route?.policy.tries ?? 3, 3);
}
