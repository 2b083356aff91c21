import type { StandardSchemaV1 } from '@standard-schema/spec';
import { runningHandlers } from '../../features/control/cancelled-handlers.js';
import { cancelChildren } from '../../features/steering/actions.js';
import { describeIssues, parseData } from '../../job/data.js';
import type { Failure } from '../../job/errors.js';
import { failure } from '../../job/failure.js';
import { coversLimits, limitsOf, type JobLimits } from '../../job/limits.js';
import { UNREADABLE_FOR } from '../../job/unreadable.js';
import type { JobEvent } from '../../lifecycle/events.js';
import { LEASE_LAPSED } from '../../lifecycle/machine.js';
import { runPlan } from '../../lifecycle/plans.js';
import { isUnopenedJob } from '../../store/encryption/codec.js';
import { isPromise, type MaybePromise } from '../../support/async.js';
import { messageOf } from '../../support/errors.js';
import type { Runtime } from '../runtime/runtime.js';
import { failedTry, GIVEN_BACK } from './outcome.js';
import { logFieldsOf, type Run } from './run.js';

/** A retry that waits for its cancelled handler is woken when that ends, and looks this often in case it dies. */
const HANDLER_CHECK = 1000;

/** For the log. The failure's own message can quote the data, so it is only kept with the job. */
const PROBLEMS = {
  name: 'This worker does not know the job',
  schema: "The job's data does not fit this worker's schema",
  limits: "This worker's limits refuse the job, as when its cost is above a rate limit's max",
  key: "None of this worker's encryption keys decrypts the job",
};

type Obstacle = MaybePromise<JobEvent | undefined>;

/**
 * Checks a job that was taken at `now`. It answers with the event that happens in place of its start, or with
 * undefined if the job may start. `run.data` is then what its handler gets.
 */
export function checkStart(run: Run, now: number, runtime: Runtime): Obstacle {
  const { job, route, onFailedData } = run;
  const { history, unique, committedEnd } = run.meta;
  if (committedEnd?.as === 'cancelled') return { type: 'foundCancelled' };
  if (isUnopenedJob(job)) return leaveForKeyHolders(run, now, runtime);
  if (committedEnd) return { type: 'returned' };
  const started = job.attempts - 1;
  // Its worker died while the job waited to run alone, which costs it no try.
  if (history?.isSetAside) return GIVEN_BACK;
  if (started === 0 && job.expiresAt !== null && job.expiresAt <= now)
    return { type: 'expired', onFailedData };
  if (unique?.kind === 'debounce' && !job.hasKey) return supersede(run, runtime);
  if (!route) {
    const why = failure(
      'unknown-job',
      `No worker knows a job named ${job.name}. Add it to the config's jobs.`,
    );
    return leaveForOthers(run, PROBLEMS.name, why, now, runtime);
  }
  if (job.abandoned || history?.lostTry)
    return failedTry(run, history?.lostTry ?? LEASE_LAPSED, started, runtime);

  const { tries, retryFor } = route.policy;
  const isPastDeadline =
    started > 0 && retryFor !== undefined && now > (history?.firstStart ?? now) + retryFor;
  if (started >= tries || isPastDeadline) return { type: 'rejected', failure: undefined, onFailedData };
  return (history?.mayStillRun ? afterOldHandler : readData)(run, now, runtime);
}

/** For a debounced job that has lost its key. Its children go first: while it is held, their ends cannot wake it. */
export async function supersede({ job, meta, route }: Run, { store, outage }: Runtime): Promise<JobEvent> {
  try {
    if (meta.steps) await cancelChildren(store, [job.id]);
  } catch (error) {
    outage.report(error);
    return GIVEN_BACK;
  }
  const keeps = route?.policy.keep ?? meta.definition?.keeps;
  return { type: 'superseded', isKept: Boolean(keeps || meta.history?.revivals || meta.steps) };
}

async function afterOldHandler(run: Run, now: number, runtime: Runtime): Promise<JobEvent | undefined> {
  const isRunning = await runPlan(runtime.store, runningHandlers([run.job.id])).then(
    ({ size }) => size > 0,
    () => true,
  );
  if (isRunning) return { type: 'givenBack', until: now + HANDLER_CHECK, waitsForHandler: true };
  return readData(run, now, runtime);
}

function readData(run: Run, now: number, runtime: Runtime): Obstacle {
  if (run.route!.isOnFailed) return undefined;
  try {
    run.data = parseData(run.job.data);
  } catch {
    const why = failure('invalid-data', `${run.job.name}: the stored data is not JSON.`);
    return { type: 'rejected', failure: why, onFailedData: run.onFailedData };
  }
  try {
    const result = run.route!.spec.data['~standard'].validate(run.data);
    if (!isPromise(result)) return afterSchema(run, result, now, runtime);
    return result
      .then((settled) => afterSchema(run, settled, now, runtime))
      .catch((error: unknown) => leaveAsInvalid(run, messageOf(error), now, runtime));
  } catch (error) {
    return leaveAsInvalid(run, messageOf(error), now, runtime);
  }
}

function afterSchema(
  run: Run,
  result: StandardSchemaV1.Result<unknown>,
  now: number,
  runtime: Runtime,
): JobEvent | undefined {
  const { spec } = run.route!;
  if (result.issues)
    return leaveAsInvalid(run, describeIssues(result.issues, `${spec.name}: data`), now, runtime);
  run.data = result.value;
  // A deploy may have given it limits that it was not pushed with.
  let limits: JobLimits | undefined;
  try {
    limits = limitsOf(spec, run.data, run.job.queue, runtime.backend.encryption?.conceal);
  } catch (error) {
    return leaveForOthers(run, PROBLEMS.limits, failure('invalid-data', messageOf(error)), now, runtime);
  }
  if (!limits || (run.job.isLimited && coversLimits(run.meta.limits, limits, spec))) return undefined;
  return { type: 'givenBack', limits };
}

function leaveAsInvalid(run: Run, message: string, now: number, runtime: Runtime): JobEvent {
  return leaveForOthers(run, PROBLEMS.schema, failure('invalid-data', message), now, runtime);
}

export function leaveForKeyHolders(run: Run, now: number, runtime: Runtime): JobEvent {
  const message = `No worker can decrypt ${run.job.name}. Add its key to the config's encryption.keys.`;
  return leaveForOthers(run, PROBLEMS.key, failure('missing-key', message), now, runtime);
}

/** Leaves the job for a worker with other code or keys. The longer nobody can read it, the less often it is offered. */
function leaveForOthers(
  run: Run,
  problem: string,
  why: Failure,
  now: number,
  { outage, log }: Runtime,
): JobEvent {
  // The worker whose lease has lapsed could probably read the job, or it would have given it back at once.
  const since = run.job.abandoned ? now : (run.meta.history?.unreadableSince ?? now);
  if (now - since >= UNREADABLE_FOR)
    return { type: 'rejected', failure: why, onFailedData: run.onFailedData };
  outage.rarely(`${problem} ${run.job.name}`, () =>
    log.warn(
      { ...logFieldsOf(run), reason: why.reason },
      `${problem}. It is left for another worker, and fails after 15 minutes.`,
    ),
  );
  const until = Math.min(now + 500 + Math.floor((now - since) / 20), since + UNREADABLE_FOR);
  return { type: 'givenBack', until, unreadableSince: since };
}
