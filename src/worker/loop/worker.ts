import type { Group } from '../../config/groups.js';
import { Dispatcher } from '../../features/limits/dispatcher.js';
import { writerFor } from '../../features/writer.js';
import type { TopUp, Writer } from '../../lifecycle/writer.js';
import type { Exchanged, Take } from '../../store/contract.js';
import { deferred } from '../../support/async.js';
import { newId } from '../../support/ids.js';
import { Overlap } from '../../support/overlap.js';
import { pauseAfter } from '../../support/repeat.js';
import { Ticker } from '../../support/ticker.js';
import type { TryWatcher } from '../execution/attempt.js';
import { runsAlone } from '../execution/batch-run.js';
import { routesFor, type Routes } from '../execution/routes.js';
import { Run } from '../execution/run.js';
import type { Runtime } from '../runtime/runtime.js';
import { ControlView } from './control-view.js';
import { Leases } from './leases.js';
import { movesOf, PendingWrites } from './pending-writes.js';
import { Slots } from './slots.js';

/** Smaller halves cost more in calls than they gain. */
const SMALLEST_HALF = 10;
const LONGEST_WAIT = 1000;

export interface WorkerOptions {
  /** Leases go by it. */
  id?: string;
  watcher?: TryWatcher | undefined;
  /** With this, the worker stops once it finds nothing to do. It does what could still make a job due. */
  catchUp?: (() => Promise<void>) | undefined;
  /** Asked before each take. True stops the worker. */
  shouldRetire?: ((worker: Worker) => boolean) | undefined;
}

/**
 * The loop of one worker. Each batch writes all that has happened and takes as many jobs as there are
 * free slots, in one call. Nothing is taken ahead, and no timer sits between a job and the next.
 */
export class Worker {
  readonly id: string;
  readonly group: Group;
  readonly slots: Slots;
  /** Jobs taken. */
  taken = 0;
  isStopping = false;
  readonly #runtime: Runtime;
  readonly #options: WorkerOptions;
  readonly #routes: Routes;
  readonly #leases: Leases;
  readonly #control: ControlView;
  readonly #pending: PendingWrites;
  readonly #dispatcher: Dispatcher;
  readonly #writer: Writer;
  readonly #ticker = new Ticker(() => Math.min(this.#act(performance.now()), LONGEST_WAIT));
  readonly #stopped = deferred();
  readonly #unwatch: (() => void) | undefined;
  /** Of the slots, or Infinity where batches are not halved. */
  readonly #half: number;
  readonly #batches = new Overlap();
  /** A call is under way during which no batch is sent. */
  #isBusy = false;
  #failures = 0;
  #pausedUntil = 0;
  /** When a take may find something; 0 for now. */
  #lookAt = 0;
  /** The last batch wrote nothing and found nothing. */
  #isDrained = false;
  #takenAtCatchUp = -1;

