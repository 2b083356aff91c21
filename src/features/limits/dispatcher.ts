// A round is one batch under the lock of limits. It reads the first jobs and their limits (survey.ts), sorts those
// jobs (lineup.ts), decides which of them start (admission.ts), and leaves the others to wait (placements.ts). Jobs with
// the same limits wait in a lane, and the first job of a lane waits in the line of the limit that holds it back.
import type { Job } from '../../job/job.js';
import { branchOf, hasLimits, withBranches } from '../../job/limits.js';
import type { JobMeta } from '../../job/meta.js';
import type { Batch, Feature } from '../../lifecycle/batch.js';
import type { Move, Patch } from '../../lifecycle/move.js';
import type { Writer } from '../../lifecycle/writer.js';
import type { Exchanged, Plan } from '../../store/contract.js';
import { hasEnded, type JobHeader } from '../../store/jobs.js';
import { newId } from '../../support/ids.js';
import { Admission } from './admission.js';
import type { Group } from './batches.js';
import { NextTake } from './next-take.js';
import { Survey } from './survey.js';
import { Turns } from './turns.js';
import { isRate, Usage } from './usage.js';
import { storedLimits, waiterFor, type Waiter } from './waiter.js';

/** Limits are decided under one short lock, so they are exact, and workers wait in turn and never retry. */
const LOCK = 'limits';

const OFFER_TIME = 250;
/** How many jobs a worker with no free slot looks at, to show which of them a limit holds back. */
const FRONT_WHEN_FULL = 100;
/** A job that could not be changed has mostly just moved. If that goes on its row is locked, so rounds pause. */
const PROMPT_RECHECKS = 3;
const RECHECK_AFTER = 50;
/** After a round that got something done, the next batch is likely to come sooner than this anyway. */
const BUSY_PAUSE = 2;

/** What a worker has to know of a round, beside the jobs that it took. */
export interface Dispatched {
  /** The ids of the jobs that run together. The first of each holds the batch's permits. */
  batches: string[][];
  /** Leave for starts under rate limits, to be confirmed once it is known which happened. */
  grant: { id: string; groups: readonly Group[] } | undefined;
  /**
   * How long the worker may rest. A take that admits jobs passes over limited ones that have fallen due
   * since the round read its queues, so only a plain take can show that nothing is left.
   */
  pause: number;
}

interface Confirmation {
  id: string;
  key: string;
  cost: number;
  by: number;
}

interface Round {
  admission: Admission;
  readAt: number;
  grant: string;
  lanes: readonly string[];
  confirmations: readonly Confirmation[];
}

export interface DispatcherOptions {
  /** The definitions, whose limits replace those that jobs were pushed with. */
  jobs?: ReadonlyMap<string, Job>;
  /** For a worker that stops once it finds nothing to do, and so must not wait for other queues' workers. */
  stopsWhenEmpty?: boolean;
  /** For a job of a batch: its next try must have no others beside it. */
  runsAlone?(waiter: Waiter): boolean;
}

/** Takes part in every batch that concerns limited jobs: frees their permits, and admits those that can start. */
export class Dispatcher implements Feature {
  readonly nextTake: NextTake;
  /** Some definition has limits. */
  readonly hasLimits: boolean;
  /** The next round checks every permit against its job's row. */
  checksAllPermits = false;
  readonly #options: DispatcherOptions;
  readonly #rounds = new WeakMap<Batch, Round>();
  readonly #results = new WeakMap<Exchanged, Dispatched>();
  /** A fair key can have several lanes. */
  readonly #sharesKeys: boolean;
  /** A backlog of other limited jobs can hide the fair ones. */
  readonly #listsTurns: boolean;
  readonly #lanesInDoubt = new Set<string>();
  readonly #confirmations = new Set<Confirmation>();
  #passedOver = new Set<string>();
  #recheckAt = 0;
  /** Rounds in which a job could not be changed, since a recheck last went through. */
  #refusals = 0;

  constructor(options: DispatcherOptions = {}) {
    this.#options = options;
    const specs = [...(options.jobs?.values() ?? [])].map((job) => job['~spec']);
    const fair = specs.filter((spec) => spec.fair);
    this.nextTake = new NextTake(fair.length > 0);
    this.hasLimits = specs.some(hasLimits);
    this.#sharesKeys = fair.length > 1 && fair.some((spec) => hasLimits({ ...spec, fair: undefined }));
    this.#listsTurns = fair.length > 0 && specs.some((spec) => !spec.fair && hasLimits(spec));
  }

