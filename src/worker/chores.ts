import { hostname } from 'node:os';
import { readNotices } from '../limits/notices.js';
import { isLimited, NOTICE_QUEUE } from '../limits/rules.js';
import { addActivity, saveActivity } from '../monitor/activity.js';
import { ANNOUNCE_EVERY, announceWorker, withdrawWorker } from '../monitor/presence.js';
import { newId } from '../support/ids.js';
import { repeat, type Repeating, type Round } from '../support/repeat.js';
import { Relaying } from '../transactions/outbox/relaying.js';
import type { Runtime } from './runtime.js';
import type { Worker } from './worker.js';

const SWEEP_EVERY = 5000;
const RUNNING_LISTED = 20;

/** What a working process does beside running jobs. Any number of processes may do it at once. */
export class Chores {
  readonly #runtime: Runtime;
  readonly #workers: () => readonly Worker[];
  readonly #id = newId();
  readonly #startedAt: number;
  readonly #loops: Repeating[] = [];
  readonly #announced = new Set<string>();
  readonly #relaying: Relaying | undefined;
  #unwatch: (() => void) | undefined;
  #reading: Promise<unknown> = Promise.resolve();
  /** Counts the rounds that may have made jobs ready. */
  #stirs = 0;

  constructor(runtime: Runtime, workers: () => readonly Worker[]) {
    this.#runtime = runtime;
    this.#workers = workers;
    this.#startedAt = runtime.clock.now();
    this.#relaying = runtime.backend.outbox && new Relaying(runtime.backend, runtime.log, () => this.#stir());
  }

  start({ keepsSchedule }: { keepsSchedule: boolean }): void {
    const { backend, store, jobs, scheduler } = this.#runtime;
    if (store.sweep) this.#repeat(async () => ((await store.sweep!()) ? 0 : SWEEP_EVERY));
    if (backend.has('records')) this.#repeat(() => this.#report());
    // A worker that is being replaced leaves the schedule to the new code.
    if (keepsSchedule)
      this.#repeat(async () => (this.#isWorking ? Math.min(await scheduler.tick(), 60_000) : Infinity));
    const shortestSleep = Math.min(...this.#workers().map(({ group }) => group.sleep));
    if (this.#relaying) this.#loops.push(this.#relaying.start(shortestSleep));
    if (!backend.has('lanes')) return;
    // Without limits of its own a process only looks now and then, for jobs that had them before a deploy.
    const hasLimits = [...jobs.values()].some((job) => isLimited(job['~spec']));
    const sleep = hasLimits ? shortestSleep : SWEEP_EVERY;
    const notices = this.#repeat(async () => Math.min(await this.#readNotices(), sleep));
    if (hasLimits) this.#unwatch = store.watch?.([NOTICE_QUEUE], notices.wake);
  }

  async emptyOutbox(): Promise<void> {
    await this.#relaying?.empty();
  }

  /** Does what could still make a job ready, and answers with a number that grows whenever that happened. */
  async catchUp(): Promise<number> {
    await this.emptyOutbox();
    if (this.#runtime.backend.has('lanes')) while ((await this.#readNotices()) === 0);
    return this.#stirs;
  }

  async stop(): Promise<void> {
    const { store, backend } = this.#runtime;
    this.#unwatch?.();
    await Promise.all(this.#loops.map((loop) => loop.stop()));
    if (!backend.has('records')) return;
    await Promise.all([this.#saveActivity(), ...[...this.#announced].map((id) => withdrawWorker(store, id))]);
  }

  get #isWorking(): boolean {
    return this.#workers().some((worker) => !worker.isStopping);
  }

  #stir(): void {
    this.#stirs++;
    for (const worker of this.#workers()) worker.wake();
  }

  #repeat(round: Round): Repeating {
    const loop = repeat(round, this.#runtime.outage.report);
    this.#loops.push(loop);
    return loop;
  }

  /** One reading at a time, so that `catchUp` does not miss what another has taken and not yet written. */
  #readNotices(): Promise<number> {
    const reading = this.#reading.then(async () => {
      const { read, nextIn } = await readNotices(this.#runtime.store, this.#id);
      if (read === 0) return Math.max(1, nextIn);
      this.#stir();
      return 0;
    });
    this.#reading = reading.catch(() => {});
    return reading;
  }

  async #report(): Promise<number> {
    const { store, clock } = this.#runtime;
    for (const { id, group, slots, isStopping } of this.#workers()) {
      const running = slots.running
        .filter(({ startedAt }) => startedAt > 0)
        .sort((a, b) => a.startedAt - b.startedAt)
        .slice(0, RUNNING_LISTED)
        .map(({ job, startedAt }) => ({ id: job.id, job: job.name, queue: job.queue, since: startedAt }));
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
        stopping: isStopping,
        busy: slots.running.length,
        running,
      });
    }
    await this.#saveActivity();
    return ANNOUNCE_EVERY;
  }

  async #saveActivity(): Promise<void> {
    const runtime = this.#runtime;
    const { activity } = runtime;
    if (activity.size === 0) return;
    runtime.activity = new Map();
    await saveActivity(runtime.store, activity, runtime.clock.now()).catch((error: unknown) => {
      addActivity(runtime.activity, activity);
      throw error;
    });
    runtime.onActivity?.(activity);
  }
}
