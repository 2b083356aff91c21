import { dirname, join, relative } from 'node:path';
import { envFilesIn } from '../config/env-files.js';
import { selectGroups, type Selection } from '../config/groups.js';
import { loadProject, workingFolder } from '../config/load.js';
import { Backend } from '../enqueue/backend.js';
import { liveWorkers, withdrawWorker } from '../features/monitoring/presence.js';
import { Statistics } from '../features/monitoring/statistics.js';
import { isInMemory } from '../store/in-memory.js';
import { settlesWithin } from '../support/async.js';
import { DrayqError, messageOf } from '../support/errors.js';
import { pauseAfter, repeat, type Repeating } from '../support/repeat.js';
import { count } from '../support/text.js';
import { sleep } from '../support/timers.js';
import { recoverJobs } from '../worker/background/recover.js';
import { Outage } from '../worker/runtime/outage.js';
import { SHUTDOWN_STEP_TIME } from '../worker/worker-set.js';
import { Pool } from './pool.js';
import { IS_WORKER, type Loaded } from './protocol.js';
import { ReloadListener } from './reload-requests.js';
import { SCALE_EVERY, Scaler } from './scaling.js';
import { SourceFiles } from './source-files.js';
import { WorkerProcess, type SharedContext } from './worker-process.js';

const WATCH_EVERY = 250;

/** Starts, watches, replaces, scales and reloads worker processes. It runs no job and hears of none. */
export class Parent {
  readonly backend: Backend;
  readonly shared: SharedContext;
  /** Each with what has to be done once it has ended. */
  readonly #processes = new Map<WorkerProcess, Promise<void>>();
  readonly #loops: Repeating[] = [];
  readonly #listener: ReloadListener | undefined;
  #pools: Pool[] = [];
  #reloads: Promise<unknown> = Promise.resolve();
  #stopped: Promise<void> | undefined;
  #isGone = false;
  #hasReloadFailed = false;

  private constructor(backend: Backend, shared: SharedContext) {
    this.backend = backend;
    this.shared = shared;
    this.#listener = backend.has('records')
      ? new ReloadListener(backend.store, () => this.reload())
      : undefined;
  }

  static async create(configPath: string, selection: Selection, { watch = false } = {}): Promise<Parent> {
    if (IS_WORKER in globalThis) {
      throw new DrayqError(
        'supervise was called inside a worker, which would start workers without end. Call it from a file that the config does not import.',
      );
    }
    const [env, cwd] = [{ ...process.env }, workingFolder()];
    const { settings, root } = await loadProject(configPath);
    const backend = new Backend(settings, { root });
    backend.keepConnected();
    const scales = selectGroups(settings, selection).some(({ workers }) => workers.min < workers.max);
    const store = scales ? backend.storeFor('workers: { min, max }', 'records') : backend.store;
    if (isInMemory(store)) {
      throw new DrayqError(
        'config: store is in memory, which worker processes cannot share. Use sqlite:PATH, or work --single.',
      );
    }
    const log = await backend.logger();
    const settingFiles = [
      configPath,
      join(root, 'tsconfig.json'),
      ...envFilesIn([cwd, dirname(configPath), root]),
    ];
    return new Parent(backend, {
      configPath,
      selection,
      env,
      cwd,
      store,
      address: backend.address,
      log,
      outage: new Outage(log),
      statistics: new Statistics(),
      sources: watch ? new SourceFiles(root, settingFiles) : undefined,
    });
  }

  get isStopping(): boolean {
    return this.#stopped !== undefined;
  }

