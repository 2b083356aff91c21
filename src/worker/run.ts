import type { RunningJob } from '../job/context.js';
import { readMeta, type JobMeta } from '../job/meta.js';
import type { Transition } from '../lifecycle/transition.js';
import { slotOf } from '../limits/gates.js';
import type { Limits } from '../limits/rules.js';
import type { Replay } from '../steps/replay.js';
import type { TakenJob } from '../store/jobs.js';
import type { Route } from './routes.js';

export type AbortCause = 'timed-out' | 'interrupted' | 'lost';

/** A job in this worker's hands, from its take until its outcome is written. */
export class Run {
  /** Kept in step with what is stored. */
  readonly job: TakenJob;
  meta: JobMeta;
  /** Missing for a job that this worker's code does not know. */
  readonly route: Route | undefined;
  /** The schema's output. */
  data: unknown;
  limits: Limits | undefined;
  /** On the store's clock; 0 until the handler is called. */
  startedAt = 0;
  /** What is to be written: null for a job that is simply done, undefined while it runs. */
  outcome: Transition | null | undefined;
  /** Another worker or a cancel has taken it away. */
  isLost = false;
  abortedBy: AbortCause | undefined;
  hasCalledSnooze = false;
  /** Writes of the handler's that its outcome has to wait for. */
  writes: Promise<void> | undefined;
  /** Once the handler has asked for steps. */
  replay: Replay | undefined;
  /** End the handler's part of the try; the first call counts. */
  resolve!: (result: unknown) => void;
  reject!: (error: unknown) => void;
  /** Its place on the watchdog's board. */
  boardSlot = -1;
  placeAmongHeld = -1;
  placeAmongRunning = -1;
  #abortReason: Error | undefined;
  #controller: AbortController | undefined;

  constructor(job: TakenJob, route: Route | undefined) {
    this.job = job;
    this.meta = readMeta(job);
    this.route = route;
  }

  get info(): RunningJob {
    const { id, name, queue, attempts, dueAt } = this.job;
    return { id, name, queue, attempt: attempts, dueAt: new Date(this.meta.firstDueAt ?? dueAt) };
  }

  /** Its lane while it is set aside. Only an ordered job keeps its slot, and so holds up its key. */
  get keptSlot(): string | null {
    const isOrdered = this.route ? this.route.spec.concurrency?.ordered : this.meta.isOrdered;
    return (isOrdered && slotOf(this)) || null;
  }

  get logFields(): Record<string, unknown> {
    return { job: this.job.name, id: this.job.id, queue: this.job.queue, attempt: this.job.attempts };
  }

  /** Made on first use: most handlers never ask. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#abortReason) this.#controller.abort(this.#abortReason);
    return this.#controller.signal;
  }

  get abortReason(): Error | undefined {
    return this.#abortReason;
  }

  /** A handler that watches its signal may return early, with its work half done. */
  get mayBeCutShort(): boolean {
    return this.abortedBy !== undefined && this.#controller !== undefined;
  }

  abort(cause: AbortCause, reason: Error): void {
    if (this.abortedBy) return;
    this.abortedBy = cause;
    this.#abortReason = reason;
    this.#controller?.abort(reason);
  }

  lose(): void {
    this.isLost = true;
    if (this.outcome === undefined)
      this.abort('lost', new Error('The job was cancelled, or its lease was lost.'));
  }
}
