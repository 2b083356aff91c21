// Decides which limited jobs start. Those that do not are left so that somebody is sure to come back to them:
// the first job of a lane is in the workers' view, or waits in a limit's line; and the first job of a line is
// in view, or sleeps until the limit opens, or is looked at when one of the limit's jobs ends.
import {
  dueAtOf,
  isSplit,
  steppedAside,
  turnOf,
  wideRules,
  withBranches,
  type JobLimits,
  type Rule,
  type Turn,
} from '../../job/limits.js';
import type { JobEvent, Placement } from '../../lifecycle/events.js';
import { moveFor } from '../../lifecycle/machine.js';
import { clockAt, endsJob, type Move } from '../../lifecycle/move.js';
import { Alternation, type Side } from './alternation.js';
import { Branches } from './branches.js';
import { isFilling, isGuest, Lineup, type Candidate, type LineupTerms, type Place } from './lineup.js';
import { Room, type Refusal } from './room.js';
import type { Survey } from './survey.js';
import type { Reached } from './turns.js';
import { isRate } from './usage.js';
import {
  awaitedCostRule,
  familyLine,
  isInOldLane,
  leadsLane,
  isInLine,
  hasSinglePermit,
  staysInOrder,
  turnLine,
  type Waiter,
} from './waiter.js';

export interface Terms extends LineupTerms {
  slots: number;
  worker: string;
  /** Names the starts that this round allows under rate limits. */
  grant: string;
  offerTime: number;
  /** Jobs that could not be taken a moment ago. */
  passedOver: ReadonlySet<string>;
  listsTurns: boolean;
  nextSide: Side;
}

export class Admission {
  readonly admitted: Candidate[] = [];
  /** The jobs of those groups. */
  readonly starters: Waiter[] = [];
  readonly moves: Move[] = [];
  /** How many plain jobs to take. */
  plain = 0;
  /** Another round could start more, once there is a free slot. */
  hasMore = false;
  /** The queue's front ended before the slots did. */
  needsLongerFront = false;
  /** When the first of the jobs wakes that it has left asleep. */
  wakeAt = Infinity;
  readonly nextSide: Side;
  /** Lanes that were left with nobody to come back to them. */
  readonly unsettled = new Set<string>();
  readonly #survey: Survey;
  readonly #terms: Terms;
  readonly #lineup: Lineup;
  readonly #alternation: Alternation;
  readonly #room: Room;
  readonly #branches: Branches;
  #slots: number;
  /** `blocked`: a limit holds back its first job. `offered`: that job is in view. */
  readonly #closedLanes = new Map<string, 'blocked' | 'offered'>();
  /** Guests of a branch that are now first in their lanes. */
  readonly #guestsLeft: Candidate[] = [];
  readonly #linesWithSleeper = new Set<string>();
  /** Where a lane's unread jobs begin. Only other lanes' jobs of the same priority may go ahead of them. */
  #unreadFrom: Place | undefined;
  readonly #reached: Reached = { cycle: 0, isAtEnd: false };
  /** A fair key's turn has come and its jobs were not read, so later turns wait for the next dispatch. */
  #isTurnPending = false;

