import { fork, type ChildProcess } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import type { Group, Selection } from '../config/groups.js';
import { vouchForWorker } from '../features/monitoring/presence.js';
import type { Statistics } from '../features/monitoring/statistics.js';
import type { Failure } from '../job/errors.js';
import { failure } from '../job/failure.js';
import type { Store } from '../store/contract.js';
import { deferred, settlesWithin } from '../support/async.js';
import { formatDuration } from '../support/duration.js';
import { DrayqError } from '../support/errors.js';
import { newId } from '../support/ids.js';
import type { Logger } from '../support/logger.js';
import { HAS_PROCESS_GROUPS, killProcessGroup } from '../support/process-groups.js';
import { INTERRUPTED } from '../worker/execution/outcome.js';
import type { Outage } from '../worker/runtime/outage.js';
import { DISPOSAL_TIME } from '../worker/work.js';
import { SHUTDOWN_STEP_TIME } from '../worker/worker-set.js';
import { workerNodeOptions } from './node-options.js';
import { ALARM_PIPE, type Alarm, type Loaded, type ToChild, type ToParent } from './protocol.js';
import type { SourceFiles } from './source-files.js';

/** What the processes of one parent share. */
export interface SharedContext {
  configPath: string;
  selection: Selection;
  /** As they were before `.env` was read and symlinks were resolved, so that a reload sees both afresh. */
  env: NodeJS.ProcessEnv;
  cwd: string;
  store: Store;
  /** Tells that store from any other. */
  address: string;
  log: Logger;
  outage: Outage;
  statistics: Statistics;
  /** With `--watch`. */
  sources: SourceFiles | undefined;
}

/** What a worker needs, after its grace, to abort its jobs, write their outcomes and dispose its services. */
const TIME_TO_EXIT = 3 * SHUTDOWN_STEP_TIME + DISPOSAL_TIME;

const BLOCK_WORTH_LOGGING = 500;
const TIME_TO_LOAD = 120_000;

/** The parent's end of one worker process. */
export class WorkerProcess {
  readonly id = newId();
  readonly loaded: Promise<Loaded>;
  /** Resolves with how it ended, in words. */
  readonly exited: Promise<string>;
  /** Resolves once it has exited and the programs that it started have been killed. */
  readonly programsEnded: Promise<void>;
  /** Resolves with the reason when it has stopped taking jobs of its own accord. */
  readonly retiring: Promise<string>;
  /** Resolves with the reason when it should be replaced, although it can work on meanwhile. */
  readonly unhealthy: Promise<string>;
  group: Group | undefined;
  hasCompletedJob = false;
  readonly #shared: SharedContext;
  readonly #child: ChildProcess;
  #whyLost: ((id: string) => Failure) | undefined;
  #isPastGrace = false;
  #renewedAt = -Infinity;
  #lastBlocker: string | undefined;

