import type { JobError } from '../../job/errors.js';
import { dueSince } from '../../job/limits.js';
import { isSnooze } from '../../job/snooze.js';
import type { JobEvent } from '../../lifecycle/events.js';
import { moveFor } from '../../lifecycle/machine.js';
import { andThen, isPromise, mapInOrder, type MaybePromise } from '../../support/async.js';
import { attempt, type AttemptHost, type TryWatcher } from '../execution/attempt.js';
import { BatchRun } from '../execution/batch-run.js';
import { writeWhileRunning } from '../execution/handler-writes.js';
import { eventAfterReturn, eventAfterThrow, GIVEN_BACK, INTERRUPTED } from '../execution/outcome.js';
import { tallyOf } from '../execution/routes.js';
import { aboutJob, type Run } from '../execution/run.js';
import { checkStart } from '../execution/start-check.js';
import type { Runtime } from '../runtime/runtime.js';
import { Isolation, isSuspect } from './isolation.js';
import { RunList } from './run-list.js';
import { TryClock } from './try-clock.js';

export interface SlotOptions {
  concurrency: number;
  watcher: TryWatcher | undefined;
  submit(run: Run): void;
  /** Has the worker look for jobs now. */
  wake(): void;
}

/** Takes jobs from their take to their outcome, up to the worker's concurrency at a time. */
export class Slots implements AttemptHost {
  readonly #running = new RunList('running');
  readonly running: readonly Run[] = this.#running.runs;
  readonly runtime: Runtime;
  readonly submit: (run: Run) => void;
  readonly watcher: TryWatcher | undefined;
  readonly timedOut = new Set<Run>();
  /** The free slots that the takes under way may fill. */
  reserved = 0;
  /** Tries started. */
  ran = 0;
  /** A stop has cut a job short. */
  hasInterrupted = false;
  readonly isolation: Isolation = new Isolation(this, this.running);
  readonly #options: SlotOptions;
  readonly #clock: TryClock;
  /** A job that waits in a step, and counts as paused meanwhile. */
  #lender: Run | undefined;

  constructor(runtime: Runtime, options: SlotOptions) {
    this.runtime = runtime;
    this.submit = options.submit;
    this.watcher = options.watcher;
    this.#options = options;
    this.#clock = new TryClock(runtime.clock);
  }

