// The life of a job. Every change of a job's state is a row of the table below.
import type { Failure } from '../job/errors.js';
import { failure } from '../job/failure.js';
import { dueAtOf } from '../job/limits.js';
import { heldDueAt, lastFailure, withHistory, type FailedTry, type JobMeta } from '../job/meta.js';
import { writeMeta } from '../job/meta-text.js';
import { onFailedName } from '../job/on-failed.js';
import { indexKeys } from '../job/tags.js';
import { hasEnded, NEVER, PLAIN_JOB, STORED_STATES, type NewJob, type StoredState } from '../store/jobs.js';
import { formatDuration } from '../support/duration.js';
import { newId } from '../support/ids.js';
import type { EventType, JobEvent, Placement } from './events.js';
import { HELD_KEYS, keyHolderFor } from './held-keys.js';
import { logRecord, progressRecord, resultRecord } from './move.js';
import type { Clock, Move, Patch, Subject, Transition } from './move.js';

export const LEASE_LAPSED = failure(
  'worker-died',
  'The worker that held the job stopped renewing its lease.',
);
export const CANCELLED = failure('cancelled', 'The job was cancelled.');

const NO_TRIES_LEFT = failure('worker-died', 'The job has used its tries.');
const UNCONFIRMED = failure(
  'unconfirmed',
  'Its pusher never said whether its transaction committed. Retry the job if it did, and forget it if not.',
);

const FAILURES_KEPT = 5;
export const CANCELLED_KEPT_FOR = 7 * 86_400_000;
const WAITS_LISTED = 100;
/** Clears what a job's history notes on the way to a start. */
const START_SETTLED = { lostTry: undefined, unreadableSince: undefined, isSetAside: undefined };

/** From this try on, a job whose worker always dies waits out its backoff, or its queue might never move. */
const POISON_AT_TRY = 10;

const RUNNING: StoredState[] = ['running'];
const AWAITING_LIMITS: StoredState[] = ['limited', 'parked', 'waiting'];
const NOT_STARTED: StoredState[] = ['pending', 'delayed', ...AWAITING_LIMITS];
const GIVEN_UP: StoredState[] = ['failed', 'cancelled'];
const ENDED: StoredState[] = [...GIVEN_UP, 'completed'];

/** The ways in which a try can end. Once a transaction has completed or cancelled the job, that wins over them. */
const OUTCOMES: EventType[] = ['returned', 'tryFailed', 'snoozed', 'paused'];

type Row<Type extends EventType> = [
  from: StoredState[],
  next: (subject: Subject, event: JobEvent<Type>, clock: Clock) => Transition,
];

const TRANSITIONS: { [Type in EventType]: Row<Type> } = {
  startNoted: [RUNNING, noteFirstStart],
  progressReported: [
    RUNNING,
    ({ job }, { value }) => ({ set: {}, records: [{ ...progressRecord(job.id), value }] }),
  ],
  logged: [RUNNING, ({ job }, { value }) => ({ set: {}, records: [{ ...logRecord(job.id), value }] })],
  stepKept: [RUNNING, keepStep],

  returned: [RUNNING, complete],
  tryFailed: [RUNNING, retryOrFail],
  snoozed: [RUNNING, snooze],
  paused: [RUNNING, pause],
  workerDied: [RUNNING, putBackLost],
  handlerEnded: [RUNNING, () => ({ set: undefined })],

  setAside: [RUNNING, setAside],
  givenBack: [RUNNING, giveBack],
  rejected: [RUNNING, reject],
  superseded: [RUNNING, supersede],
  foundCancelled: [
    RUNNING,
    ({ job, meta }, { hasStarted }, clock) =>
      endAsCancelled(meta, job.attempts - (hasStarted ? 0 : 1), clock.now()),
  ],

  expired: [[...NOT_STARTED, ...RUNNING], expire],
  woken: [['waiting'], (_, { records }, clock) => ({ set: { state: 'pending', at: clock.now() }, records })],
  notified: [[...STORED_STATES], (_, { records }) => ({ set: {}, records })],
  offered: [AWAITING_LIMITS, offer],
  heldBack: [AWAITING_LIMITS, holdBack],
  reachedEarly: [AWAITING_LIMITS, delay],
  regrouped: [['pending', ...AWAITING_LIMITS], regroup],

  holdRenewed: [['parked'], (_, event, clock) => ({ set: { expiresAt: clock.after(event.for) } })],
  confirmed: [['parked', 'failed'], (_, { job }) => ({ set: null, add: [job] })],
  withdrawn: [['parked', ...GIVEN_UP], () => ({ set: null })],

  endCommitted: [[...NOT_STARTED, ...RUNNING], noteCommittedEnd],

  cancelled: [[...NOT_STARTED, ...RUNNING], cancel],
  retried: [GIVEN_UP, revive],
  forgotten: [ENDED, () => ({ set: null })],
  purged: [
    [...NOT_STARTED, ...ENDED],
    ({ job }) => ({ set: null, ending: hasEnded(job) ? undefined : CANCELLED }),
  ],
  rescheduled: [NOT_STARTED, reschedule],
};