  constructor(shared: SharedContext) {
    this.#shared = shared;
    const { cwd, env, configPath, selection } = shared;
    const entry = fileURLToPath(new URL('./worker-process.js', import.meta.url));
    this.#child = fork(entry, {
      cwd,
      ...workerNodeOptions(env),
      // In a process group of its own, which the programs of its handlers join.
      detached: HAS_PROCESS_GROUPS,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc', 'pipe'],
    });

    const [loaded, retiring, unhealthy] = [deferred<Loaded>(), deferred<string>(), deferred<string>()];
    [this.loaded, this.retiring, this.unhealthy] = [loaded.promise, retiring.promise, unhealthy.promise];
    const closed = new Promise((resolve) => this.#child.on('close', resolve));
    this.exited = new Promise((resolve) => {
      this.#child.on('exit', (code, signal) => {
        const hint = existsSync(entry) ? '' : ` (${entry} is gone: restart drayq work)`;
        resolve(signal ? `by ${signal}` : `with exit code ${code}${hint}`);
      });
      this.#child.on(
        'error',
        (error) => this.pid === undefined && resolve(`before it began (${error.message})`),
      );
    });
    this.programsEnded = this.exited.then(async () => {
      // Its reaper holds the alarm pipe open. That goes first, since it finds descendants through their parents.
      await settlesWithin(SHUTDOWN_STEP_TIME, closed);
      if (HAS_PROCESS_GROUPS && this.pid !== undefined) killProcessGroup(this.pid);
    });
    // A turn later, so that the reason which it sent comes first.
    void this.exited.then((how) =>
      setImmediate(loaded.reject, new DrayqError(`A worker ended ${how} while it was loading.`)),
    );

    void settlesWithin(TIME_TO_LOAD, this.loaded).then((isInTime) => {
      if (isInTime) return;
      loaded.reject(
        new DrayqError(
          `A worker had not loaded after ${formatDuration(TIME_TO_LOAD)}. See what the config or its services() waits for.`,
        ),
      );
      this.#child.kill('SIGKILL');
    });

    const onLoaded = (found: Loaded): void => {
      if (found.store === shared.address) return loaded.resolve(found);
      // The parent could neither keep its leases there nor put its jobs back.
      loaded.reject(
        new DrayqError(
          'The config now names another store, and only a restart can move to it. Restart drayq work.',
        ),
      );
      void this.stop('hurry');
    };
    this.#child.on('message', (message: ToParent | null) => {
      // A handler can send anything.
      if (!message) return;
      if (message.type === 'loaded') onLoaded(message);
      else if (message.type === 'failed') loaded.reject(new DrayqError(message.message));
      else if (message.type === 'crashed')
        this.#whyLost ??= () =>
          failure(
            'worker-died',
            `The worker ended on an uncaught error while it ran the job: ${message.message}`,
          );
      else if (message.type === 'completed') this.hasCompletedJob = true;
      else if (message.type === 'interrupted') this.#isPastGrace = true;
      else if (message.type === 'imported') shared.sources?.add(message.paths);
      else if (message.type === 'retiring') retiring.resolve(message.why);
      else if (message.type === 'unhealthy') unhealthy.resolve(message.why);
      else if (message.type === 'statistics') shared.statistics.add(message.saved);
    });
    const alarms = this.#child.stdio?.[ALARM_PIPE] as Readable | undefined;
    if (alarms)
      createInterface({ input: alarms })
        .on('line', (line) => this.#onAlarm(line))
        .on('error', () => {});
    this.#send({ type: 'load', configPath, selection, reportsImports: shared.sources !== undefined });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  work(group: Group): void {
    this.group = group;
    this.#send({ type: 'work', id: this.id, group });
  }

  retire(): void {
    this.#send({ type: 'retire' });
  }

  /** It is killed if it has not ended by itself in time. */
  async stop(how: 'stop' | 'hurry'): Promise<void> {
    this.#send({ type: how });
    if (await settlesWithin(how === 'stop' ? (this.group?.grace ?? 0) : 0, this.exited)) return;
    this.#isPastGrace = true;
    if (!(await settlesWithin(TIME_TO_EXIT, this.exited))) this.#kill(() => INTERRUPTED);
  }

  /** Why a job that it still held when it ended has lost its try. */
  whyLost(id: string, how: string): Failure {
    return (
      this.#whyLost?.(id) ??
      (this.#isPastGrace
        ? INTERRUPTED
        : failure('worker-died', `The worker ended ${how} while it ran the job.`))
    );
  }

  #onAlarm(line: string): void {
    let alarm: Alarm;
    try {
      alarm = JSON.parse(line) as Alarm;
    } catch {
      return; // Cut short by a full pipe or a kill; the next one says the same.
    }
    const { blockedFor, running, timedOut, isPastTimeout, hangs } = alarm;
    const { log } = this.#shared;
    if (this.#whyLost) return;
    if (timedOut.length > 0) {
      log.error(
        { worker: this.pid, ids: timedOut.slice(0, 5) },
        'A job still runs after its timeout and the grace, so its worker is ended.',
      );
      const ids = new Set(timedOut);
      this.#kill((id) =>
        ids.has(id)
          ? failure('timed-out', 'The try ran on after its timeout and the grace, so its process was ended.')
          : failure('worker-died', 'The worker was ended because another job had outrun its timeout.'),
      );
    } else if (isPastTimeout) {
      // Any of its jobs may have held up the others. As after a crash, running them alone will show which.
      const message =
        "The worker's event loop was blocked past the timeout of one of its jobs, so it was ended.";
      log.error({ worker: this.pid, ids: running }, message);
      this.#kill(() => failure('worker-died', message));
    } else if (hangs) {
      const message = `The worker's event loop had not turned for ${formatDuration(blockedFor)}, so it was ended.`;
      log.error({ worker: this.pid, ids: running }, message);
      this.#kill(() => failure('worker-died', message));
    } else if (this.#isPastGrace) {
      this.#kill(() => INTERRUPTED);
    } else {
      this.#renewForBlocked(alarm).catch(this.#shared.outage.report);
    }
  }

  /** Keeps the leases of a worker that is blocked. */
  async #renewForBlocked({ blockedFor, running }: Alarm): Promise<void> {
    const { store, log, outage } = this.#shared;
    const lease = this.group!.retryAfter;
    const isNews = blockedFor >= BLOCK_WORTH_LOGGING && this.#lastBlocker !== running[0];
    if (isNews) this.#lastBlocker = running[0];
    if (performance.now() - this.#renewedAt > Math.min(lease / 4, 5000)) {
      this.#renewedAt = performance.now();
      await store.renew({ worker: this.id, lease });
      if (store.capabilities.includes('records')) await vouchForWorker(store, this.id);
    }
    if (!isNews) return;
    // Of several running jobs, the one that started last is the likeliest.
    const job = (await store.read({ jobs: running.slice(0, 1) })).jobs[0]?.name;
    const fields = {
      worker: this.pid,
      job,
      id: running[0],
      alsoRunning: running.length > 1 ? running.slice(1) : undefined,
    };
    outage.rarely(`blocked ${job}`, () =>
      log.warn(fields, "A job is blocking its worker's event loop. The parent keeps its lease."),
    );
  }

  #kill(whyLost: (id: string) => Failure): void {
    this.#whyLost ??= whyLost;
    this.#child.kill('SIGKILL');
  }

  #send(message: ToChild): void {
    // A process that has just died is dealt with when its exit is seen.
    if (this.#child.connected) this.#child.send(message, () => {});
  }
}