  /** In how many milliseconds it needs a batch of its own, even an empty one. */
  get dueIn(): number {
    if (this.#confirmations.size > 0 || this.checksAllPermits) return 0;
    return this.#lanesInDoubt.size > 0 ? this.#recheckAt - performance.now() : Infinity;
  }

  recheck(lanes: Iterable<string>): void {
    for (const lane of lanes) this.#lanesInDoubt.add(lane);
  }

  /** For a caller with no loop of its own. What a locked row keeps it from doing is left to the audit. */
  async settle(writer: Writer): Promise<void> {
    while (this.dueIn <= 0) await writer.insist([]);
  }

  /** Undefined if the exchange was no round of its. */
  resultOf(exchanged: Exchanged): Dispatched | undefined {
    return takeFrom(this.#results, exchanged);
  }

  /** The handlers of the jobs in `started` had been called by that time. The grant's other jobs never start. */
  confirm({ id, groups }: NonNullable<Dispatched['grant']>, started: ReadonlySet<string>, by: number): void {
    const costs = new Map<string, number>();
    for (const { first, others, rules } of groups) {
      const hasStarted = started.has(first.job.id) || others.some(({ job }) => started.has(job.id));
      for (const { key, cost = 1 } of rules.filter(isRate))
        costs.set(key, (costs.get(key) ?? 0) + (hasStarted ? cost : 0));
      // What a job has not used is room for the next.
      if (!hasStarted) this.recheck([first.lane]);
    }
    for (const [key, cost] of costs) this.#confirmations.add({ id, key, cost, by });
  }

  locksFor({ moves, take }: Batch): string[] | undefined {
    if ((take && this.nextTake.isRound) || this.dueIn <= 0 || moves.some(needsRound)) return [LOCK];
    return moves.some(needsPlace) ? [] : undefined;
  }

  *plan(batch: Batch): Plan<void> {
    if (batch.locks.includes(LOCK)) yield* this.#dispatch(batch);
    for (const move of batch.moves.filter(needsPlace))
      batch.amend(move, placeOf(move, batch.transitionOf(move).set!));
  }

  written(batch: Batch, exchanged: Exchanged): void {
    const round = takeFrom(this.#rounds, batch);
    if (!round) return;
    const { admission, readAt, grant, lanes, confirmations } = round;
    for (const lane of lanes) this.#lanesInDoubt.delete(lane);
    for (const confirmation of confirmations) this.#confirmations.delete(confirmation);
    this.nextTake.afterRound(admission, exchanged, batch.take && { readAt, plain: batch.take.limit });
    if (batch.moves.some(({ event }) => event.type === 'givenBack' && event.until)) this.nextTake.standBack();

    const missed = notTaken(admission.starters, exchanged);
    // They were given permits, and may be in no list that a round reads, as when their queue has been paused.
    this.checksAllPermits = missed.some(({ rules }) => !rules.every(isRate));
    const refused = batch.moves.filter(
      ({ status, job }) => status !== 'applied' && job.isLimited && job.state !== 'running',
    );
    this.recheck([
      ...admission.placements.unsettled,
      ...[...missed, ...refused].map(({ job }) => this.#waiterFor(job).lane),
    ]);
    const isRefused = missed.length + refused.length > 0 && exchanged.stoppedBy !== 'guard';
    if (isRefused || lanes.length > 0) this.#refusals = isRefused ? this.#refusals + 1 : 0;
    if (isRefused && this.#refusals > PROMPT_RECHECKS) {
      this.#recheckAt = performance.now() + RECHECK_AFTER;
      for (const { job } of missed) this.#passedOver.add(job.id);
    }
    const groups = admission.admitted.filter(({ rules }) => rules.some(isRate));
    const isBusy =
      exchanged.jobs.length + confirmations.length > 0 ||
      batch.moves.some(({ status }) => status === 'applied');
    this.#results.set(exchanged, {
      batches: admission.admitted
        .filter(({ first }) => first.batch)
        .map(({ first, others }) => [first, ...others].map(({ job }) => job.id)),
      grant: groups.length > 0 ? { id: grant, groups } : undefined,
      pause: isBusy ? BUSY_PAUSE : RECHECK_AFTER,
    });
  }

  /** None of the round's jobs will start, and nothing that it meant to leave in view can be relied on. */
  unanswered(batch: Batch): void {
    const round = takeFrom(this.#rounds, batch);
    if (!round) return;
    const { admission, grant } = round;
    this.confirm({ id: grant, groups: admission.admitted }, new Set(), 0);
    this.checksAllPermits ||= admission.admitted.length > 0;
    this.recheck([
      ...admission.placements.unsettled,
      ...admission.placements.moves.map(({ job }) => this.#waiterFor(job).lane),
    ]);
  }

  *#dispatch(batch: Batch): Plan<void> {
    const { worker = '', queues = [], limit: slots = 0 } = batch.take ?? {};
    const isRecheckDue = this.#recheckAt <= performance.now();
    if (isRecheckDue) this.#passedOver = new Set();
    const lanes = isRecheckDue ? [...this.#lanesInDoubt] : [];
    const confirmations = [...this.#confirmations];
    const moves = batch.moves.filter(needsRound);
    const frontSize = Math.max(slots, this.nextTake.frontSize) || FRONT_WHEN_FULL;
    const demand = { queues, slots, frontSize, listsTurns: this.#listsTurns };

    const windows = confirmations.map(({ key }) => key);
    const { checksAllPermits } = this;
    const scope = { ...demand, moves, lanes, windows, checksAllPermits, waiterFor: this.#waiterFor };
    const survey = yield* Survey.of(scope, new Usage(new Turns(this.#sharesKeys)));
    for (const { id, key, cost, by } of confirmations) survey.usage.windows.get(key)!.confirm(id, cost, by);
    for (const { job, transition } of moves.filter(holdsRateLimit))
      for (const { key } of this.#waiterFor(job).rules.filter(isRate))
        survey.usage.windows.get(key)!.hold(transition.set!.at!);

    const grant = newId();
    const { stopsWhenEmpty, runsAlone = () => false } = this.#options;
    const moving = new Map<string, Move>();
    for (const move of batch.moves) if (move.transition.set !== undefined) moving.set(move.job.id, move);
    const terms = {
      worker,
      grant,
      runsAlone,
      offerTime: stopsWhenEmpty ? 0 : OFFER_TIME,
      passedOver: this.#passedOver,
      nextSide: this.nextTake.side,
    };
    const admission = new Admission(survey, { ...demand, ...terms, moves: moving });
    batch.moves.push(...admission.placements.moves);
    const records = survey.usage.changes();
    if (records.length > 0) batch.write({ records });
    batch.take &&= {
      ...batch.take,
      limit: admission.plain,
      admitted: admission.starters.map(({ job }) => job),
    };
    this.#rounds.set(batch, { admission, readAt: survey.frontsReadAt, grant, lanes, confirmations });
  }

  readonly #waiterFor = (job: JobHeader, meta?: JobMeta): Waiter =>
    waiterFor(job, this.#options.jobs?.get(job.name)?.['~spec'], meta);
}

/** A young collection keeps the values of a WeakMap even where their keys have died, and a round's are large. */
function takeFrom<Key extends object, Value>(map: WeakMap<Key, Value>, key: Key): Value | undefined {
  const value = map.get(key);
  map.delete(key);
  return value;
}

function notTaken(admitted: readonly Waiter[], { jobs }: Exchanged): Waiter[] {
  if (admitted.every(({ job }, index) => job.id === jobs[index]?.id)) return [];
  const taken = new Set(jobs.map(({ id }) => id));
  return admitted.filter(({ job }) => !taken.has(job.id));
}

function holdsRateLimit({ event }: Move): boolean {
  return event.type === 'snoozed' && event.holdsRateLimit;
}

/** The move frees a permit, or takes away a job that others of its lane or line rely on. */
function needsRound(move: Move): boolean {
  const { job, meta, transition } = move;
  if (
    !job.isLimited ||
    hasEnded(job) ||
    (transition.set && !transition.set.state) ||
    move.event.type === 'woken'
  )
    return false;
  return job.state !== 'running' || holdsRateLimit(move) || !storedLimits(job, meta).rules.every(isRate);
}

function needsPlace({ job, event, transition: { set } }: Move): boolean {
  if (!set?.state || event.type === 'offered' || event.type === 'heldBack') return false;
  return job.isLimited || set.meta?.limits !== undefined;
}

/** A limited job that becomes due is shown to workers in its own place. Only an ordered one stays in its lane. */
function placeOf({ job, meta }: Move, set: Patch): Patch {
  if (hasEnded({ state: set.state! })) return { lane: null, line: null };
  const limits = storedLimits(job, set.meta ?? meta);
  const { lane: name, isOrdered } = limits;
  const dueAt = set.dueAt ?? job.dueAt;
  const lane = isOrdered ? (job.lane === name ? undefined : { name, turn: dueAt * 1000 }) : null;
  return {
    isLimited: true,
    lane,
    line: null,
    // It was in a branch for one start.
    ...(branchOf(limits) && { meta: { ...(set.meta ?? meta), limits: withBranches(limits, undefined) } }),
    ...(set.state === 'pending' && { state: 'limited', at: dueAt }),
  };
}
