import { Worker as Thread } from 'node:worker_threads';
import { StoreQueue } from '../../client/queue.js';
import { selectGroups, type Group } from '../../config/groups.js';
import { loadProject } from '../../config/load.js';
import { Backend } from '../../enqueue/backend.js';
import { messageWithRootCause } from '../../job/failure.js';
import { messageOf } from '../../support/errors.js';
import { outliveOutput } from '../../support/streams.js';
import { CrashHandler } from '../../worker/crash.js';
import { finishProcess } from '../../worker/finish-process.js';
import type { TryWatcher } from '../../worker/execution/attempt.js';
import { BatchRun } from '../../worker/execution/batch-run.js';
import { isSuspect } from '../../worker/loop/isolation.js';
import type { Worker } from '../../worker/loop/worker.js';
import { endProgramsWithProcess } from '../../worker/programs.js';
import type { Runtime } from '../../worker/runtime/runtime.js';
import { startRuntime, unservedBy, work } from '../../worker/work.js';
import { WorkerSet } from '../../worker/worker-set.js';
import { ALARM_PIPE, IS_WORKER, type ToChild, type ToParent } from '../protocol.js';
import { stopSignals } from '../signals.js';
import { reportImports } from './report-imports.js';
import { SharedStatus } from './shared-status.js';
import type { StartedBatch, WatchdogSettings } from './watchdog.js';

const HAS_SUSPECTS = 'it runs the jobs of a crashed worker one at a time';

/** The life of a worker process: load, work, and stop when the parent says so or is gone. */
export function serveParent(): void {
  // Before the application's code, which may block while it loads.
  const watchdog = new Thread(new URL('./watchdog.js', import.meta.url), {
    workerData: process.ppid,
    execArgv: [],
    env: {},
    resourceLimits: { maxYoungGenerationSizeMb: 1 },
  });
  watchdog.unref();
  let runtime: Runtime | undefined;
  let workerSet: WorkerSet | undefined;

  const finish = (): void => {
    const workers = workerSet?.workers ?? [];
    if (workers.some(({ slots }) => slots.hasInterrupted)) send({ type: 'interrupted' });
    void finishProcess(runtime, workers, process.connected);
  };
  const end = (how: 'retire' | 'stop' | 'hurry'): void => (workerSet ? workerSet[how]() : finish());

  Object.assign(globalThis, { [IS_WORKER]: true });
  outliveOutput();
  endProgramsWithProcess(ALARM_PIPE);
  const crashes = new CrashHandler((error) =>
    send({ type: 'crashed', message: messageWithRootCause(error) }),
  );
  process.on('message', (message: ToChild) => {
    if (message.type === 'load') {
      if (message.reportsImports) reportImports((paths) => send({ type: 'imported', paths }));
      load(message).then(
        (loaded) => (runtime = loaded),
        (error: unknown) => send({ type: 'failed', message: messageOf(error) }, () => process.exit(1)),
      );
    } else if (message.type === 'work') {
      workerSet = startWorkers(runtime!, message.id, message.group, watchdog);
      crashes.surviveRejections(runtime!, workerSet, () =>
        send({ type: 'unhealthy', why: 'of an unhandled rejection' }),
      );
      void workerSet.ended.then(finish);
    } else {
      end(message.type);
    }
  });
  process.on('disconnect', () => end('hurry'));
  // A service manager or nodemon signals the whole tree. Only the parent counts signals, and reloads.
  for (const signal of stopSignals()) process.on(signal, () => end('stop'));
  process.on('SIGHUP', () => {});
}

function send(message: ToParent, sent: () => void = () => {}): void {
  process.send!(message, undefined, undefined, sent);
}

async function load({ configPath, selection }: ToChild & { type: 'load' }): Promise<Runtime> {
  const { settings, root } = await loadProject(configPath);
  const groups = selectGroups(settings, selection);
  const backend = new Backend(settings, { root });
  backend.keepConnected();
  const runtime = await startRuntime(new StoreQueue(backend, work));
  runtime.onStatistics = (saved) => send({ type: 'statistics', saved });
  // After the caller has the runtime, which the parent's answer will need.
  setImmediate(send, {
    type: 'loaded',
    groups,
    unserved: unservedBy(runtime, groups),
    store: runtime.backend.address,
  });
  return runtime;
}

function startWorkers(runtime: Runtime, id: string, group: Group, watchdog: Thread): WorkerSet {
  let hasHadSuspects = false;
  const shouldRetire = (worker: Worker): boolean => {
    if (worker.isStopping) return false;
    const why = whyRetire(worker);
    if (why) send({ type: 'retiring', why });
    else if (!hasHadSuspects && worker.slots.isolation.isOn) {
      hasHadSuspects = true;
      send({ type: 'unhealthy', why: HAS_SUSPECTS });
    }
    return why !== undefined;
  };
  return new WorkerSet(runtime, [group], {
    id,
    watcher: watchTries(group, watchdog),
    shouldRetire,
    endsProcess: true,
  });
}

function whyRetire({ slots, group: { maxMemory } }: Worker): string | undefined {
  // A batch can leave thousands of suspects. Each successor would retire at once, so the pool has to pace those.
  if (slots.isolation.isOn && slots.running.some((run) => isSuspect(run) && !run.route?.spec.batch))
    return HAS_SUSPECTS;
  // Not before its first job, or a limit below what the code needs to load would replace workers for ever.
  if (maxMemory && slots.ran > 0 && process.memoryUsage.rss() > maxMemory)
    return 'it uses more than maxMemory';
  return undefined;
}

function watchTries({ concurrency, retryAfter, grace, maxBlocked }: Group, watchdog: Thread): TryWatcher {
  // One job may have lent its slot.
  const capacity = concurrency + 1;
  const status = new SharedStatus(capacity);
  const interval = Math.min(250, retryAfter / 10, Math.max(10, maxBlocked / 4));
  const settings: WatchdogSettings = { memory: status.memory, capacity, interval, grace, maxBlocked };
  watchdog.postMessage(settings);
  setInterval(() => status.beat(), interval).unref();
  let hasCompleted = false;
  return {
    started(run) {
      const { timeout } = run.route!.policy;
      const index = (run.watchdogEntry = status.add(run.job.id, timeout));
      if (run instanceof BatchRun && timeout !== null)
        watchdog.postMessage({ index, ids: run.members.map(({ job }) => job.id) } satisfies StartedBatch);
    },
    timesOutIn: (run, delay) => status.setDeadline(run.watchdogEntry, delay),
    ended: (run) => status.remove(run.watchdogEntry),
    completed() {
      if (!hasCompleted) send({ type: 'completed' });
      hasCompleted = true;
    },
  };
}