  constructor(survey: Survey, terms: Terms) {
    this.#survey = survey;
    this.#terms = terms;
    this.#slots = terms.slots;
    this.#room = new Room(survey.usage, survey.now, terms.offerTime, terms.queues);
    this.#branches = new Branches(survey, this.#room);
    this.#lineup = new Lineup(survey, terms);
    this.needsLongerFront = this.#lineup.needsLongerFront;
    this.#alternation = new Alternation(this.#lineup.places, survey.usage, terms.nextSide);
    for (const move of terms.moves.values()) this.#makeWayFor(move);
    for (const waiter of this.#lineup.behind) this.#putBehind(waiter);
    this.#alternation.visitAll(
      (place) => this.#visit(place),
      () => this.#slots > 0,
    );
    this.nextSide = terms.slots > 0 ? this.#alternation.next : terms.nextSide;
    for (const family of this.#lineup.families) family.end(this.#reached);
    this.#settleGuests();
    this.plain += this.#slots;
    for (const [name, { goesOn }] of survey.lanes)
      if (goesOn && !this.#closedLanes.has(name)) this.unsettled.add(name);
    // A job that has just joined its lane is the first there, if all those before it have started.
    // It may also fill a batch that has been left to wait, or be more urgent than the job that is held back.
    for (const { lane, job } of this.#lineup.behind)
      if (!this.#closedLanes.has(lane) || (job.lane === null && this.#closedLanes.get(lane) === 'blocked'))
        this.unsettled.add(lane);
  }

  /** A lane is left alone while one of its jobs has a move that does not simply take it out. */
  #makeWayFor(move: Move): void {
    const { job, transition } = move;
    const waiter = this.#survey.waiters.get(job.id);
    const lane = waiter?.lane ?? job.lane;
    const isInTheWay = waiter ? !endsJob(transition) || waiter.job.token !== job.token : staysInOrder(move);
    if (!isInTheWay || !lane) return;
    if (this.#survey.lanes.has(lane)) this.#closedLanes.set(lane, 'offered');
    // Even one that was only read in a line may have been next for the room that this round frees.
    if (waiter) this.unsettled.add(lane);
  }

  #visit(place: Place): void {
    const { holds, priority, queueIndex } = place;
    const unread = this.#unreadFrom;
    if (holds === 'end') {
      this.needsLongerFront ||= this.#slots > 0;
      // A light key must not open a cycle while other keys have yet to use their turns in this one.
      this.#reached.isAtEnd ||= this.#slots > 0 && !this.#isTurnPending;
      this.hasMore ||= this.#hasProgressed;
    }
    const overtakes =
      unread && (holds === 'plain' || priority < unread.priority || queueIndex > unread.queueIndex);
    if (holds === 'end' || overtakes) this.#slots = 0;
    if (typeof holds === 'object') {
      if (this.#decide(holds, place)) return this.#alternation.noteStart(place);
      for (const other of holds.others) this.#putBehind(other);
    } else if (this.#slots > 0) {
      this.#slots--;
      this.plain++;
      return this.#alternation.noteStart(place);
    }
    if (this.#slots === 0 || this.#isTurnPending) this.#branches.noteUnserved(place);
  }

  /** Answers whether it starts. */
  #decide(candidate: Candidate, place: Place): boolean {
    const { first, others } = candidate;
    const { job, lane } = first;
    const { lastOfLine } = this.#lineup;
    // Without its lane, only the limit of its line is known. It gets a closer look once it is in view.
    const isInLineOnly =
      !this.#survey.lanes.has(lane) || lastOfLine.has(first) || others.some((other) => lastOfLine.has(other));
    const closed = isInLineOnly ? undefined : this.#closedLanes.get(lane);
    if (job.state === 'delayed' || (job.state === 'waiting' && job.line === null))
      this.#close(lane, 'blocked');
    else if (dueAtOf(job, first) > this.#survey.now || isInOldLane(first)) this.#delay(first);
    else if (closed === 'blocked' || (closed && (first.fair || first.batch || first.isOrdered)))
      this.#putBehind(first);
    else if (!closed) return this.#decideByLimits(candidate, place, !isInLineOnly);
    return false;
  }

  #decideByLimits(candidate: Candidate, place: Place, isLaneKnown: boolean): boolean {
    const { first, others, fillsUntil, awaitsRest, family } = candidate;
    const { job, lane } = first;
    const rules = isLaneKnown ? candidate.rules : candidate.rules.filter((rule) => isInLine(first, rule));
    if (isLaneKnown && isFilling(candidate, this.#survey.now)) {
      this.#close(lane, 'blocked');
      this.#holdBack(first, lane, fillsUntil, family ? withoutTurn(first) : this.#placementOf(candidate));
      return false;
    }
    if (family?.hasLeader && !isGuest(candidate)) {
      this.#close(lane, 'offered');
      this.#putBehind(first, family.line, withoutTurn(first));
      return false;
    }
    const hasNarrow = isSplit({ rules, family: first.family });
    // Against the jobs of other queues, a fair job goes by its turn and not by its push.
    const asking = first.fair ? { ...first, job: { ...job, dueAt: place.at } } : first;
    const refusal =
      this.#room.refusalOf(asking, hasNarrow || family ? wideRules(rules) : rules) ??
      (isLaneKnown && !awaitsRest ? undefined : this.#refusalOfBatch(first, rules));
    // A guest must not wait as the branch's leader, since nothing on its row would lead back to the branch.
    if (isGuest(candidate) && (family!.hasLeader || refusal || this.#room.refusalOf(asking, rules))) {
      this.#offer(candidate, []);
      return false;
    }
    const { queues, passedOver, worker, grant } = this.#terms;
    const isWanted = queues.includes(job.queue) && !passedOver.has(job.id);
    const isStartable = isLaneKnown && isWanted && isAwake(first) && others.every(isAwake);
    const hasSlot = this.#slots > 0 && !(first.fair && this.#isTurnPending);
    const narrowRefusal =
      family && !refusal && isWanted && hasSlot ? this.#room.refusalOf(asking, rules) : undefined;

    // Only its own workers shut a rate limit for a job in view, since its queue may be paused or have none.
    const isForOthers = refusal !== undefined && isRate(refusal.rule) && !queues.includes(job.queue);
    const staysInView = job.state === 'limited' && (isForOthers || (refusal?.isReserved && !hasSlot));
    const obstacle = (refusal ?? narrowRefusal)?.rule;

    if (obstacle && isLaneKnown && isWanted && this.#branches.isToJoin(first, obstacle)) {
      this.#useTurn(candidate, place);
      this.#close(lane, 'offered');
      this.#changeFamily(
        first,
        withBranches(first.meta.limits!, [...(first.fair!.branches ?? []), obstacle.key]),
      );
    } else if (refusal && !staysInView) {
      this.#awaitRoom(first, asking, rules, refusal, this.#placementOf(candidate));
    } else if (narrowRefusal) {
      const turn = this.#useTurn(candidate, place)!;
      this.#awaitRoom(first, asking, rules, narrowRefusal, withTurn(first, turn));
    } else if (!refusal && hasNarrow && this.#mustStepAside(first, rules, hasSlot)) {
      const limits = steppedAside(first.meta.limits!, job.queue);
      this.#changeFamily(first, limits, { name: limits.lane, turn: dueAtOf(job, first) * 1000 });
    } else if (!refusal && isStartable && !awaitsRest && hasSlot) {
      this.#room.use(first, rules, worker, grant);
      if (hasSinglePermit(first) && leadsLane(first)) this.#close(lane, 'blocked');
      this.admitted.push(candidate);
      this.starters.push(first, ...others);
      this.#useTurn(candidate, place);
      this.#slots--;
      return true;
    } else {
      if (isStartable && awaitsRest) this.#unreadFrom ??= place;
      this.#isTurnPending ||= first.fair !== undefined && isWanted;
      this.#alternation.noteOffer(place, isWanted);
      this.#offer(candidate, refusal ? [] : rules);
    }
    return false;
  }

  /** The next round sees the job with the family that `limits` name. */
  #changeFamily(waiter: Waiter, limits: JobLimits, lane = this.#laneToJoin(waiter)): void {
    const line = this.#terms.listsTurns ? turnLine(waiter.job.queue) : null;
    this.#move(waiter, { type: 'offered', lane, line, limits, dueAt: dueAtOf(waiter.job, waiter) });
    this.hasMore = true;
  }

  #settleGuests(): void {
    for (const guest of this.admitted)
      if (isGuest(guest) && this.#branches.hasKeptOthersWaiting(guest))
        this.#survey.usage.turns.charge(familyLine(guest.first)!);
    for (const guest of this.#guestsLeft) {
      const { first, family } = guest;
      const branches = this.#branches.hasKeptOthersWaiting(guest) ? undefined : [family!.branch!];
      this.#changeFamily(first, withBranches(first.meta.limits!, branches));
    }
  }

  #useTurn({ first, turns, family }: Candidate, { cycle }: Place): Turn | undefined {
    if (turns || family) this.#reached.cycle = Math.max(this.#reached.cycle, cycle);
    return family?.giveStart(first, this.#reached);
  }

  #awaitRoom(
    waiter: Waiter,
    asking: Waiter,
    rules: readonly Rule[],
    refusal: Refusal,
    placement?: Placement,
  ): void {
    const line = this.#room.awaitRoom(asking, rules, refusal);
    const sleeps = line !== null && refusal.until < Infinity && !this.#linesWithSleeper.has(line);
    if (sleeps) this.#linesWithSleeper.add(line);
    if (line !== null) this.#branches.noteInLine(line, waiter.lane);
    this.#close(waiter.lane, 'blocked');
    this.#holdBack(waiter, line, sleeps ? this.#wakeTime(waiter, refusal) : undefined, placement);
  }

  /**
   * What a batch costs is only known with all of its jobs, so one that sleeps in a line is left to sleep. A round with
   * no take, such as the audit's, may wake it, since its limit may have changed.
   */
  #refusalOfBatch(waiter: Waiter, rules: readonly Rule[]): Refusal | undefined {
    const { job, batch } = waiter;
    if (!batch || job.state !== 'waiting' || job.at <= this.#survey.now || this.#terms.queues.length === 0)
      return undefined;
    const rule = awaitedCostRule(waiter, rules);
    const ofCostliest = rule && this.#room.refusalOf(waiter, [{ ...rule, cost: rule.max }]);
    // If any cost would fit, it has only made way for another job, and must not shut the limit against that one.
    return ofCostliest?.isReserved === false ? { ...ofCostliest, until: job.at } : undefined;
  }

  /** A deploy may have eased the limits that a job was pushed with, so those never make it sleep longer than its workers have. */
  #wakeTime({ job, spec }: Waiter, { until }: Refusal): number {
    if (spec || this.#terms.queues.includes(job.queue)) return until;
    return Math.min(until, job.state === 'waiting' ? job.at : this.#survey.now);
  }

  /** The key's other jobs need not wait for one that a narrow limit holds back. Later ones of that limit follow it. */
  #mustStepAside(waiter: Waiter, rules: readonly Rule[], hasSlot: boolean): boolean {
    if (this.#survey.usage.turns.followAside.has(waiter)) return true;
    const refusal = this.#room.refusalOf(waiter, rules);
    // Where the room is only kept for jobs ahead and the slots are gone, it waits for a worker and not for the limit.
    return refusal !== undefined && (hasSlot || !refusal.isReserved);
  }

  /** Shows the job to workers, and keeps room for it from the jobs behind. */
  #offer(candidate: Candidate, rules: readonly Rule[]): void {
    const { first } = candidate;
    const { job } = first;
    const isOwn = this.#terms.queues.includes(job.queue);
    const placement = isGuest(candidate) ? undefined : this.#placementOf(candidate);
    const lane = first.fair || first.batch ? this.#laneToJoin(first) : undefined;
    // The workers of another queue can only keep room for it while it is in its limit's line.
    const isListed = this.#terms.listsTurns && first.fair && (isOwn || job.line === null);
    const line = isListed ? turnLine(job.queue) : job.line;
    if (leadsLane(first)) this.#close(first.lane, 'offered');
    if (isGuest(candidate)) this.#guestsLeft.push(candidate);
    else if (job.state !== 'limited' || placement || lane || line !== job.line)
      this.#move(first, { type: 'offered', lane, line, ...placement });
    this.hasMore ||= isOwn && !this.#terms.passedOver.has(job.id) && this.#hasProgressed;
    this.#room.reserve(first, rules, isOwn);
  }

  #putBehind(waiter: Waiter, line: string | null = null, placement?: Placement): void {
    // Whoever looks at its lane next reads further in the line that it leaves.
    if (this.#lineup.lastOfLine.has(waiter) && waiter.job.line !== line) this.unsettled.add(waiter.lane);
    this.#holdBack(waiter, line, undefined, placement);
  }

  #holdBack(waiter: Waiter, line: string | null, until?: number, placement?: Placement): void {
    const { job } = waiter;
    const isAsleep = job.state === 'waiting' && job.line !== null;
    if (!isAsleep && job.state !== 'limited' && job.state !== 'parked') return;
    this.wakeAt = Math.min(this.wakeAt, until ?? Infinity);
    const isThere = until === undefined ? job.state === 'parked' : isAsleep && job.at === until;
    if (isThere && job.line === line && !placement) return;
    this.#move(waiter, { type: 'heldBack', lane: this.#laneToJoin(waiter), line, until, ...placement });
  }

  #delay(waiter: Waiter): void {
    if (waiter.isOrdered) this.#close(waiter.lane, 'blocked');
    else if (waiter.job.line !== null) this.unsettled.add(waiter.lane);
    this.#move(waiter, { type: 'reachedEarly' });
  }

  /** The job that is left first in a fair lane or family is given the key's next turn, unless it stands there already. */
  #placementOf({ first, turns, index, family }: Candidate): Placement | undefined {
    // An ordered lane may also have jobs that take no turns.
    const turn =
      family?.lead(first, this.#reached) ?? (first.fair && turns?.turnFor(first, index, this.#reached));
    const given = turnOf(first.job, first);
    if (!turn || (turn.at === first.job.dueAt && (given ? given.credit === turn.credit : index === 0)))
      return undefined;
    return withTurn(first, turn);
  }

  #laneToJoin(waiter: Waiter): { name: string; turn: number } | undefined {
    return waiter.job.lane === null
      ? { name: waiter.lane, turn: dueAtOf(waiter.job, waiter) * 1000 }
      : undefined;
  }

  get #hasProgressed(): boolean {
    return this.admitted.length + this.moves.length > 0;
  }

  #close(lane: string, why: 'blocked' | 'offered'): void {
    if (!this.#closedLanes.has(lane)) this.#closedLanes.set(lane, why);
  }

  #move(waiter: Waiter, event: JobEvent): void {
    this.moves.push(moveFor(waiter, event, clockAt(this.#survey.now))!);
  }
}

function withTurn(waiter: Waiter, turn: Turn | undefined): Placement {
  const limits = { ...waiter.meta.limits!, fair: { ...waiter.fair!, turn } };
  return { dueAt: turn?.at ?? dueAtOf(waiter.job, waiter), limits };
}

function withoutTurn(waiter: Waiter): Placement | undefined {
  return turnOf(waiter.job, waiter) && withTurn(waiter, undefined);
}

function isAwake({ job }: Waiter): boolean {
  return job.state !== 'waiting';
}
