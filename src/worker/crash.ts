import { writeSync } from 'node:fs';
import type { JobError } from '../job/errors.js';
import { messageWithRootCause, toJobError } from '../job/failure.js';
import { startTimer } from '../support/async.js';
import { currentTry } from '../support/async-context.js';
import { printable } from '../support/text.js';
import type { Worker } from './loop/worker.js';
import type { Runtime } from './runtime/runtime.js';
import type { WorkerSet } from './worker-set.js';

/** How often a worker that may be kept alive only by stuck jobs is looked at. */
const CHECK_EVERY = 250;

/**
 * Meets the errors that nothing has caught, in a process that only works. Node would print their
 * properties, where HTTP clients keep a request's headers and body.
 */
export class CrashHandler {
  #onRejection: ((error: JobError) => void) | undefined;

  /** An uncaught error ends the process, after `report` has heard of it. */
  constructor(report: (error: JobError) => void = () => {}) {
    process.on('uncaughtExceptionMonitor', (thrown, origin) => {
      // The application has a handler of its own.
      if (process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback())
        return;
      const error = toJobError(thrown);
      if (origin === 'unhandledRejection' && this.#onRejection) {
        // Node looks for this listener next, and goes on if there is one.
        process.once('uncaughtException', () => {});
        return this.#onRejection(error);
      }
      const source = currentTry();
      const heading = source ? `drayq: job ${source.job} ${source.id}:` : 'drayq:';
      try {
        report(error);
        writeSync(process.stderr.fd, `${printable(`${heading} uncaught ${error.stack ?? error.message}`)}\n`);
      } finally {
        process.exit(1);
      }
    });
  }

  /**
   * From now on an unhandled rejection lets the running jobs finish: unlike an exception, it has cut no
   * other code short. `replace` is called at the first one, and has to bring the workers to an end.
   */
  surviveRejections({ log }: Runtime, workerSet: WorkerSet, replace: () => void): void {
    const stuck = new Set<unknown>();
    let isFirst = true;
    this.#onRejection = (error) => {
      const source = currentTry();
      log.error({ ...source, err: error }, `${source ? 'A job' : 'Code'} left an unhandled rejection.`);
      if (isFirst) replace();
      isFirst = false;

      // The rejection may be what its handler was waiting for, and the job would then never end.
      for (const { slots, group } of workerSet.workers) {
        const run = slots.running.find(({ job }) => job.id === source?.id);
        if (!run) continue;
        const message = `The job left an unhandled rejection, and had not ended after the grace: ${messageWithRootCause(error)}`;
        // A job that has not started may be waiting to run alone, and so for the stuck one. A stop gives it back.
        const isHeldOnlyByStuck = (worker: Worker): boolean =>
          worker.isStopping &&
          worker.slots.running.every((each) => stuck.has(each) || each.startedAt === undefined);
        const check = (): void => {
          if (run.isOver) return void stuck.delete(run);
          stuck.add(run);
          run.abort('interrupted', new Error(message));
          if (workerSet.workers.every(isHeldOnlyByStuck)) workerSet.hurry();
          else startTimer(CHECK_EVERY, check, false);
        };
        startTimer(group.grace, check, false);
      }
    };
  }
}
