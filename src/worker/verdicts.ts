import { PermanentError, type Failure } from '../job/errors.js';
import { failure, toJobError } from '../job/failure.js';
import type { JobMeta } from '../job/meta.js';
import { toPlainJson } from '../job/plain-json.js';
import { pauseAfterAttempt } from '../job/retry.js';
import { isSnooze, unreturnedSnooze, type Snooze } from '../job/snooze.js';
import { completed, failed, withFailure } from '../lifecycle/endings.js';
import type { Patch, Transition } from '../lifecycle/transition.js';
import { activityOf } from '../monitor/activity.js';
import type { Wait } from '../steps/replay.js';
import { NEVER } from '../store/jobs.js';
import { formatDuration } from '../support/duration.js';
import { messageOf } from '../support/errors.js';
import { WORKER_DEFAULTS } from '../config/settings.js';
import type { Run } from './run.js';
import type { Runtime } from './runtime.js';

const RETURNED_AFTER_ABORT =
  'The handler returned after its signal had aborted, which counts as done. To leave work unfinished, call signal.throwIfAborted().';

/** From this try on, a job whose worker always dies waits out its backoff, or its queue might never move. */
const POISON_AT_TRY = 10;

/** What the worker puts in place of a handler's result when its steps have paused. */
export class Pause {
  readonly waits: readonly Wait[];

  constructor(waits: readonly Wait[]) {
    this.waits = waits;
  }
}