/** What the event does to the job, or undefined if it cannot happen in the job's state. */
export function moveFor(subject: Subject, given: JobEvent, clock: Clock): Move | undefined {
  const end = subject.meta.committedEnd;
  const event =
    end?.as === 'completed' ? afterCompletion(given, end.returned) : end ? afterCancel(given) : given;
  if (!event) return undefined;
  const [from, next] = TRANSITIONS[event.type] as Row<EventType>;
  const { job, meta } = subject;
  if (!from.includes(job.state)) return undefined;
  return { job, meta, event, transition: next(subject, event, clock), status: 'unwritten' };
}

/** A result that was committed with the job wins over the one that its handler returns later. */
function afterCompletion(event: JobEvent, returned: { result?: string | undefined }): JobEvent | undefined {
  if (event.type === 'cancelled' || event.type === 'endCommitted') return undefined;
  if (!OUTCOMES.includes(event.type)) return event;
  return { type: 'returned', ...returned, ...(event.type === 'returned' && !returned.result && event) };
}

function afterCancel(event: JobEvent): JobEvent | undefined {
  if (event.type === 'endCommitted') return undefined;
  if (event.type === 'rejected') return { type: 'foundCancelled' };
  return OUTCOMES.includes(event.type) ? { type: 'foundCancelled', hasStarted: true } : event;
}

/** A cancelled job lets go of its key at once, for a push that follows in the same transaction. */
function noteCommittedEnd({ meta }: Subject, { end }: JobEvent<'endCommitted'>): Transition {
  const keyHold = end.as === 'cancelled' ? 'loose' : undefined;
  return { set: { meta: { ...meta, committedEnd: end }, expiresAt: null, keyHold } };
}

function noteFirstStart({ meta }: Subject, { startedAt }: JobEvent<'startNoted'>): Transition {
  return { set: { meta: withHistory(meta, { firstStart: meta.history?.firstStart ?? startedAt }) } };
}

function keepStep({ job, meta }: Subject, event: JobEvent<'stepKept'>, clock: Clock): Transition {
  const { records, add, isFinished, hasRetryFor } = event;
  const attempts = isFinished ? 1 : job.attempts;
  const firstStart = isFinished ? (hasRetryFor ? clock.now() : undefined) : meta.history?.firstStart;
  const isNoted = meta.steps && !meta.steps.waitsFor && job.expiresAt === null;
  // Most steps change nothing about their job, whose row then need not be written.
  if (isNoted && attempts === job.attempts && firstStart === meta.history?.firstStart)
    return { set: {}, records, add };
  const kept = { ...withHistory(meta, { firstStart }), steps: {} };
  return { set: { meta: kept, attempts, expiresAt: null }, records, add };
}

const DELETED: Transition = { set: null, ending: { result: undefined } };

function complete(
  subject: Subject,
  { result, badResult, keep, holdsKeyFor }: JobEvent<'returned'>,
  clock: Clock,
): Transition {
  const { job, meta } = subject;
  const add =
    holdsKeyFor && meta.unique?.kind === 'finished'
      ? [keyHolderFor(job.id, meta.unique.key, holdsKeyFor)]
      : undefined;
  if (!keep) return result === undefined && !add ? DELETED : { set: null, add, ending: { result } };
  const now = clock.now();
  return {
    set: {
      ...ended({ ...withStart(subject), end: { at: now, badResult } }),
      state: 'completed',
      at: Math.min(now + keep, NEVER),
    },
    records: result === undefined ? undefined : [{ ...resultRecord(job.id), value: result }],
    add,
    ending: { result },
  };
}

