import type { StandardSchemaV1 } from '@standard-schema/spec';
import { describeIssues, parseData } from '../job/data.js';
import type { Failure } from '../job/errors.js';
import { failure } from '../job/failure.js';
import type { JobMeta } from '../job/meta.js';
import { withFailure } from '../lifecycle/endings.js';
import type { Patch, Transition } from '../lifecycle/transition.js';
import { isLimited, limitsOf } from '../limits/rules.js';
import { isPromise, type MaybePromise } from '../support/async.js';
import { formatDuration } from '../support/duration.js';
import { messageOf } from '../support/errors.js';
import type { Run } from './run.js';
import type { Runtime } from './runtime.js';
import type { Verdicts } from './verdicts.js';

/** How long a job that no worker can read waits for a deploy to bring one that can. */
const UNREADABLE_FOR = 15 * 60_000;

const LEASE_LAPSED = failure('worker-died', 'The worker that held the job stopped renewing its lease.');

/** Gives back a job that was taken and not started, so that the take costs it nothing. */
export function unstarted(run: Pick<Run, 'job' | 'meta' | 'limits'>, set: Patch = {}): Transition {
  const { job, meta, limits } = run;
  // Changing its state makes the store forget that it was abandoned.
  const kept = job.abandoned ? { meta: { ...(set.meta ?? meta), lost: meta.lost ?? LEASE_LAPSED } } : {};
  const patch: Patch = { state: 'pending', at: job.at, attempts: job.attempts - 1, ...set, ...kept };
  const transition = { job, meta, limits, set: patch };
  if (!meta.keyUntilStart || job.attempts > 1) return transition;
  // A push that came since the take has the key now, and keeps it.
  return {
    ...transition,
    set: { ...patch, key: meta.keyUntilStart, keyUntilTaken: true },
    otherwise: transition,
  };
}

/** Decides whether a job that was taken may start. */
export class Screening {
  readonly #runtime: Runtime;
  readonly #verdicts: Verdicts;

  constructor(runtime: Runtime, verdicts: Verdicts) {
    this.#runtime = runtime;
    this.#verdicts = verdicts;
  }

  /** What to do with it instead of starting it. Otherwise its data and limits have been read. */
  check(run: Run, now: number): MaybePromise<Transition | undefined> {
    const { job, meta, route } = run;
    const started = job.attempts - 1;
    if (started === 0 && job.expiresAt !== null && job.expiresAt <= now) {
      const late = formatDuration(job.expiresAt - job.dueAt);
      return this.#refuse(run, failure('expired', `The job had not started ${late} after it fell due.`), now);
    }
    // A lane lets a job out by its place, whether or not it is due.
    if (job.lane && job.dueAt > now) return setAside(run, job.dueAt, meta);
    if (!route)
      return this.#leave(
        run,
        failure('unknown-job', `No worker knows a job named ${job.name}. Add it to the config's jobs.`),
        now,
      );
    if (job.abandoned || meta.lost)
      return this.#verdicts.failedTry(run, meta.lost ?? LEASE_LAPSED, started, undefined);

    const { tries, retryFor } = route.policy;
    const isPastDeadline = started > 0 && retryFor !== undefined && now > (meta.firstStart ?? now) + retryFor;
    if (started >= tries || isPastDeadline) return this.#verdicts.giveUp(run, meta, started);
    return route.isOnFailed ? undefined : this.#readData(run, now);
  }

  #readData(run: Run, now: number): MaybePromise<Transition | undefined> {
    try {
      run.data = parseData(run.job.data);
    } catch {
      return this.#refuse(run, failure('invalid-data', `${run.job.name}: the stored data is not JSON.`), now);
    }
    try {
      const result = run.route!.spec.data['~standard'].validate(run.data);
      if (!isPromise(result)) return this.#afterSchema(run, result, now);
      return result
        .then((settled) => this.#afterSchema(run, settled, now))
        .catch((error: unknown) => this.#unfit(run, messageOf(error), now));
    } catch (error) {
      return this.#unfit(run, messageOf(error), now);
    }
  }

  #afterSchema(run: Run, result: StandardSchemaV1.Result<unknown>, now: number): Transition | undefined {
    const { spec } = run.route!;
    if (result.issues) return this.#unfit(run, describeIssues(result.issues, `${spec.name}: data`), now);
    run.data = result.value;
    if (!isLimited(spec)) return undefined;
    run.limits = limitsOf(spec, run.data, run.job.queue);
    return joinLane(run);
  }

  #unfit(run: Run, message: string, now: number): Transition {
    return this.#leave(run, failure('invalid-data', message), now);
  }

  /** Leaves it for a worker with other code, looking again less often as time goes by. */
  #leave(run: Run, why: Failure, now: number): Transition {
    const since = run.meta.unreadableSince ?? now;
    if (now - since >= UNREADABLE_FOR) return this.#refuse(run, why, now);
    const { outage, log } = this.#runtime;
    const problem =
      why.reason === 'unknown-job'
        ? 'This worker does not know the job'
        : "The job's data does not fit this worker's schema";
    outage.rarely(`${why.reason} ${run.job.name}`, () =>
      log.warn(
        { ...run.logFields, reason: why.reason },
        `${problem}. It is left for another worker, and fails after 15 minutes.`,
      ),
    );
    const at = Math.min(now + 500 + Math.floor((now - since) / 20), since + UNREADABLE_FOR);
    return setAside(run, at, { ...run.meta, unreadableSince: since });
  }

  #refuse(run: Run, why: Failure, now: number): Transition {
    const attempt = run.job.attempts - 1;
    return this.#verdicts.giveUp(run, withFailure(run.meta, { attempt, at: now, ...why }), attempt);
  }
}

/** Its passes go to the jobs behind it, which would otherwise wait as long as it does. */
function setAside(run: Run, at: number, meta: JobMeta): Transition {
  return unstarted(run, { state: 'delayed', at, lane: run.keptSlot, meta: { ...meta, slot: undefined } });
}

/**
 * A limited job needs a slot first, then a pass from its rate limit's lane. One that lacks either,
 * because it was delayed or retried or its limits are new, takes its place in that lane.
 */
function joinLane(run: Run): Transition | undefined {
  const { job, meta } = run;
  const { concurrency, rate } = run.limits!;
  const join = (lane: string, slot: JobMeta['slot']): Transition =>
    unstarted(run, { state: 'parked', lane, meta: { ...meta, slot, unreadableSince: undefined } });
  if (concurrency && job.lane !== concurrency.lane && meta.slot !== concurrency.lane)
    return join(concurrency.lane, undefined);
  return rate && job.lane !== rate.lane ? join(rate.lane, concurrency?.lane) : undefined;
}
