import { hostname } from 'node:os';
import { Audit, AUDIT_EVERY } from '../../features/limits/audit.js';
import { saveStatistics } from '../../features/monitoring/history.js';
import {
  ANNOUNCE_EVERY,
  announceWorker,
  vouchForWorker,
  withdrawWorker,
} from '../../features/monitoring/presence.js';
import { endLostChildren } from '../../features/steps/lost-children.js';
import { writerFor } from '../../features/writer.js';
import { configId } from '../../job/schedule/entry.js';
import { deferred } from '../../support/async.js';
import { repeat, type Repeating, type Round } from '../../support/repeat.js';
import { Relaying } from '../../transactions/outbox/relaying.js';
import type { Worker } from '../loop/worker.js';
import type { Runtime } from '../runtime/runtime.js';
import { failExpired } from './expiry.js';
import { FailedJobPruner } from './failed-jobs.js';
import { Regrouping } from './regrouping.js';

const SWEEP_EVERY = 5000;
const EXPIRE_EVERY = 1000;
/** Looking for lost children takes no more than a hundredth of a process's time. */
const LOST_CHILDREN_PAUSE_PER_COST = 100;
const RUNNING_LISTED = 20;
/** The more kinds of job there are, the less often their statistics are saved, to keep to about this rate. */
const SAVED_BYTES_PER_MS = 8;
const SAVE_EVERY = { least: 2000, most: 15_000 };

/** What a working process does beside running jobs. Any number of processes may do it at once. */
export class Maintenance {
  readonly #runtime: Runtime;
  readonly #workers: () => readonly Worker[];
  readonly #startedAt: number;
  readonly #loops: Pick<Repeating, 'stop'>[] = [];
  readonly #announced = new Set<string>();
  readonly #detached = new Set<string>();
  readonly #relays: Relaying[];
  #lastFirstRound = Promise.resolve();

  constructor(runtime: Runtime, workers: () => readonly Worker[]) {
    this.#runtime = runtime;
    this.#workers = workers;
    this.#startedAt = runtime.clock.now();
    this.#relays = Relaying.allOf(runtime, () => this.#wakeWorkers());
  }