function retryOrFail(subject: Subject, event: JobEvent<'tryFailed'>, clock: Clock): Transition {
  const { job, start } = subject;
  const before = withStart(subject);
  const { failure: how, attempt, rules } = event;
  const now = clock.now();
  const firstStart = before.history?.firstStart ?? event.startedAt ?? now;
  const meta = withFailure(withHistory(before, { firstStart }), { attempt, at: now, start, ...how });
  const giveUp = (): Transition => fail({ job, meta }, attempt, event.onFailedData, now);
  if (attempt >= rules.tries || event.isPermanent) return giveUp();

  const isPoison =
    attempt >= POISON_AT_TRY && meta.history!.failures!.every(({ reason }) => reason === 'worker-died');
  // A job that lost its worker has done nothing wrong, so it keeps its place at the head of the queue.
  const isBlameless = !isPoison && (how.reason === 'worker-died' || how.reason === 'interrupted');
  const pause = isBlameless ? 0 : rules.pauseAfter(attempt);
  if (rules.retryFor !== undefined && now + pause > firstStart + rules.retryFor) return giveUp();
  const place = isBlameless ? { state: 'pending' as const, at: job.at } : dueIn(pause, clock);
  return { ...afterTry({ job, meta }, { ...place, attempts: attempt }), pause };
}

function snooze(subject: Subject, { until, startedAt }: JobEvent<'snoozed'>, clock: Clock): Transition {
  const [job, meta] = [subject.job, withStart(subject)];
  const place = dueIn(until.dueAt === null ? until.delay : until.dueAt - clock.now(), clock, until.dueAt);
  // The time from this start until the job resumes does not count against `retry.for`.
  const counted = job.attempts > 1 ? meta.history?.firstStart : undefined;
  const firstStart = counted === undefined ? undefined : counted + Math.max(0, place.at - startedAt);
  return afterTry({ job, meta: withHistory(meta, { firstStart }) }, { ...place, attempts: job.attempts - 1 });
}

/** With nothing to wait for, it resumes at once. */
function pause(running: Subject, { waits }: JobEvent<'paused'>, clock: Clock): Transition {
  const [job, meta] = [running.job, withStart(running)];
  // How long the pause will last is not known, so `retry.for` counts afresh after it.
  const subject = { job, meta: withHistory(meta, { firstStart: undefined }) };
  const attempts = job.attempts - 1;
  if (waits.length === 0) return afterTry(subject, { ...dueIn(0, clock), attempts });
  const at = waits.reduce((first, { until }) => Math.min(first, until ?? NEVER), NEVER);
  const waitsFor = waits.length > WAITS_LISTED ? true : waits.map(({ step }) => step);
  return {
    ...afterTry(subject, { state: 'waiting', at, attempts }, { waitsFor }),
    records: waits.flatMap(({ unchanged }) => unchanged ?? []),
  };
}

function putBackLost({ job, meta }: Subject, event: JobEvent<'workerDied'>): Transition {
  if (meta.history?.isSetAside) return giveBack({ job, meta }, { type: 'givenBack' });
  const earlier = meta.history?.lostTry;
  // The next worker to take the job settles `lostTry` and does not start it. So if that is still there, this take was no try.
  const attempts = job.attempts - (earlier ? 1 : 0);
  return {
    set: {
      state: 'pending',
      at: job.at,
      attempts,
      meta: withHistory(meta, { lostTry: earlier ?? event.failure, unreadableSince: undefined }),
    },
  };
}

function setAside({ meta }: Subject, { isWaiting }: JobEvent<'setAside'>): Transition {
  return { set: { meta: withHistory(meta, { isSetAside: isWaiting || undefined }) } };
}

function giveBack({ job, meta }: Subject, event: JobEvent<'givenBack'>): Transition {
  const { until, limits = meta.limits, unreadableSince } = event;
  // A job that was abandoned while it was set aside had not started, so that take does not count either.
  const takes = job.abandoned && meta.history?.isSetAside ? 2 : 1;
  // The store forgets that a lease lapsed once the state changes, so the job has to remember its lost try.
  const lostTry = meta.history?.lostTry ?? (job.abandoned && takes === 1 ? LEASE_LAPSED : undefined);
  const state = until === undefined ? 'pending' : event.waitsForHandler ? 'waiting' : 'delayed';
  const kept = withHistory({ ...meta, limits }, { lostTry, unreadableSince, isSetAside: undefined });
  const set: Patch = { state, at: until ?? job.at, attempts: job.attempts - takes, meta: kept };
  // A take loosens or removes a key that is held until the start. A job that has never started gets it back.
  const { unique } = meta;
  if (!unique || unique.hasStarted || job.attempts > 1) return { set };
  if (unique.kind === 'debounce') set.keyHold = 'firmUntilTaken';
  if (unique.kind === 'started') set.key = { name: unique.key, hold: 'untilTaken' };
  return { set };
}

