import { policyFor } from '../config/groups.js';
import type { Settings } from '../config/settings.js';
import { JobFailedError, TimedOutError } from '../job/errors.js';
import { lastFailure } from '../job/meta.js';
import { readMeta } from '../job/meta-text.js';
import { CANCELLED } from '../lifecycle/machine.js';
import { isSealed } from '../store/encryption/keyring.js';
import { hasEnded, type JobHeader } from '../store/jobs.js';
import { startTimer } from '../support/async.js';
import { formatDuration } from '../support/duration.js';
import { DrayqError } from '../support/errors.js';
import { show } from '../support/text.js';
import type { Glance, Poller } from './poller.js';

/** A shorter timeout waits this long for the first read, since the job may have ended already. */
const FIRST_LOOK = 1000;

/** A job is read several times a second, so a look that is older than this says little of it. */
const LOOK_HOLDS_FOR = 2000;

export interface ResultRequest {
  id: string;
  /** The job that it has to be, for its result to have the type that the caller was promised. */
  name: string | undefined;
  timeout: number | undefined;
}

export async function awaitResult(
  poller: Poller,
  settings: Settings,
  { id, name, timeout }: ResultRequest,
): Promise<unknown> {
  const mistakeIn = (job: JobHeader): string | undefined => {
    if (name !== undefined && job.name !== name)
      return `result: job ${id} is ${job.name}, not ${name}. Give the job that was pushed under this id.`;
    if (isKept(job, settings)) return undefined;
    return `${job.name} is deleted when it completes, so it has no result to wait for. Give it keep, such as keep: '1h'.`;
  };

  const expiry = new AbortController();
  let seenAt = -Infinity;
  const expire = (): void => expiry.abort(timedOut(id, timeout!, performance.now() - seenAt));
  const deadline = performance.now() + (timeout ?? Infinity);
  let cancelTimer = timeout === undefined ? undefined : startTimer(Math.max(timeout, FIRST_LOOK), expire);
  const isSettled = ({ job }: Glance): boolean => {
    seenAt = performance.now();
    if (hasEnded(job) || mistakeIn(job) !== undefined) return true;
    if (timeout === undefined || timeout >= FIRST_LOOK) return false;
    cancelTimer!();
    cancelTimer = startTimer(Math.max(0, deadline - performance.now()), expire);
    return false;
  };
  const news = await poller.first(id, isSettled, expiry.signal).finally(() => cancelTimer?.());
  if (!news) throw noSuchJob(id);

  const { job, info, result } = news;
  const meta = readMeta(job);
  if (isSealed(result) || isSealed(meta.end?.badResult))
    throw new DrayqError(`result: job ${id} is encrypted. Add its key to the config's encryption.keys.`);
  const mistake = mistakeIn(job) ?? meta.end?.badResult;
  if (mistake) throw new DrayqError(mistake);
  if (job.state === 'completed') return result ? info.result : undefined;
  throw new JobFailedError(
    `${job.name} ${id}`,
    id,
    (job.state === 'failed' && lastFailure(meta)) || CANCELLED,
  );
}

function isKept(job: JobHeader, settings: Settings): boolean {
  const { definition, history } = readMeta(job);
  if (job.state === 'completed' || definition?.keeps || history?.revivals) return true;
  return Boolean(policyFor(settings, {}, job.queue, null).keep);
}

function timedOut(id: string, timeout: number, unseenFor: number): Error {
  const within = `within ${formatDuration(timeout)}`;
  return new TimedOutError(
    unseenFor < LOOK_HOLDS_FOR
      ? `Job ${id} has not ended ${within}. It is still in the queue.`
      : `The store is down or slow, so job ${id} was not seen to end ${within}. It may have ended.`,
  );
}

function noSuchJob(id: string): Error {
  return new DrayqError(
    `There is no job ${show(id)}. A completed job and its result are only there for as long as its keep says.`,
  );
}
