import type { Services } from '../../job/context.js';
import { TimedOutError } from '../../job/errors.js';
import { isSnooze } from '../../job/snooze.js';
import { isTracing, traceTry } from '../../job/tracing.js';
import { deferred, isPromise, startTimer } from '../../support/async.js';
import { formatDuration } from '../../support/duration.js';
import type { Runtime } from '../runtime/runtime.js';
import { BatchRun } from './batch-run.js';
import { Context } from './context.js';
import { writeWhileRunning, type TryHost } from './handler-writes.js';
import { Pause } from './outcome.js';
import { logFieldsOf, type Run } from './run.js';
import { Timeout } from './timeout.js';

/** Under a parent, tells the watchdog thread which handlers are running, and until when they may. */
export interface TryWatcher {
  started(run: Run): void;
  timesOutIn(run: Run, delay: number): void;
  ended(run: Run): void;
  /** A try has completed its job, which shows the parent that the worker is of use. */
  completed(): void;
}

export interface AttemptHost extends TryHost {
  readonly watcher: TryWatcher | undefined;
  /** The runs that are past their timeout. */
  readonly timedOut: Set<Run>;
  /** Called once, when the handler and its middleware have ended. */
  ended(run: Run, hasThrown: boolean, value: unknown): void;
}

/** A first start that is over sooner than this is not worth a write of its own. */
const NOTE_START_AFTER = 100;

/** Runs one try of a job, with its timeout, middleware and span. */
export function attempt(run: Run, host: AttemptHost): void {
  const { runtime, watcher } = host;
  const { timeout, retryFor } = run.route!.policy;
  watcher?.started(run);
  if (timeout !== null) run.timeout = startTimeout(run, timeout, host);
  const needsNote = retryFor !== undefined && run.meta.history?.firstStart === undefined;
  const stopNote = needsNote ? startTimer(NOTE_START_AFTER, () => noteFirstStart(run, host)) : undefined;

  let hasEnded = false;
  const end = (hasThrown: boolean, value: unknown): void => {
    if (hasEnded) return;
    hasEnded = true;
    run.timeout?.stop();
    if (run.timeout) host.timedOut.delete(run);
    stopNote?.();
    // Before its writes are done, since those may have to wait out an outage.
    watcher?.ended(run);
    if (run.writes) void run.writes.then(() => host.ended(run, hasThrown, value));
    else host.ended(run, hasThrown, value);
  };
  const resolve = (result: unknown): void => end(false, result);
  const reject = (error: unknown): void => end(true, error);

  const context = new Context(run, host, runtime.services);
  if (!isTracing() && runtime.backend.settings.middleware.length === 0)
    return callHandler(run, context, resolve, reject);
  const wrapped = (): Promise<unknown> => throughMiddleware(run, context, runtime);
  (isTracing() ? traced(run, context, wrapped) : wrapped()).then(resolve, reject);
}

function traced(run: Run, { job }: Context, work: () => Promise<unknown>): Promise<unknown> {
  const members = run instanceof BatchRun ? run.members : undefined;
  const carriers = (members ?? [run]).map(({ meta }) => meta.trace);
  return traceTry(job, carriers, members?.length, (end) => {
    run.endSpan = end;
    return work();
  });
}

/** Writes down a first start that takes a while, so that `retry.for` counts from it even if the process dies. */
function noteFirstStart(run: Run, host: TryHost): void {
  const startedAt = run.startedAt!;
  const note = (each: Run): Promise<void> =>
    writeWhileRunning(each, host, () => ({ type: 'startNoted', startedAt })).catch(
      host.runtime.outage.report,
    );
  // The jobs of a batch are held each by itself.
  if (run instanceof BatchRun) run.writes = Promise.all(run.members.map(note)).then(() => {});
  else void note(run);
}

function callHandler(run: Run, context: Context, resolve: Run['resolve'], reject: Run['reject']): void {
  run.resolve = resolve;
  run.reject = reject;
  const returned = (result: unknown): void => {
    run.wasCutShort = run.mayBeCutShort;
    if (!run.replay) resolve(result);
    // A snoozed job runs again, so unlike a return, a snooze may leave steps unfinished.
    else if (isSnooze(result)) run.replay.afterSteps(() => resolve(result));
    else run.replay.afterReturn(() => resolve(result));
  };
  const threw = (error: unknown): void =>
    run.replay ? run.replay.afterSteps(() => reject(error)) : reject(error);
  try {
    const result = run.route!.handle(run, Context.spreadable(context));
    // Promise.resolve, because a thenable such as a query builder may call back in odd ways.
    if (isPromise(result)) Promise.resolve(result).then(returned, threw);
    else returned(result);
  } catch (error) {
    threw(error);
  }
}

/** The result is the handler's whatever the middleware returns, unless that is a snooze. */
async function throughMiddleware(
  run: Run,
  context: Context,
  { backend, outage, log }: Runtime,
): Promise<unknown> {
  const { middleware } = backend.settings;
  let handled: Promise<unknown> | undefined;
  let isHandled = false;
  const call = async (index: number, services: Services): Promise<unknown> => {
    const wrap = middleware[index];
    const scope = Context.scoped(context, services, wrap !== undefined);
    if (wrap) {
      return wrap(Context.spreadable(scope), (own) => {
        const rest = call(index + 1, own?.services ?? services);
        rest.catch(() => {});
        return rest;
      });
    }
    if (handled) throw new Error('A middleware called next() twice. A try runs its handler once.');
    const { promise, resolve, reject } = deferred<unknown>();
    handled = promise;
    callHandler(run, scope, resolve, reject);
    const result = await promise.finally(() => (isHandled = true));
    return result instanceof Pause ? undefined : result;
  };

  let wasAwaited: boolean;
  let returned: unknown;
  try {
    returned = await call(0, context.services);
  } finally {
    wasAwaited = isHandled;
    // The try lasts as long as its handler, even under a middleware that does not wait for it.
    await handled?.catch(() => {});
  }
  if (isSnooze(returned)) return returned;
  if (!handled && !run.hasCalledSnooze)
    outage.rarely(`skipped ${run.job.name}`, () =>
      log.warn(logFieldsOf(run), 'A middleware did not call next(), so the job completes without running.'),
    );
  // An error that a middleware has seen and not passed on is dealt with.
  return wasAwaited ? handled!.catch(() => undefined) : handled;
}

function startTimeout(run: Run, length: number, { timedOut, watcher, runtime }: AttemptHost): Timeout {
  const expire = (): void => {
    timedOut.add(run);
    run.abort('timed-out', new TimedOutError(`The try took longer than ${formatDuration(length)}.`));
  };
  return new Timeout(length, runtime.outage, expire, (delay) => watcher?.timesOutIn(run, delay));
}
