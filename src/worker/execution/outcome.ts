import { WORKER_DEFAULTS } from '../../config/settings.js';
import { PermanentError, type Failure } from '../../job/errors.js';
import { failure, toJobError } from '../../job/failure.js';
import { toPlainJson } from '../../job/plain-json.js';
import { pauseAfterAttempt } from '../../job/retry.js';
import { isSnooze, unreturnedSnooze, type Snooze } from '../../job/snooze.js';
import type { JobEvent } from '../../lifecycle/events.js';
import { messageOf, StoreFullError } from '../../support/errors.js';
import type { Runtime } from '../runtime/runtime.js';
import { logFieldsOf, type Run } from './run.js';

/** How long a job waits whose handler could not push because the store was full. */
const STORE_FULL_PAUSE = 1000;

export const RETRIED_KEPT_FOR = 86_400_000;

export const INTERRUPTED = failure('interrupted', 'The worker was stopped before the job had finished.');

export const GIVEN_BACK: JobEvent = { type: 'givenBack' };

const RETURNED: JobEvent = { type: 'returned' };

/** What the worker puts in place of a handler's result when its steps end the try. */
export class Pause {
  constructor(readonly event: JobEvent) {}
}

/** What it means for a job that its handler has returned this. */
export function eventAfterReturn(run: Run, result: unknown, runtime: Runtime): JobEvent {
  if (isSnooze(result)) return snoozed(run, result, runtime);
  if (run.hasCalledSnooze) return eventAfterThrow(run, unreturnedSnooze(run.job.name), runtime);
  if (result instanceof Pause) return result.event;
  if (run.wasCutShort) return eventAfterThrow(run, run.abortReason, runtime);
  return eventForResult(run, result, runtime);
}

/** The job completes, unless it has a parent that needs the result and the result cannot be stored. */
export function eventForResult(run: Run, result: unknown, runtime: Runtime): JobEvent {
  const keep = keptFor(run, runtime);
  const holdsKeyFor = run.route!.spec.unique?.for;
  if (result === undefined || !(keep || run.meta.parent))
    return keep || holdsKeyFor ? { type: 'returned', keep, holdsKeyFor } : RETURNED;
  try {
    const { text } = toPlainJson(result, runtime.backend.maxDataSize, `${run.job.name}: result`);
    return { type: 'returned', result: text, keep, holdsKeyFor };
  } catch (error) {
    return withoutText(run, { type: 'returned', keep, holdsKeyFor }, error, runtime);
  }
}

/** The event with `why` in place of a result or an error that cannot be stored. */
export function withoutText(run: Run, event: JobEvent, why: unknown, runtime: Runtime): JobEvent {
  if (event.type === 'tryFailed') return { ...event, failure: { ...event.failure, error: toJobError(why) } };
  if (event.type !== 'returned') return event;
  return run.meta.parent
    ? eventAfterThrow(run, new PermanentError(messageOf(why)), runtime)
    : { ...event, result: undefined, badResult: messageOf(why) };
}

/** A job that somebody has retried is kept for at least a day, so that they can see how it went. */
function keptFor({ route, meta }: Run, { backend }: Runtime): number {
  const { keep } = route!.policy;
  return meta.history?.revivals && backend.has('inspect') ? Math.max(keep, RETRIED_KEPT_FOR) : keep;
}

export function eventAfterThrow(run: Run, thrown: unknown, runtime: Runtime): JobEvent {
  if (isSnooze(thrown)) return eventAfterThrow(run, unreturnedSnooze(run.job.name), runtime);
  // An outage is not the job's fault, so it costs no try.
  if (thrown instanceof StoreFullError) {
    runtime.outage.report(thrown);
    const until = { delay: STORE_FULL_PAUSE, dueAt: null };
    return { type: 'snoozed', until, startedAt: run.startedAt!, holdsRateLimit: false };
  }
  const { abortedBy } = run;
  const reason = abortedBy === 'timed-out' || abortedBy === 'interrupted' ? abortedBy : 'threw';
  // An aborted call throws something vague, and the signal's reason says more.
  const isVague = abortedBy && (thrown as Error | undefined)?.name === 'AbortError';
  const error = toJobError(isVague ? run.abortReason : thrown);
  run.thrown = thrown;
  return failedTry(run, { reason, error }, run.job.attempts, runtime);
}

/** `attempt` is the start that failed. */
export function failedTry(run: Run, how: Failure, attempt: number, { log }: Runtime): JobEvent {
  const { tries, retryFor, backoff } = run.route!.policy;
  const { thrown, startedAt, onFailedData } = run;
  const pauseAfter = (failed: number): number => {
    try {
      return pauseAfterAttempt(backoff, failed, thrown);
    } catch (error) {
      log.error(
        { ...logFieldsOf(run), err: toJobError(error) },
        'The backoff function failed, so the default is used.',
      );
      return pauseAfterAttempt(WORKER_DEFAULTS.backoff, failed, thrown);
    }
  };
  const isPermanent = thrown instanceof PermanentError && !run.sharesError;
  return {
    type: 'tryFailed',
    failure: how,
    attempt,
    startedAt,
    isPermanent,
    onFailedData,
    rules: { tries, retryFor, pauseAfter },
  };
}

function snoozed(run: Run, { until, rateLimit }: Snooze, { log }: Runtime): JobEvent {
  if (rateLimit && !run.route!.spec.rateLimit)
    log.warn(logFieldsOf(run), 'The job has no rateLimit, so its snooze holds back no other.');
  return { type: 'snoozed', until, startedAt: run.startedAt!, holdsRateLimit: rateLimit };
}