/** Decides what becomes of a job once a try has ended, and says so in the log and to listeners. */
export class Verdicts {
  readonly #runtime: Runtime;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Null for a job that only has to be deleted. */
  returned(run: Run, result: unknown): Transition | null {
    if (isSnooze(result)) return this.#snoozed(run, result);
    if (run.hasCalledSnooze) return this.threw(run, unreturnedSnooze(run.job.name));
    if (result instanceof Pause) return this.#paused(run, result.waits);
    if (run.abortedBy === 'interrupted' && run.mayBeCutShort) return this.threw(run, run.abortReason);
    if (run.mayBeCutShort) this.#runtime.log.warn(run.logFields, RETURNED_AFTER_ABORT);

    const { job, meta, limits } = run;
    const { clock, backend } = this.#runtime;
    const { keep } = run.route!.spec;
    let text: string | undefined;
    let badResult: string | undefined;
    try {
      if (result !== undefined && (keep || meta.parent))
        text = toPlainJson(result, backend.maxDataSize, `${job.name}: result`).text;
    } catch (error) {
      badResult = messageOf(error);
      if (meta.parent) return this.threw(run, new PermanentError(badResult));
      this.#runtime.log.warn(run.logFields, `The job completed, but its result was not kept. ${badResult}`);
    }
    activityOf(this.#runtime.activity, job.queue).completed++;
    if (backend.settings.events.completed) {
      this.#runtime.emit('completed', () => ({ job: run.info, duration: clock.now() - run.startedAt }));
    }
    if (!keep && !job.lane && !meta.slot && !meta.parent) return null;
    const transition = completed(job, meta, { result: text, badResult, keep, now: keep ? clock.now() : 0 });
    transition.limits = limits;
    return transition;
  }

  threw(run: Run, thrown: unknown): Transition {
    if (isSnooze(thrown)) return this.threw(run, unreturnedSnooze(run.job.name));
    const { abortedBy } = run;
    const reason = abortedBy === 'timed-out' || abortedBy === 'interrupted' ? abortedBy : 'threw';
    // An aborted call throws something vague, and the signal's reason says more.
    const isVague = abortedBy && (thrown as Error | undefined)?.name === 'AbortError';
    const error = toJobError(isVague ? run.abortReason : thrown);
    return this.failedTry(run, { reason, error }, run.job.attempts, thrown);
  }

  /** Retries the job, or gives it up. `attempt` is the start that failed. */
  failedTry(run: Run, how: Failure, attempt: number, thrown: unknown): Transition {
    const { clock, log } = this.#runtime;
    const { tries, retryFor } = run.route!.policy;
    const now = clock.now();
    const firstStart = run.meta.firstStart ?? (run.startedAt || now);
    const meta = withFailure({ ...run.meta, firstStart }, { attempt, at: now, ...how });
    if (attempt >= tries || thrown instanceof PermanentError) return this.giveUp(run, meta, attempt, thrown);

    const isPoison =
      attempt >= POISON_AT_TRY && meta.failures!.every(({ reason }) => reason === 'worker-died');
    // The job itself has not failed, so it keeps its place at the head of the queue.
    const isBlameless = !isPoison && (how.reason === 'worker-died' || how.reason === 'interrupted');
    const pause = isBlameless ? 0 : this.#pauseAfter(run, attempt, thrown);
    if (retryFor !== undefined && now + pause > firstStart + retryFor)
      return this.giveUp(run, meta, attempt, thrown);

    const place = isBlameless ? { state: 'pending' as const, at: run.job.at } : this.#dueIn(pause);
    if (!run.isLost) {
      activityOf(this.#runtime.activity, run.job.queue).retried++;
      const next = pause > 0 ? `in ${formatDuration(pause)}` : 'at once';
      log.warn(
        { ...run.logFields, attempt, reason: how.reason, err: how.error },
        `A try failed. The next follows ${next}.`,
      );
      this.#runtime.emit('retrying', () => ({
        ...this.#eventOf(run, how, attempt, thrown),
        retryAt: new Date(now + pause),
      }));
    }
    return this.#putBack(run, { ...place, attempts: attempt }, meta);
  }

  /** Fails the job for the last of the failures in `meta`. */
  giveUp(run: Run, meta: JobMeta, attempts: number, thrown?: unknown): Transition {
    const {
      failures = [
        {
          attempt: attempts,
          at: this.#runtime.clock.now(),
          ...failure('worker-died', 'The job has used its tries.'),
        },
      ],
    } = meta;
    const how = failures.at(-1)!;
    if (!run.isLost) {
      activityOf(this.#runtime.activity, run.job.queue).failed++;
      // A schema's message can quote the data.
      const err = how.reason === 'invalid-data' ? undefined : how.error;
      this.#runtime.log.error(
        { ...run.logFields, attempt: attempts, reason: how.reason, err },
        'The job failed.',
      );
      this.#runtime.emit('failed', () => this.#eventOf(run, how, attempts, thrown));
    }
    const hasOnFailed = run.route ? run.route.spec.onFailed !== undefined : meta.hasOnFailed === true;
    return {
      ...failed(run.job, run.meta, { failures, attempts, hasOnFailed, now: this.#runtime.clock.now() }),
      limits: run.limits,
    };
  }

  #snoozed(run: Run, { until, rateLimit }: Snooze): Transition {
    const place = this.#dueIn(
      until.dueAt === null ? until.delay : until.dueAt - this.#runtime.clock.now(),
      until.dueAt,
    );
    const { attempts } = run.job;
    const lane = rateLimit ? run.limits?.rate?.lane : undefined;
    if (rateLimit && !lane)
      this.#runtime.log.warn(run.logFields, 'The job has no rateLimit, so its snooze holds back no other.');
    const transition = this.#putBack(
      run,
      { ...place, attempts: attempts - 1 },
      this.#notCounting(run, place.at),
    );
    return { ...transition, hold: lane === undefined ? undefined : { lane, until: place.at } };
  }

  #paused(run: Run, waits: readonly Wait[]): Transition {
    const at = waits.reduce((first, { until }) => Math.min(first, until ?? NEVER), NEVER);
    const attempts = run.job.attempts - 1;
    // Where it ends is not known, so the time for retries starts afresh.
    const meta = { ...run.meta, firstStart: undefined };
    const waitsFor = waits.length > 100 ? true : waits.map(({ step }) => step);
    return {
      ...this.#putBack(run, { state: 'waiting', at, attempts }, { ...meta, waitsFor }),
      records: waits.flatMap(({ unchanged }) => unchanged ?? []),
      otherwise: this.#putBack(run, { ...this.#dueIn(0), attempts }, meta),
    };
  }

  /** Moves the start of `retry.for` on by the time from this start until the job resumes. */
  #notCounting({ job, meta, startedAt }: Run, resumeAt: number): JobMeta {
    const counts = job.attempts > 1 && meta.firstStart !== undefined;
    return { ...meta, firstStart: counts ? meta.firstStart! + Math.max(0, resumeAt - startedAt) : undefined };
  }

  /** After a start. */
  #putBack(run: Run, set: Patch, meta: JobMeta): Transition {
    const firstDueAt = meta.firstDueAt ?? (set.dueAt === undefined ? undefined : run.job.dueAt);
    const cleared = {
      keyUntilStart: undefined,
      slot: undefined,
      lost: undefined,
      unreadableSince: undefined,
    };
    const waitsFor = set.state === 'waiting' ? meta.waitsFor : undefined;
    const patch = {
      ...set,
      lane: run.keptSlot,
      expiresAt: null,
      meta: { ...meta, ...cleared, waitsFor, firstDueAt },
    };
    return { job: run.job, meta: run.meta, set: patch, limits: run.limits };
  }

  #dueIn(delay: number, exactly: number | null = null): Patch & { at: number } {
    const { clock } = this.#runtime;
    const at = delay > 0 ? (exactly ?? clock.after(delay)) : clock.now();
    return { state: delay > 0 ? 'delayed' : 'pending', at, dueAt: at };
  }

  #pauseAfter(run: Run, attempt: number, thrown: unknown): number {
    try {
      return pauseAfterAttempt(run.route!.policy.backoff, attempt, thrown);
    } catch (error) {
      this.#runtime.log.error(
        { ...run.logFields, err: toJobError(error) },
        'The backoff function failed, so the default is used.',
      );
      return pauseAfterAttempt(WORKER_DEFAULTS.backoff, attempt, thrown);
    }
  }

  #eventOf(
    run: Run,
    { reason, error }: Failure,
    attempt: number,
    thrown: unknown,
  ): { job: Run['info']; reason: Failure['reason']; error: unknown } {
    return {
      job: { ...run.info, attempt },
      reason,
      error: thrown ?? Object.assign(new Error(error.message), error),
    };
  }
}