  get busy(): number {
    return this.running.length - (this.#lender ? 1 : 0);
  }

  get free(): number {
    const free = this.#options.concurrency - this.busy;
    // A parent ends a process whose job outstays its timeout, and new jobs would die with it.
    if (free <= 0 || (this.watcher && this.timedOut.size > 0)) return 0;
    return this.isolation.isOn ? 0 : free;
  }

  /** The borrower may block or kill the process, so only a job with no timeout and a try to spare lends. */
  lend(run: Run): boolean {
    const { timeout, tries } = run.route!.policy;
    if (this.#lender || run.isOver || timeout !== null || run.job.attempts >= tries) return false;
    this.#lender = run;
    this.#options.wake();
    return true;
  }

  reclaim(run: Run): boolean {
    if (this.#lender === run && this.busy + this.reserved < this.#options.concurrency)
      this.#lender = undefined;
    return this.#lender !== run;
  }

  /**
   * Starts the jobs that were taken at `now`. `batches` has the ids of those that run together. It gives a
   * promise for each start that has to wait.
   */
  fill(runs: readonly Run[], now: number, batches: readonly string[][] = []): Promise<void>[] {
    this.#clock.forget();
    const checks: Promise<void>[] = [];
    const batched = batches.length > 0 && new Set(batches.flat());
    for (const run of batched ? runs.filter(({ job }) => !batched.has(job.id)) : runs) {
      this.#running.add(run);
      const obstacle = this.#check(run, now);
      if (isPromise(obstacle)) checks.push(obstacle.then((found) => this.#start(run, found)));
      else this.#start(run, obstacle);
    }
    if (!batched) return checks;
    const byId = new Map(runs.map((run) => [run.job.id, run]));
    for (const ids of batches) {
      const started = this.#fillWithBatch(
        ids.flatMap((id) => byId.get(id) ?? []),
        ids[0]!,
        now,
      );
      if (isPromise(started)) checks.push(started);
    }
    return checks;
  }

  giveBack(runs: readonly Run[]): void {
    for (const run of runs) this.#finish(run, GIVEN_BACK);
  }

  interrupt(): void {
    this.hasInterrupted ||= this.running.length > 0;
    const reason = new Error(INTERRUPTED.error.message);
    for (const run of [...this.running]) run.abort('interrupted', reason);
  }

  /** For a process that is about to end: fails the running jobs that have no try left, since no retry can overlap them. */
  failLastTries(): void {
    for (const run of [...this.running]) {
      if (run.startedAt !== undefined && !run.moveWritten && run.job.attempts >= run.route!.policy.tries)
        this.ended(run, true, run.abortReason);
    }
  }

  ended(run: Run, hasThrown: boolean, value: unknown): void {
    if (run.isOver) return;
    const error =
      run instanceof BatchRun
        ? this.#finishBatch(run, hasThrown, value)
        : this.#finishTry(run, hasThrown, value);
    run.endSpan?.(error);
  }

  #check(run: Run, now: number): MaybePromise<JobEvent | undefined> {
    const { runtime } = this;
    // Schemas and key functions may read a carried value, as they did at the push.
    const obstacle =
      run.meta.carried === undefined
        ? checkStart(run, now, runtime)
        : runtime.inContextOf(run, () => checkStart(run, now, runtime));
    if (!isSuspect(run) || this.#options.concurrency === 1) return obstacle;
    return andThen(obstacle, (found) => found ?? this.isolation.waitForTurn(run));
  }

  /** A batch's concurrency permits are in the name of its first job, which is held for them even if it cannot start. */
  #fillWithBatch(runs: readonly Run[], firstId: string, now: number): MaybePromise<void> {
    const [first] = runs;
    if (first?.job.id !== firstId) return this.giveBack(runs);
    this.#running.add(first);
    return andThen(
      mapInOrder(runs, (run) => this.#check(run, now)),
      (obstacles) => andThen(this.#setAsideIfHeld(first, obstacles), () => this.#startBatch(runs, obstacles)),
    );
  }

  #startBatch(runs: readonly Run[], obstacles: (JobEvent | undefined)[]): void {
    const first = runs[0]!;
    this.#running.delete(first);
    const members = first.abortedBy ? [] : runs.filter((run, index) => !obstacles[index] && !run.abortedBy);
    const batch = members.length > 0 ? new BatchRun(members) : undefined;
    const starting = new Set(members);
    for (const [index, run] of runs.entries()) {
      const finish = (): void => this.#finish(run, obstacles[index] ?? GIVEN_BACK);
      if (starting.has(run)) this.#noteStart(run);
      else if (batch && run === first && run.route!.spec.concurrency) batch.onEnded = finish;
      else finish();
    }
    if (!batch) return;
    batch.startedAt = members[0]!.startedAt;
    this.#running.add(batch);
    this.#attempt(batch);
  }

  /** The store has to know that a job is only held for the permits, or a crash would count as its start. */
  #setAsideIfHeld(first: Run, [own, ...others]: (JobEvent | undefined)[]): MaybePromise<void> {
    if (!own || !first.route?.spec.concurrency || !others.includes(undefined)) return;
    // Giving it back would then also undo the take that was abandoned.
    if (first.job.abandoned && own.type === 'givenBack') return;
    return writeWhileRunning(first, this, () => ({ type: 'setAside', isWaiting: true })).catch(
      this.runtime.outage.report,
    );
  }

  /** Answers with the error of the first job whose try has failed. */
  #finishBatch(batch: BatchRun, hasThrown: boolean, value: unknown): JobError | undefined {
    batch.isOver = true;
    this.#running.delete(batch);
    const errors = batch.members.map((member) => {
      batch.shareWith(member);
      const failed = batch.failures.get(member);
      if (failed) return this.#finishTry(member, true, failed.error);
      return this.#finishTry(member, hasThrown, hasThrown || isSnooze(value) ? value : undefined);
    });
    batch.onEnded?.();
    return errors.find(Boolean);
  }

  #finishTry(run: Run, hasThrown: boolean, value: unknown): JobError | undefined {
    const { runtime } = this;
    run.endedAt = this.#clock.end();
    tallyOf(run.job, run.route, runtime).run.note(Math.max(0, run.endedAt - run.startedAt!));
    const event = hasThrown ? eventAfterThrow(run, value, runtime) : eventAfterReturn(run, value, runtime);
    if (event.type === 'returned') this.watcher?.completed();
    this.#finish(run, event);
    return event.type === 'tryFailed' ? event.failure.error : undefined;
  }

  #start(run: Run, obstacle: JobEvent | undefined): void {
    if (obstacle || run.abortedBy) return this.#finish(run, obstacle ?? GIVEN_BACK);
    this.#noteStart(run);
    this.#attempt(run);
  }

  #noteStart(run: Run): void {
    const { runtime } = this;
    const { job } = run;
    run.startedAt = this.#clock.start();
    this.ran++;
    const dueAt = Math.max(dueSince(job, run.meta.limits), job.createdAt);
    tallyOf(job, run.route, runtime).wait.note(Math.max(0, run.startedAt - dueAt));
    if (runtime.backend.settings.events.started)
      runtime.emit('started', run, () => aboutJob(run, run.job.data));
  }

  #attempt(run: Run): void {
    this.runtime.inContextOf(run, () => attempt(run, this));
  }

  #finish(run: Run, event: JobEvent): void {
    run.isOver = true;
    run.data = undefined;
    if (this.#lender === run) this.#lender = undefined;
    run.move = moveFor(run, event, this.runtime.clock);
    this.#running.delete(run);
    this.submit(run);
  }
}