  constructor(runtime: Runtime, group: Group, options: WorkerOptions = {}) {
    this.id = options.id ?? newId();
    this.group = group;
    this.#runtime = runtime;
    this.#options = options;
    const half = Math.floor(group.concurrency / 2);
    this.#half = runtime.store.isPipelined && half >= SMALLEST_HALF ? half : Infinity;
    this.#routes = routesFor(runtime, group.queues, group.supervisor);
    this.#leases = new Leases(runtime, this.id, group.retryAfter);
    this.#control = new ControlView(runtime, group.queues);
    this.#pending = new PendingWrites(runtime, (run) => this.#leases.release(run));
    this.#dispatcher = new Dispatcher({
      jobs: runtime.jobs,
      stopsWhenEmpty: options.catchUp !== undefined,
      runsAlone: ({ job, meta }) => runsAlone(job, meta, this.#routes(job.queue, job.name)),
    });
    this.#writer = writerFor(runtime.store, this.#dispatcher);
    const submit = (run: Run): void => {
      this.#pending.add(run);
      // Waiting for the end of the turn only pays while another job could join the batch.
      if (this.slots.running.some((other) => other !== run)) this.#ticker.ask();
      else this.#ticker.hurry();
    };
    const { concurrency } = group;
    this.slots = new Slots(runtime, { concurrency, watcher: options.watcher, submit, wake: this.wake });
    this.#unwatch = runtime.store.watch?.(group.queues, this.wake, this.id);
    this.#ticker.ask();
  }

  /** Resolves once it has stopped and the store has all its outcomes. */
  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  readonly wake = (): void => {
    this.#lookAt = 0;
    this.#ticker.ask();
  };

  /** Takes nothing new, and stops when its jobs have finished, however long that takes. */
  retire(): void {
    this.isStopping = true;
    this.#unwatch?.();
    this.#ticker.ask();
  }

  /** Nobody waits for it any longer: it looks after its jobs only while the process lives anyway. */
  detach(): void {
    this.#ticker.keepsAlive = false;
    this.#ticker.ask();
  }

  /** Starts what is due, and answers with how long there is nothing more to start. */
  #act(now: number): number {
    const [leases, control] = [this.#leases, this.#control];
    const writeIn = Math.min(this.#pending.dueIn(now), this.#dispatcher.dueIn);
    const isIdle = this.slots.running.length + this.#pending.size + this.#batches.inFlight === 0;
    if (this.#isBusy) return Infinity;
    if (this.isStopping && isIdle && (writeIn > 0 || this.#failures > 0)) return this.#stop();
    if (now < this.#pausedUntil) return this.#pausedUntil - now;
    // First, or after a stall this worker would take its own jobs for abandoned.
    if (leases.renewalDueIn <= 0)
      return leases.isInDoubt && this.#batches.inFlight > 0
        ? Infinity
        : this.#exclusively(() => leases.renew());
    if (control.isOutdated) return this.#exclusively(() => this.#readControl());
    if (this.#options.shouldRetire?.(this)) this.retire();
    if (this.slots.isolation.isOn && this.#pending.size + this.#batches.inFlight === 0)
      this.slots.isolation.advance();

    const free = this.#free;
    const controlIn = control.dueIn(now, isIdle);
    // A batch shows a cancel only through its take.
    if (controlIn <= 0 && free === 0) return this.#lookAround(now);
    const sendIn = Math.min(writeIn, free > 0 ? this.#lookAt - now : Infinity);
    const overlapIn = this.#overlapIn(now);
    if (sendIn <= 0 && overlapIn <= 0) {
      const runs = this.#pending.nextBatch(now);
      const half = this.#isWorthHalving(runs, free) ? this.#half : 0;
      if (half > 0) void this.#send(runs.splice(0, half), half, now);
      void this.#send(runs, free - half, now);
      return Infinity;
    }
    if (controlIn <= 0) return this.#lookAround(now);
    if (isIdle && this.#options.catchUp) return this.#finishOrLookAgain(this.#options.catchUp);
    return Math.min(Math.max(sendIn, overlapIn), controlIn, leases.renewalDueIn);
  }

  /** The slots that a further take may fill. */
  get #free(): number {
    if (this.isStopping || this.#control.open.length === 0) return 0;
    return Math.max(0, this.slots.free - this.slots.reserved);
  }

  /** For a worker that has not taken for a while. With a take of no jobs, those that a limit holds back show as waiting. */
  #lookAround(now: number): number {
    const hasNews = this.#lookAt <= now && this.#control.open.length > 0 && !this.isStopping;
    if (!hasNews || !this.#dispatcher.hasLimits || this.#batches.inFlight > 0)
      return this.#exclusively(() => this.#readControl());
    this.#dispatcher.nextTake.hasCandidates = true;
    void this.#send(this.#pending.nextBatch(now), 0, now, true);
    return Infinity;
  }

  /** With two halves under way, the store works on one while this process runs the jobs of the other. */
  #isWorthHalving(runs: readonly Run[], free: number): boolean {
    if (Math.min(runs.length, free) < 1.5 * this.#half || this.#dispatcher.nextTake.hasCandidates)
      return false;
    return this.#writer.isPlain(movesOf(runs));
  }

  /** When another batch may be sent. Waiting for a lock twice would only make both batches smaller. */
  #overlapIn(now: number): number {
    return this.#writer.locking > 0
      ? Infinity
      : this.#batches.allowedIn(now, this.#runtime.store.isPipelined);
  }

  async #send(runs: Run[], limit: number, sentAt: number, takes = limit > 0): Promise<void> {
    const { clock } = this.#runtime;
    let take = takes ? this.#reserve(limit) : undefined;
    const clockAt = clock.elapsed();
    this.#batches.begin(sentAt);
    // A wake-up that comes during the call sets this back.
    if (take) this.#lookAt = Infinity;
    // All workers share the lock of limits, so each turn at it has to get as much done as it can.
    const topUp: TopUp = (fit) => {
      const late = this.#mayTopUp && this.#pending.latecomers(runs, fit);
      if (!late) return undefined;
      if (this.#options.shouldRetire?.(this)) this.retire();
      const free = take || this.#lookAt <= performance.now() ? this.#free : 0;
      runs = runs.concat(late);
      if (free > 0) take = this.#reserve(free, take);
      return late.length + free > 0 ? { moves: movesOf(runs), take } : undefined;
    };
    let exchanged: Exchanged | undefined;
    try {
      exchanged = await this.#writer.write(movesOf(runs), take, topUp);
      clock.sync(exchanged.now, clockAt);
      this.#succeed();
    } catch (error) {
      this.#fail(error);
    }
    this.#batches.end(sentAt);
    this.slots.reserved -= take?.limit ?? 0;
    this.#ticker.ask();
    for (const run of runs) this.#pending.settle(run);
    this.#isDrained = runs.length === 0 && exchanged?.stoppedBy === 'empty' && exchanged.jobs.length === 0;
    if (exchanged && take) this.#receive(exchanged, take, sentAt);
  }

  /** Only while nothing is due that would come before a new batch. */
  get #mayTopUp(): boolean {
    return !this.#isBusy && this.#failures === 0 && this.#leases.renewalDueIn > 0;
  }

  /** A take for so many slots more than an earlier one. */
  #reserve(slots: number, earlier?: Take): Take {
    const { open: queues, onlyIf } = this.#control;
    const limit = slots + (earlier?.limit ?? 0);
    this.slots.reserved += slots;
    return { worker: this.id, queues, limit, lease: this.group.retryAfter, onlyIf };
  }

  #receive(exchanged: Exchanged, { limit }: Take, sentAt: number): void {
    const { now, jobs, stoppedBy, nextAt } = exchanged;
    const dispatcher = this.#dispatcher;
    const { nextTake } = dispatcher;
    const dispatched = dispatcher.resultOf(exchanged);
    this.#control.noteTake(sentAt, stoppedBy !== 'guard');
    nextTake.afterTake(exchanged);
    const isEmpty = stoppedBy === 'empty' && jobs.length < limit && !nextTake.hasCandidates;
    const idleFor = isEmpty
      ? Math.min(
          this.group.sleep,
          (nextAt ?? Infinity) + nextTake.lateness - now,
          dispatched?.pause ?? Infinity,
        )
      : 0;
    this.#lookAt = Math.min(this.#lookAt, idleFor > 0 ? performance.now() + idleFor : 0);

    const runs = jobs.map((job) => new Run(job, this.#routes(job.queue, job.name)));
    this.#leases.hold(runs, sentAt);
    this.taken += runs.length;
    if (this.isStopping) this.slots.giveBack(runs);
    const checks =
      this.isStopping || stoppedBy === 'guard' ? [] : this.slots.fill(runs, now, dispatched?.batches);

    const { grant } = dispatched ?? {};
    if (!grant) return;
    void Promise.all(checks).then(() => {
      const started = runs.filter(({ startedAt }) => startedAt !== undefined).map(({ job }) => job.id);
      dispatcher.confirm(grant, new Set(started), this.#runtime.clock.after(0));
      this.#ticker.ask();
    });
  }

  #exclusively(call: () => Promise<void>): number {
    this.#isBusy = true;
    void call()
      .then(this.#succeed, this.#fail)
      .finally(() => {
        this.#isBusy = false;
        this.#ticker.ask();
      });
    return Infinity;
  }

  readonly #succeed = (): void => {
    this.#failures = 0;
    this.#runtime.outage.recovered();
  };

  readonly #fail = (error: unknown): void => {
    if (!this.#ticker.keepsAlive) return void this.#stop();
    this.#runtime.outage.report(error);
    this.#leases.doubt();
    this.#lookAt = 0;
    this.#pausedUntil = performance.now() + pauseAfter(++this.#failures);
  };

  async #readControl(): Promise<void> {
    if (!(await this.#control.read())) return;
    this.#leases.checkOftenUntil(this.#control.cancelsUntil);
    this.#lookAt = 0;
  }

  /** Finished once a take has found nothing, although all that could make a job due had been done before it. */
  #finishOrLookAgain(catchUp: () => Promise<void>): number {
    const isDrained = this.#isDrained || this.#control.open.length === 0;
    if (isDrained && this.#takenAtCatchUp === this.taken) return this.#stop();
    this.#lookAt = 0;
    if (!isDrained) return 0;
    return this.#exclusively(async () => {
      await catchUp();
      this.#takenAtCatchUp = this.taken;
    });
  }

  #stop(): number {
    this.isStopping = true;
    this.#ticker.stop();
    this.#unwatch?.();
    this.#stopped.resolve();
    return Infinity;
  }
}