  /** At least one worker has loaded the code and been given its queues. */
  get isWorking(): boolean {
    return !this.isStopping && [...this.#processes.keys()].some(({ group }) => group);
  }

  /** Rejects, with nothing left running and no job taken, if the code does not load. */
  async start(announce?: (loaded: Loaded) => void): Promise<void> {
    const starting = (async () => {
      await this.#listener?.listen();
      await this.#replaceWorkers(announce);
    })();
    this.#reloads = starting.catch(() => {});
    try {
      await starting;
      if (this.#listener) this.#repeat(() => this.#listener!.listen());
      const scaler = new Scaler();
      this.#repeat(() => this.#scale(scaler));
      const { sources } = this.shared;
      if (sources) this.#repeat(() => this.#reloadIfChanged(sources));
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** The old workers take nothing new once the new ones work, and stay if those do not load. */
  reload(): Promise<void> {
    const { log } = this.shared;
    const reloading = this.#reloads
      .then(() => this.#replaceWorkers())
      .then(
        () => log.info('Reloaded. The old workers finish their jobs.'),
        (error: unknown) => {
          // A stop ends the new workers too, so their error says nothing about the new code.
          if (this.isStopping) {
            log.info('The reload is given up, because the workers are stopping.');
            throw stopping();
          }
          log.error(`The reload failed, so the old workers stay. ${messageOf(error)}`);
          throw error;
        },
      );
    this.#reloads = reloading.catch(() => {});
    return reloading;
  }

  stop(): Promise<void> {
    return (this.#stopped ??= this.#stop());
  }

  /** Stops without the grace. */
  hurry(): Promise<void> {
    const stopped = this.stop();
    for (const worker of this.#processes.keys()) void worker.stop('hurry');
    return stopped;
  }

  async #reloadIfChanged(sources: SourceFiles): Promise<number> {
    const changed = await sources.findChange(this.#hasReloadFailed);
    if (changed && !this.isStopping) {
      this.shared.log.info(`${relative(this.shared.cwd, changed)} has changed.`);
      this.#hasReloadFailed = await this.reload().then(
        () => false,
        () => true,
      );
    }
    return WATCH_EVERY;
  }

  async #replaceWorkers(announce?: (loaded: Loaded) => void): Promise<void> {
    const fresh: WorkerProcess[] = [];
    const spawn = (): Promise<Loaded> => fresh[fresh.push(this.#spawn()) - 1]!.loaded;
    try {
      // One goes ahead: only the new code knows how many are needed, and a fault in it is met once.
      const loaded = await spawn();
      const total = loaded.groups.reduce((sum, group) => sum + this.#sizeFor(group), 0);
      await Promise.all(Array.from({ length: total - 1 }, spawn));
      if (this.isStopping) throw stopping();
      announce?.(loaded);
      const pools = loaded.groups.map(
        (group) =>
          new Pool(group, fresh.splice(0, this.#sizeFor(group)), () => this.#spawn(), this.shared.log),
      );
      for (const pool of this.#pools) pool.resize(0);
      this.#pools = pools;
    } finally {
      for (const unused of fresh) void unused.stop('hurry');
    }
  }

  /** A group that has grown keeps its size through a reload. */
  #sizeFor({ name, workers }: Pool['group']): number {
    const current = this.#pools.find(({ group }) => group.name === name)?.size ?? 0;
    return Math.min(workers.max, Math.max(workers.min, current));
  }

  #spawn(): WorkerProcess {
    if (this.isStopping) throw stopping();
    const worker = new WorkerProcess(this.shared);
    worker.loaded.catch(() => {});
    const afterwards = Promise.all([worker.exited, worker.programsEnded])
      .then(([how]) => this.#recover(worker, how))
      .finally(() => this.#processes.delete(worker));
    this.#processes.set(worker, afterwards);
    return worker;
  }

  async #recover(worker: WorkerProcess, how: string): Promise<void> {
    const { store, log, outage } = this.shared;
    for (let failures = 1; worker.group && !this.#isGone; failures++) {
      try {
        const jobs = await recoverJobs(store, worker.id, (id) => worker.whyLost(id, how));
        if (jobs > 0)
          log.warn({ worker: worker.pid }, `Put back ${count(jobs, 'job')} of a worker that ended ${how}.`);
        if (this.backend.has('records')) await withdrawWorker(store, worker.id);
        return;
      } catch (error) {
        outage.report(error);
        await sleep(pauseAfter(failures));
      }
    }
  }

  async #scale(scaler: Scaler): Promise<number> {
    for (const pool of this.#pools.filter(({ group }) => group.workers.min < group.workers.max)) {
      const { store } = this.shared;
      const busy = new Map((await liveWorkers(store)).map((worker) => [worker.id, worker.busy]));
      const size = await scaler.sizeFor(store, pool, busy);
      // A pool that was replaced or stopped meanwhile is empty, and stays so.
      if (size === pool.size || pool.size === 0) continue;
      this.shared.log.info({ supervisor: pool.group.name }, `Scaling to ${count(size, 'worker')}.`);
      pool.resize(size, busy);
    }
    return SCALE_EVERY;
  }

  #repeat(round: () => Promise<number>): void {
    // The workers log an outage, and the parent has nothing to add.
    if (!this.isStopping) this.#loops.push(repeat(round, () => {}));
  }

  async #stop(): Promise<void> {
    for (const pool of this.#pools) pool.resize(0);
    const quiet = Promise.all(this.#loops.map((loop) => loop.stop())).then(() => this.#listener?.withdraw());
    quiet.catch(() => {});
    const workers = [...this.#processes.keys()];
    for (const worker of workers) void worker.stop('stop');
    await Promise.all(workers.map(({ exited }) => exited));
    // With the store down, what is not put back is recovered when its lease lapses.
    const leftToDo = [quiet, this.#reloads, ...this.#processes.values()];
    await settlesWithin(2 * SHUTDOWN_STEP_TIME, Promise.allSettled(leftToDo));
    this.#isGone = true;
    await settlesWithin(SHUTDOWN_STEP_TIME / 4, this.backend.close());
  }
}

function stopping(): Error {
  return new DrayqError('The workers are stopping.');
}
