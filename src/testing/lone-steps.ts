import { Journal } from '../features/steps/records.js';
import { Replay, StepMistake, type StepHost } from '../features/steps/replay.js';
import { createStep } from '../features/steps/step.js';
import type { Step } from '../job/context.js';
import { isSnooze } from '../job/snooze.js';
import { deferred } from '../support/async.js';
import { nextTurn } from '../support/timers.js';

/** A worker's own steps for a handler that has no queue, so that they refuse what they would in a worker. */
export class LoneSteps {
  readonly step: Step;
  readonly #replay: Replay;
  readonly #ended = deferred<unknown>();
  #hasHandlerEnded = false;

  constructor(jobName: string) {
    const host: StepHost = {
      jobId: jobName,
      jobName,
      tags: undefined,
      revivals: 0,
      mayHaveKeptSteps: false,
      timeout: null,
      // Every sleep is over at once, except one that the handler has not waited for.
      now: () => (this.#hasHandlerEnded ? 0 : Infinity),
      after: (delay) => delay,
      save: () => nextTurn(),
      fail: (error) => this.#ended.reject(error),
      pause() {},
      checkFinished() {},
      signalSchema: () => undefined,
      whyAborted: () => undefined,
      hasFreeSlot: () => false,
      lendSlot: () => false,
      reclaimSlot: () => true,
      orderedLanes: async () => new Map(),
      readJournal: async () => new Journal(jobName, new Map()),
    };
    // As a mistake, or a handler that catches a child's failure would take it for one.
    const needsQueue = (...[name]: unknown[]): Promise<never> =>
      this.#replay.enter(String(name), 'run', () => {
        throw new StepMistake(
          `runJob: the step ${String(name)} of ${jobName} needs a queue. Push the job to createTestQueue(config), and drain it.`,
        );
      });
    this.#replay = new Replay(host);
    this.step = {
      ...createStep(host, this.#replay, { queue: 'default', maxDataSize: Infinity, checkSupport() {} }),
      waitFor: needsQueue,
      call: needsQueue,
      all: needsQueue,
      allSettled: needsQueue,
    };
  }

  /** Settles as the handler does, once its steps have, or rejects for a mistake in them. */
  around(handle: () => Promise<unknown>): Promise<unknown> {
    const { promise, resolve, reject } = this.#ended;
    handle().then(
      (result) => {
        this.#hasHandlerEnded = true;
        this.#replay[isSnooze(result) ? 'afterSteps' : 'afterReturn'](() => resolve(result));
      },
      (error: unknown) => this.#replay.afterSteps(() => reject(error)),
    );
    return promise;
  }
}