  /** A worker that stops when it finds nothing to do calls `catchUp` in place of the timed tasks. */
  start({ stopsWhenEmpty }: { stopsWhenEmpty: boolean }): void {
    const { backend, store } = this.#runtime;
    if (backend.has('records')) this.#repeat(() => this.#report());
    if (backend.has('records')) this.#repeat(() => this.#saveStatistics());
    const shortestSleep = Math.min(...this.#workers().map(({ group }) => group.sleep));
    for (const relay of this.#relays) this.#loops.push(relay.start(shortestSleep));
    if (!stopsWhenEmpty) this.#startTimedTasks();
    if (store.sweep) this.#repeat(async () => ((await store.sweep!()) ? 0 : SWEEP_EVERY));
  }

  #startTimedTasks(): void {
    const runtime = this.#runtime;
    const { backend, store, jobs, scheduler } = runtime;
    // A worker that is being replaced leaves the schedule to the new code.
    this.#repeat(async () => (this.#isWorking ? scheduler.tick() : Infinity));
    // If none of its own jobs can expire it looks less often, for the sake of jobs that other code has pushed.
    const expireEvery = [...jobs.values()].some((job) => job['~spec'].expires) ? EXPIRE_EVERY : SWEEP_EVERY;
    if (backend.has('inspect')) this.#repeat(async () => ((await failExpired(runtime)) ? 0 : expireEvery));
    const pruner = new FailedJobPruner(runtime, this.#queues);
    if (pruner.isNeeded) this.#repeat(async () => ((await pruner.step()) ? 0 : SWEEP_EVERY));
    this.#repeat(() => this.#endLostChildren());
    if (!backend.has('lanes')) return;
    const [audit, regrouping] = [new Audit(store, jobs), new Regrouping(runtime, this.#queues)];
    this.#repeat(() => audit.step());
    this.#repeat(async () => ((await regrouping.step()) ? 0 : AUDIT_EVERY));
  }

  async emptyOutbox(): Promise<void> {
    for (const relay of this.#relays) await relay.empty();
  }

  /** Runs each timed task to its end. They can add jobs or free them, so a worker does this before it stops. */
  readonly catchUp = async (): Promise<void> => {
    const { backend, store, jobs } = this.#runtime;
    await this.emptyOutbox();
    while (backend.has('inspect') && (await failExpired(this.#runtime)));
    for (const pruner = new FailedJobPruner(this.#runtime, this.#queues); await pruner.step(););
    await this.#endLostChildren();
    if (backend.has('lanes')) await new Audit(store, jobs).step();
  };

  /** For a worker whose handlers outlive the stop. While it is present, a retry of a cancelled job waits for them. */
  keepPresent({ id, slots }: Worker): void {
    const { store, backend } = this.#runtime;
    if (!backend.has('records')) return;
    this.#detached.add(id);
    const timer = setInterval(() => {
      const isGone = slots.running.length === 0;
      if (isGone) clearInterval(timer);
      // The application may have closed the store, and a presence that is left behind expires.
      (isGone ? withdrawWorker : vouchForWorker)(store, id).catch(() => {});
    }, ANNOUNCE_EVERY).unref();
  }

  async stop(): Promise<void> {
    const { store, backend } = this.#runtime;
    await Promise.all(this.#loops.map((loop) => loop.stop()));
    if (!backend.has('records')) return;
    await Promise.all([
      this.#saveStatistics(),
      ...[...this.#announced].filter((id) => !this.#detached.has(id)).map((id) => withdrawWorker(store, id)),
    ]);
  }

  get #isWorking(): boolean {
    return this.#workers().some((worker) => !worker.isStopping);
  }

  get #queues(): string[] {
    return this.#workers().flatMap(({ group }) => group.queues);
  }

  #wakeWorkers(): void {
    for (const worker of this.#workers()) worker.wake();
  }

  /** The tasks start one after another, or each would have a connection opened for it. */
  #repeat(round: Round): void {
    const [before, first] = [this.#lastFirstRound, deferred()];
    this.#lastFirstRound = first.promise;
    this.#loops.push(
      repeat(() => before.then(round).finally(() => first.resolve()), this.#runtime.outage.report),
    );
  }

  async #endLostChildren(): Promise<number> {
    const { backend, store } = this.#runtime;
    if (!backend.has('records') || !backend.has('inspect')) return Infinity;
    const [writer, startedAt] = [writerFor(store), performance.now()];
    for (const queue of new Set(this.#queues))
      await endLostChildren(store, writer, queue, () => this.#isWorking);
    return Math.max(AUDIT_EVERY, LOST_CHILDREN_PAUSE_PER_COST * (performance.now() - startedAt));
  }

  async #report(): Promise<number> {
    const { store, clock, backend } = this.#runtime;
    for (const { id, group, slots, isStopping } of this.#workers()) {
      const running = slots.running
        .flatMap(({ job, startedAt: since }) =>
          since === undefined ? [] : { id: job.id, job: job.name, queue: job.queue, since },
        )
        .sort((a, b) => a.since - b.since)
        .slice(0, RUNNING_LISTED);
      const { name, queues, concurrency } = group;
      const place = { host: hostname(), pid: process.pid, memory: process.memoryUsage.rss() };
      const times = { startedAt: this.#startedAt, seenAt: clock.now() };
      this.#announced.add(id);
      await announceWorker(store, {
        id,
        ...place,
        ...times,
        group: name,
        queues,
        concurrency,
        lease: group.retryAfter,
        stopping: isStopping,
        busy: slots.busy,
        running,
        schedule: backend.settings.schedule.map(configId),
      });
    }
    return ANNOUNCE_EVERY;
  }

  async #saveStatistics(): Promise<number> {
    const { statistics, store, clock } = this.#runtime;
    const news = statistics.take();
    if (news.length === 0) return SAVE_EVERY.least;
    const written = await saveStatistics(store, news, clock.now()).catch((error: unknown) => {
      statistics.add(news);
      throw error;
    });
    this.#runtime.onStatistics?.(news);
    return Math.min(Math.max(SAVE_EVERY.least, written / SAVED_BYTES_PER_MS), SAVE_EVERY.most);
  }
}
