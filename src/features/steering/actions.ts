import { readMeta } from '../../job/meta-text.js';
import type { JobEvent } from '../../lifecycle/events.js';
import type { Move } from '../../lifecycle/move.js';
import type { Store } from '../../store/contract.js';
import { hasEnded, type JobHeader } from '../../store/jobs.js';
import { announceCancel } from '../control/control.js';
import { isHeldBack } from '../limits/waiter.js';
import { childrenOf } from '../steps/children.js';
import { KeyTakenError } from '../unique-keys.js';
import { applyEvents } from '../writer.js';

/**
 * Whether a job is one of those asked for. It is asked again of a job that has changed since it was read,
 * and of children, which are counted if they are.
 */
export type IsMeant = (job: JobHeader) => boolean;

/** Cancels or purges jobs. Answers with how many were meant. */
export type Stop = (store: Store, jobs: readonly JobHeader[], isMeant: IsMeant) => Promise<number>;

export interface Retried {
  retried: number;
  /** Why others were left as they were: each has lost its key to another job. */
  refusals: Error[];
}

/** Cancels jobs that have not ended, and their children. Answers with how many of those meant it cancelled. */
export async function cancelJobs(
  store: Store,
  jobs: readonly JobHeader[],
  isMeant = among(jobs),
): Promise<number> {
  const moves = await apply(store, jobs, isMeant, () => ({ type: 'cancelled' }));
  return moves.length + (await finishCancelling(store, jobs, moves, isMeant));
}

/** Deletes jobs in any state, with the descendants that a cancel of them stops. Answers with how many were meant. */
export function purgeJobs(store: Store, jobs: readonly JobHeader[], isMeant = among(jobs)): Promise<number> {
  const inHand = new Set<string>();

  // A job that has a handler or children is cancelled first and deleted last, so that a call which was cut short
  // finds its children again.
  async function purge(some: readonly JobHeader[], applies: IsMeant, isCounted: IsMeant): Promise<number> {
    const moves = await apply(store, some, applies, (job) => {
      if (job.state === 'completed' || !mayHaveChildren(job)) return { type: 'purged' };
      // This changes nothing, and shows that it has not been retried since it was listed.
      return { type: isGivenUp(job) ? 'notified' : 'cancelled' };
    });
    const cancels = moves.filter(({ event }) => event.type === 'cancelled');
    const cancelled = moves.flatMap(({ job, event }) => (event.type === 'purged' ? [] : job));
    await signalHandlers(store, cancelled);
    let count = moves.filter(({ job }) => isCounted(job)).length;
    const parents = cancelled.map(({ id }) => id);
    if (parents.length === 0) return count;

    for (const id of parents) inHand.add(id);
    const goesToo: IsMeant = (child) => isStoppedByCancel(child) && !inHand.has(child.id);
    const purgeBelow = async (ids: readonly string[]): Promise<void> => {
      for await (const children of childrenOf(store, ids)) {
        count += await purge(children, goesToo, isCounted);
        await purgeBelow(failedParentsAmong(children));
      }
    };
    await purgeBelow(parents);
    for (const id of parents) inHand.delete(id);

    const stored = (await store.read({ headers: parents })).headers.filter((job) => job !== null);
    const deletions = await apply(store, stored, isGivenUp, () => ({ type: 'purged' }));
    // A retry may have brought one back meanwhile.
    const isDeleted = among(deletions.map(({ job }) => job));
    const wasStopped = among(cancels.map(({ job }) => job));
    const retried = stored.filter((job) => !isDeleted(job));
    await purge(
      retried,
      (job) => wasStopped(job) || applies(job),
      () => false,
    );
    return count;
  }

  return purge(jobs, isMeant, isMeant);
}

/**
 * A child's end wakes its parent, which could run on before the call reaches it. So this stops the jobs' ancestors
 * that are meant, from the top down, and then the jobs.
 */
export async function stopFromTheTop(
  stop: Stop,
  store: Store,
  jobs: readonly JobHeader[],
  isMeant: IsMeant,
): Promise<number> {
  const ids = new Set(jobs.flatMap((job) => (hasEnded(job) ? [] : (readMeta(job).parent?.id ?? []))));
  const { headers = [] } = ids.size > 0 ? await store.read({ headers: [...ids] }) : {};
  const parents = headers.flatMap((job) => (job && !hasEnded(job) ? job : []));
  const above = parents.length > 0 ? await stopFromTheTop(stop, store, parents, isMeant) : 0;
  // Stopping an ancestor has stopped its descendants, so their headers are out of date.
  const current = above > 0 ? (await store.read({ headers: jobs.map(({ id }) => id) })).headers : jobs;
  const left = current.filter((job) => job !== null).filter(isMeant);
  return above + (await stop(store, left, isMeant));
}

/** Signals the handlers of cancelled jobs, and cancels their children. Answers with how many of those were meant. */
async function finishCancelling(
  store: Store,
  jobs: readonly JobHeader[],
  moves: readonly Move[],
  isMeant: IsMeant,
): Promise<number> {
  // Also for a job that was cancelled before, so that repeating a call that was cut short completes it.
  const cancelled = [...moves.map(({ job }) => job), ...jobs.filter(isCancelled)];
  await signalHandlers(store, cancelled);
  const parents = cancelled.filter(mayHaveChildren).map(({ id }) => id);
  return cancelChildren(store, parents, isMeant);
}

