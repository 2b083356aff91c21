import { hostname } from 'node:os';
import { processName } from '../../features/monitoring/presence.js';
import type { Replay } from '../../features/steps/replay.js';
import type { RunningJob } from '../../job/context.js';
import { parseDataOrKeep } from '../../job/data.js';
import type { AboutJob } from '../../job/events.js';
import type { JobMeta, Start } from '../../job/meta.js';
import { readMeta } from '../../job/meta-text.js';
import { hasOnFailed } from '../../job/on-failed.js';
import type { EndSpan } from '../../job/tracing.js';
import type { Move, Subject } from '../../lifecycle/move.js';
import type { TakenJob } from '../../store/jobs.js';
import type { Deferred } from '../../support/async.js';
import type { Route } from './routes.js';
import type { Timeout } from './timeout.js';

export type AbortCause = 'timed-out' | 'interrupted' | 'lost';

const THIS_PROCESS = processName({ host: hostname(), pid: process.pid });

/** A job in this worker's hands, from its take until its outcome is written. */
export class Run {
  /** Kept in step with what is stored. */
  readonly job: TakenJob;
  meta: JobMeta;
  /** Missing for a job that this worker's code does not know. */
  readonly route: Route | undefined;
  /** The schema's output. */
  data: unknown;
  /** On the store's clock. */
  startedAt: number | undefined;
  endedAt: number | undefined;
  /** Its try is over, or it was not started. Only its outcome is left to write. */
  isOver = false;
  thrown: unknown;
  /** What is thrown comes from a batch, and may be about another of its jobs. */
  sharesError = false;
  /** What is being written for it. A run has one move at a time. */
  move: Move | undefined;
  /** Set while that move is not its outcome but a write that the handler waits for, such as a step. */
  moveWritten: Deferred | undefined;
  /** How often in a row the store has refused that move. */
  refusals = 0;
  /** Writes of the handler's that its outcome has to wait for. */
  writes: Promise<void> | undefined;
  /** After `completeWithin`: the job's token before that transaction commits, and after. */
  completionTokens: readonly [string, string] | undefined;
  /** Its lease does not lapse before this time of `performance.now()`. */
  heldUntil = 0;
  /** Another worker or a cancel has taken it away. */
  isLost = false;
  onLost: (() => void) | undefined;
  abortedBy: AbortCause | undefined;
  abortReason: Error | undefined;
  /** Its handler returned after an abort that it could see, so its work may be half done. */
  wasCutShort = false;
  hasCalledSnooze = false;
  /** Once the handler has asked for steps. */
  replay: Replay | undefined;
  /** End the handler's part of the try; the first call counts. */
  resolve!: (result: unknown) => void;
  reject!: (error: unknown) => void;
  timeout: Timeout | undefined;
  endSpan: EndSpan | undefined;
  /** Its place in the memory that the watchdog reads. */
  watchdogEntry = -1;
  /** Its indexes in the worker's two `RunList`s. */
  readonly places: [held: number, running: number] = [-1, -1];
  #controller: AbortController | undefined;

  constructor(job: TakenJob, route: Route | undefined) {
    this.job = job;
    this.meta = readMeta(job);
    this.route = route;
  }

  get start(): Start | undefined {
    return this.startedAt === undefined ? undefined : { at: this.startedAt, worker: THIS_PROCESS };
  }

  /** Its data, if giving it up has to run an `onFailed`. */
  get onFailedData(): string | undefined {
    return hasOnFailed(this.route?.spec, this.meta) ? this.job.data : undefined;
  }

  /** Made on first use: most handlers never ask. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.abortReason) this.#controller.abort(this.abortReason);
    return this.#controller.signal;
  }

  /** A handler that watches its signal may return early, with its work half done. */
  get mayBeCutShort(): boolean {
    return this.abortedBy !== undefined && this.#controller !== undefined;
  }

  abort(cause: AbortCause, reason: Error): void {
    if (this.abortedBy) return;
    this.abortedBy = cause;
    this.abortReason = reason;
    this.#controller?.abort(reason);
  }

  /** The job is still this run's while the store has it under one of these tokens. */
  get tokens(): readonly string[] {
    return this.completionTokens ?? [this.job.token];
  }

  lose(): void {
    if (!this.isLost) this.onLost?.();
    this.isLost = true;
    if (!this.isOver) this.abort('lost', new Error('The job was cancelled, or its lease was lost.'));
  }
}

/** The job as handlers and listeners see it. */
export function infoOf({ job, meta }: Subject): RunningJob {
  const { id, name, queue, attempts, dueAt } = job;
  return { id, name, queue, attempt: attempts, dueAt: new Date(meta.history?.firstDueAt ?? dueAt) };
}

export function aboutJob(subject: Subject, data: string): AboutJob {
  return { job: infoOf(subject), data: parseDataOrKeep(data) };
}

export function logFieldsOf({ job }: Subject): Record<string, unknown> {
  return { job: job.name, id: job.id, queue: job.queue, attempt: job.attempts };
}