function reject({ job, meta }: Subject, event: JobEvent<'rejected'>, clock: Clock): Transition {
  const [attempt, at] = [job.attempts - 1, clock.now()];
  const how = event.failure ?? (lastFailure(meta) ? undefined : NO_TRIES_LEFT);
  const noted = how ? withFailure(meta, { attempt, at, ...how }) : meta;
  return fail({ job, meta: noted }, attempt, event.onFailedData, at);
}

/** The job is deleted, like a push that a later one has replaced. One that is kept stays, as cancelled. */
function supersede({ job, meta }: Subject, { isKept }: JobEvent<'superseded'>, clock: Clock): Transition {
  if (!isKept) return { set: null };
  return endAsCancelled(meta, job.attempts - 1, clock.now());
}

function expire({ job, meta }: Subject, event: JobEvent<'expired'>, clock: Clock): Transition {
  if (job.queue === HELD_KEYS) return { set: null };
  const how = meta.held ? (meta.held.failure ?? UNCONFIRMED) : tooLate({ job, meta });
  const at = clock.now();
  const noted = withFailure(withHistory(meta, { movedBy: event.call }), { attempt: 0, at, ...how });
  // A held job's transaction may have been rolled back, or may yet be confirmed, so it runs no `onFailed`.
  return fail({ job, meta: noted }, 0, meta.held ? undefined : event.onFailedData, at);
}

function tooLate({ job, meta }: Subject): Failure {
  const late = formatDuration(job.expiresAt! - dueAtOf(job, meta.limits));
  return failure('expired', `The job had not started ${late} after it fell due.`);
}

function offer(subject: Subject, event: JobEvent<'offered'>): Transition {
  return { set: { ...placed(subject, event), state: 'limited', lane: event.lane, line: event.line } };
}

function holdBack(subject: Subject, event: JobEvent<'heldBack'>): Transition {
  const { lane, line, until } = event;
  const set: Patch = { ...placed(subject, event), state: 'parked', lane, line };
  return { set: until === undefined ? set : { ...set, state: 'waiting', at: until } };
}

function placed({ job, meta }: Subject, { dueAt, limits }: Placement): Patch {
  if (dueAt === undefined) return { at: job.dueAt };
  const firstDueAt = meta.history?.firstDueAt ?? dueAtOf(job, meta.limits);
  return { at: dueAt, dueAt, meta: withHistory({ ...meta, limits }, { firstDueAt }) };
}

function delay({ job, meta }: Subject): Transition {
  const dueAt = dueAtOf(job, meta.limits);
  return { set: { state: 'delayed', at: dueAt, dueAt } };
}

function regroup({ job, meta }: Subject, { limits }: JobEvent<'regrouped'>): Transition {
  const dueAt = dueAtOf(job, meta.limits);
  return { set: { state: 'pending', at: dueAt, dueAt, meta: { ...meta, limits } } };
}

function cancel({ job, meta }: Subject, _event: unknown, clock: Clock): Transition {
  const mayStillRun = job.state === 'running' || meta.history?.mayStillRun || undefined;
  const lastStart = job.takenAt === undefined ? meta.history?.lastStart : { at: job.takenAt };
  return endAsCancelled(withHistory(meta, { mayStillRun, lastStart }), job.attempts, clock.now());
}

/** A job that has not started is as if it had been pushed for the new time. */
function reschedule({ job, meta }: Subject, event: JobEvent<'rescheduled'>, clock: Clock): Transition {
  const now = clock.now();
  const dueAt = Math.max(event.dueAt, now);
  const hasStarted = job.attempts > 0 || meta.history?.lastStart !== undefined;
  const firstDueAt = hasStarted ? (meta.history?.firstDueAt ?? job.dueAt) : undefined;
  const shift = dueAt - dueAtOf(job, meta.limits);
  // Otherwise a retry that is moved past `retry.for` would fail at its new time, without a start.
  const firstStart = meta.history?.firstStart && meta.history.firstStart + Math.max(0, shift);
  return {
    set: {
      ...dueIn(dueAt - now, clock, dueAt),
      expiresAt: job.expiresAt === null ? null : job.expiresAt + shift,
      meta: withHistory(meta, { firstDueAt, firstStart, movedBy: event.call, unreadableSince: undefined }),
    },
  };
}