/** With their own descendants. Answers with how many of those were meant. */
export async function cancelChildren(
  store: Store,
  parents: readonly string[],
  isMeant: IsMeant = () => true,
): Promise<number> {
  let count = 0;
  for await (const children of childrenOf(store, parents)) {
    const cancels = await apply(store, children, among(children), () => ({ type: 'cancelled' }));
    const meant = cancels.filter(({ job }) => isMeant(job));
    count += meant.length + (await finishCancelling(store, children, cancels, isMeant));
    count += await cancelChildren(store, failedParentsAmong(children), isMeant);
  }
  return count;
}

/** Their ids. A job that fails leaves the children of its other branches running. */
function failedParentsAmong(jobs: readonly JobHeader[]): string[] {
  return jobs.filter((job) => job.state === 'failed' && mayHaveChildren(job)).map(({ id }) => id);
}

async function signalHandlers(store: Store, cancelled: readonly JobHeader[]): Promise<void> {
  if (cancelled.some((job) => job.state === 'running' || readMeta(job).history?.mayStillRun))
    await announceCancel(store);
}

/**
 * Brings back failed or cancelled jobs, with those of their children that pass `comesBack`. Children go first,
 * so that a parent that resumes finds them under way and waits.
 */
export async function retryJobs(
  store: Store,
  jobs: readonly JobHeader[],
  comesBack: (child: JobHeader) => boolean,
  isMeant = among(jobs),
): Promise<Retried> {
  const isGiven = among(jobs);
  const parents = await withFreeKeys(
    store,
    jobs.filter((job) => isGivenUp(job) && mayHaveChildren(job)),
  );
  let retried = 0;
  for await (const children of childrenOf(store, parents)) {
    const returning = children.filter((child) => !isGiven(child) && comesBack(child));
    retried += (await retryJobs(store, returning, comesBack, isMeant)).retried;
  }

  const ids = new Set(jobs.map(({ id }) => id));
  const isChild = (job: JobHeader): boolean => ids.has(readMeta(job).parent?.id ?? '');
  const moves: Move[] = [];
  for (const some of [jobs.filter(isChild), jobs.filter((job) => !isChild(job))])
    moves.push(
      ...(await applyEvents(store, some, (job) => (comesBack(job) ? { type: 'retried' } : undefined))),
    );
  const refusals = moves.flatMap(({ error }) => (error instanceof KeyTakenError ? error : []));
  return { retried: retried + applied(moves).filter(({ job }) => isMeant(job)).length, refusals };
}

export async function forgetJobs(
  store: Store,
  jobs: readonly JobHeader[],
  isMeant = among(jobs),
): Promise<number> {
  return (await apply(store, jobs, isMeant, () => ({ type: 'forgotten' }))).length;
}

export async function rescheduleJobs(
  store: Store,
  jobs: readonly JobHeader[],
  event: JobEvent<'rescheduled'>,
  isMeant = among(jobs),
): Promise<number> {
  // A job that is moved down its list is met again there.
  const isUnmoved: IsMeant = (job) => isMeant(job) && readMeta(job).history?.movedBy !== event.call;
  const isMovable: IsMeant = (job) => (job.state !== 'parked' && job.state !== 'waiting') || isHeldBack(job);
  const applies: IsMeant = (job) => isMovable(job) && isUnmoved(job);
  return (await apply(store, jobs, applies, () => event)).length;
}

export function isGivenUp({ state }: JobHeader): boolean {
  return state === 'failed' || state === 'cancelled';
}

export function isCancelled({ state }: JobHeader): boolean {
  return state === 'cancelled';
}

/** A cancel would stop it, or has. */
function isStoppedByCancel(job: JobHeader): boolean {
  return !hasEnded(job) || isCancelled(job);
}

export function among(jobs: readonly JobHeader[]): IsMeant {
  const ids = new Set(jobs.map(({ id }) => id));
  return ({ id }) => ids.has(id);
}

async function apply(
  store: Store,
  jobs: readonly JobHeader[],
  isMeant: IsMeant,
  eventFor: (job: JobHeader) => JobEvent,
): Promise<Move[]> {
  return applied(await applyEvents(store, jobs, (job) => (isMeant(job) ? eventFor(job) : undefined)));
}

function applied(moves: readonly Move[]): Move[] {
  const refused = moves.find(
    ({ status, error }) => status === 'declined' && !(error instanceof KeyTakenError),
  );
  if (refused) throw refused.error;
  return moves.filter(({ status }) => status === 'applied');
}

/** A running job may have kept its first step since it was read, also by the cancel that has ended it. */
export function mayHaveChildren(job: JobHeader): boolean {
  const { steps, history } = readMeta(job);
  return job.state === 'running' || (steps ?? history?.mayStillRun) !== undefined;
}

/** Their ids. The children of a parent that cannot come back are left alone. */
async function withFreeKeys(store: Store, jobs: readonly JobHeader[]): Promise<string[]> {
  const claims = jobs.flatMap((job) => {
    const { unique } = readMeta(job);
    return unique?.kind === 'finished' ? { job, key: unique.key } : [];
  });
  const holders = claims.length > 0 ? (await store.read({ keys: claims.map(({ key }) => key) })).keys : [];
  const blocked = new Set(claims.filter((_, index) => holders[index]).map(({ job }) => job));
  return jobs
    .filter((job) => !blocked.has(job) && (job.hasKey || readMeta(job).unique?.kind !== 'debounce'))
    .map(({ id }) => id);
}