/** Puts a failed or cancelled job back, with all its tries, a new `expires` and its unique key, and no progress. */
function revive({ job, meta }: Subject, _event: unknown, clock: Clock): Transition {
  const pushedFor = heldDueAt(job, meta) ?? job.dueAt;
  const { firstDueAt = pushedFor, revivals = 0, mayStillRun, failures, lastStart } = meta.history ?? {};
  const { definition, unique } = meta;
  const now = clock.now();
  // One that was cancelled during its delay still has to wait for its time.
  const dueAt = Math.max(now, firstDueAt);
  const history = { firstDueAt, revivals: revivals + 1, revivedAt: now, mayStillRun, failures, lastStart };
  const awaitsStart = unique?.kind === 'started' && !unique.hasStarted && job.attempts === 0;
  const hold = awaitsStart ? 'untilTaken' : unique?.kind === 'finished' ? 'firm' : undefined;
  return {
    set: {
      ...dueIn(dueAt - now, clock, dueAt),
      attempts: 0,
      expiresAt: definition?.expiresIn === undefined ? null : dueAt + definition.expiresIn,
      key: hold && { name: unique!.key, hold },
      meta: {
        ...meta,
        history,
        end: undefined,
        held: undefined,
        unique: unique && !awaitsStart ? { ...unique, hasStarted: true } : unique,
      },
    },
    records: [{ ...progressRecord(job.id), value: null }],
  };
}

/** Only a start shows that a cancelled handler has ended. A try that was lost with its worker may have had none. */
function withStart({ meta, start }: Subject): JobMeta {
  return start ? withHistory(meta, { lastStart: start, mayStillRun: undefined }) : meta;
}

function withFailure(meta: JobMeta, failed: FailedTry): JobMeta {
  return withHistory(meta, {
    failures: [...(meta.history?.failures ?? []).slice(1 - FAILURES_KEPT), failed],
  });
}

function dueIn(delay: number, clock: Clock, exactly: number | null = null): Patch & { at: number } {
  const at = delay > 0 ? (exactly ?? clock.after(delay)) : clock.now();
  return { state: delay > 0 ? 'delayed' : 'pending', at, dueAt: at };
}

/** Puts back a job that has started. */
function afterTry({ job, meta }: Subject, set: Patch, steps = meta.steps && {}): Transition {
  const firstDueAt = meta.history?.firstDueAt ?? (set.dueAt === undefined ? undefined : job.dueAt);
  const unique = meta.unique && { ...meta.unique, hasStarted: true as const };
  const history = { firstDueAt, ...START_SETTLED };
  return { set: { ...set, expiresAt: null, meta: withHistory({ ...meta, unique, steps }, history) } };
}

/** What all ends have in common. A debounced job keeps a loose hold on its key: losing it shows that newer data has come. */
function ended(meta: JobMeta): Patch {
  const history = { firstStart: undefined, ...START_SETTLED };
  const key: Patch = meta.unique?.kind === 'debounce' ? { keyHold: 'loose' } : { key: null };
  return {
    ...key,
    expiresAt: null,
    meta: withHistory({ ...meta, steps: meta.steps && {}, committedEnd: undefined }, history),
  };
}

function endAsCancelled(meta: JobMeta, attempts: number, now: number): Transition {
  const set = ended({ ...meta, end: { at: now } });
  return { set: { ...set, state: 'cancelled', at: now + CANCELLED_KEPT_FOR, attempts }, ending: CANCELLED };
}

/** Gives the job up for the last of its failures. */
function fail(subject: Subject, attempts: number, onFailedData: string | undefined, now: number): Transition {
  const { reason, error } = lastFailure(subject.meta)!;
  return {
    set: { ...ended(subject.meta), state: 'failed', at: now, attempts },
    ending: { reason, error },
    add:
      onFailedData === undefined
        ? undefined
        : [onFailedJob(subject, onFailedData, { reason, error }, attempts)],
  };
}

function onFailedJob({ job, meta }: Subject, data: string, how: Failure, attempts: number): NewJob {
  const { id, queue, name, priority } = job;
  const givenUp = { id, attempts, dueAt: meta.history?.firstDueAt ?? job.dueAt, ...how };
  return {
    ...PLAIN_JOB,
    id: newId(),
    queue,
    name: onFailedName(name),
    data,
    priority,
    meta: writeMeta({
      trace: meta.trace,
      carried: meta.carried,
      redact: meta.redact,
      tags: meta.tags,
      givenUp,
    }),
    tags: indexKeys(meta.tags),
  };
}
