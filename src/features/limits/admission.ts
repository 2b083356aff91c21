// Decides which limited jobs start, and what each of the others waits for.
import { dueAtOf, isSplit, turnOf, wideRules, type Rule, type Turn } from '../../job/limits.js';
import type { Placement } from '../../lifecycle/events.js';
import { Alternation, type Side } from './alternation.js';
import { Branches } from './branches.js';
import { isFilling, isGuest, Lineup, type Candidate, type LineupTerms, type Place } from './lineup.js';
import { Placements, withoutTurn, withTurn, type PlacementTerms } from './placements.js';
import { Room, type Refusal } from './room.js';
import type { Survey } from './survey.js';
import type { Reached } from './turns.js';
import { isRate } from './usage.js';
import {
  awaitedCostRule,
  familyLine,
  hasSinglePermit,
  isInLine,
  isInOldLane,
  leadsLane,
  type Waiter,
} from './waiter.js';

export interface Terms extends LineupTerms, PlacementTerms {
  slots: number;
  worker: string;
  /** Names the starts that this round allows under rate limits. */
  grant: string;
  offerTime: number;
  /** Jobs that could not be taken a moment ago. */
  passedOver: ReadonlySet<string>;
  nextSide: Side;
}

/** The first candidate of a lane, as it asks its limits for room. */
interface Request {
  candidate: Candidate;
  place: Place;
  /** Its first job. Against the jobs of other queues, a fair job goes by its turn and not by its push. */
  asking: Waiter;
  rules: readonly Rule[];
  /** Otherwise only the limit of its line is known. It gets a closer look once it is in view. */
  isLaneKnown: boolean;
  /** This worker would take it. */
  isWanted: boolean;
  hasSlot: boolean;
}

export class Admission {
  readonly admitted: Candidate[] = [];
  /** The jobs of those groups. */
  readonly starters: Waiter[] = [];
  /** Where the other jobs are left. */
  readonly placements: Placements;
  /** How many plain jobs to take. */
  plain = 0;
  /** Another round could start more, once there is a free slot. */
  hasMore = false;
  /** The queue's front ended before the slots did. */
  needsLongerFront: boolean;
  readonly nextSide: Side;
  readonly #survey: Survey;
  readonly #terms: Terms;
  readonly #lineup: Lineup;
  readonly #alternation: Alternation;
  readonly #room: Room;
  readonly #branches: Branches;
  #slots: number;
  /** Guests of a branch that are now first in their lanes. */
  readonly #guestsLeft: Candidate[] = [];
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
    this.#alternation = new Alternation(this.#lineup.places, survey.usage, terms.nextSide);
    this.placements = new Placements(survey, this.#lineup, terms);
    this.needsLongerFront = this.#lineup.needsLongerFront;

    this.#alternation.visitAll(
      (place) => this.#visit(place),
      () => this.#slots > 0,
    );
    for (const family of this.#lineup.families) family.end(this.#reached);
    this.#settleGuests();
    this.placements.end();
    this.plain += this.#slots;
    const onlyLooked =
      terms.slots === 0 || (this.needsLongerFront && this.admitted.length + this.plain === 0);
    this.nextSide = onlyLooked ? terms.nextSide : this.#alternation.next;
  }

  get hasProgressed(): boolean {
    return this.admitted.length + this.placements.moves.length > 0;
  }

  #visit(place: Place): void {
    const { holds, priority, queueIndex } = place;
    const unread = this.#unreadFrom;
    if (holds === 'end') {
      this.needsLongerFront ||= this.#slots > 0;
      // A light key must not open a cycle while other keys have yet to use their turns in this one.
      this.#reached.isAtEnd ||= this.#slots > 0 && !this.#isTurnPending;
      this.hasMore ||= this.hasProgressed;
    }
    const overtakes =
      unread && (holds === 'plain' || priority < unread.priority || queueIndex > unread.queueIndex);
    if (holds === 'end' || overtakes) this.#slots = 0;

    if (typeof holds === 'object') {
      const request = this.#requestOf(holds, place);
      if (request && this.#hasRoom(request) && this.#startOrOffer(request)) return;
      for (const other of holds.others) this.placements.putBehind(other);
    } else if (this.#slots > 0) {
      this.plain++;
      return this.#fillSlot(place);
    }
    if (this.#slots === 0 || this.#isTurnPending) this.#branches.noteUnserved(place);
  }

  /** Undefined for a candidate that waits for something before its limits: its time, its lane, its batch or its family. */
  #requestOf(candidate: Candidate, place: Place): Request | undefined {
    const { first, others, family } = candidate;
    const { job, lane, fair } = first;
    const [{ placements }, { now, lanes }, { lastOfLine }] = [this, this.#survey, this.#lineup];
    const isLaneKnown =
      lanes.has(lane) && !lastOfLine.has(first) && !others.some((other) => lastOfLine.has(other));
    const closure = isLaneKnown ? placements.closureOf(lane) : undefined;

    if (job.state === 'delayed' || (job.state === 'waiting' && job.line === null)) {
      placements.close(lane, 'blocked');
    } else if (dueAtOf(job, first) > now || isInOldLane(first)) {
      placements.delay(first);
    } else if (closure) {
      if (closure === 'blocked' || fair || first.batch || first.isOrdered) placements.putBehind(first);
    } else if (isLaneKnown && isFilling(candidate, now)) {
      placements.letFill(
        first,
        candidate.fillsUntil!,
        family ? withoutTurn(first) : this.#nextTurn(candidate),
      );
    } else if (family?.hasLeader && !isGuest(candidate)) {
      placements.close(lane, 'offered');
      placements.putBehind(first, family.line, withoutTurn(first));
    } else {
      return {
        candidate,
        place,
        asking: fair ? { ...first, job: { ...job, dueAt: place.at } } : first,
        rules: isLaneKnown ? candidate.rules : candidate.rules.filter((rule) => isInLine(first, rule)),
        isLaneKnown,
        isWanted: this.#terms.queues.includes(job.queue) && !this.#terms.passedOver.has(job.id),
        hasSlot: this.#slots > 0 && !(fair && this.#isTurnPending),
      };
    }
    return undefined;
  }

  /** If not, the candidate is left to wait for it. Wide limits come first, since they hold back its whole key. */
  #hasRoom(request: Request): boolean {
    const { candidate, asking, rules, isWanted, hasSlot } = request;
    const { first, family } = candidate;
    const isInSplitLane = isSplit({ rules, family: first.family });
    const refusal =
      this.#room.refusalOf(asking, isInSplitLane || family ? wideRules(rules) : rules) ??
      this.#refusalOfBatch(request);
    if (isGuest(candidate)) {
      // A guest must not wait as the branch's leader, since nothing on its row would lead back to the branch.
      if (!family!.hasLeader && !refusal && !this.#room.refusalOf(asking, rules)) return true;
      this.#offer(candidate, []);
    } else if (refusal) {
      if (!this.#joinsBranch(request, refusal)) this.#refuse(request, refusal);
    } else if (isInSplitLane) {
      if (!this.#mustStepAside(request)) return true;
      this.placements.stepAside(first);
      this.hasMore = true;
    } else {
      const narrow = family && isWanted && hasSlot ? this.#room.refusalOf(asking, rules) : undefined;
      if (!narrow) return true;
      if (!this.#joinsBranch(request, narrow))
        this.#awaitRoom(request, narrow, withTurn(first, this.#useTurn(request)));
    }
    return false;
  }

  /** Answers whether it starts. */
  #startOrOffer(request: Request): boolean {
    const { candidate, place, rules, hasSlot } = request;
    const { first, others, awaitsRest } = candidate;
    if (!hasSlot || awaitsRest || !isReady(request)) {
      this.#leaveInView(request, rules);
      return false;
    }
    this.#room.use(first, rules, this.#terms.worker, this.#terms.grant);
    if (hasSinglePermit(first) && leadsLane(first)) this.placements.close(first.lane, 'blocked');
    this.admitted.push(candidate);
    this.starters.push(first, ...others);
    this.#useTurn(request);
    this.#fillSlot(place);
    return true;
  }

  #fillSlot(place: Place): void {
    this.#slots--;
    this.#alternation.noteStart(place);
  }

  #refuse(request: Request, refusal: Refusal): void {
    const { job } = request.candidate.first;
    // Only its own workers shut a rate limit for a job in view, since its queue may be paused or have none.
    const isForOthers = isRate(refusal.rule) && !this.#terms.queues.includes(job.queue);
    if (job.state === 'limited' && (isForOthers || (refusal.isReserved && !request.hasSlot)))
      return this.#leaveInView(request, []);
    // While their limit is shut, light keys earn nothing by being read.
    const turn = this.#nextTurn(request.candidate, { ...this.#reached, isAtEnd: false });
    this.#awaitRoom(request, refusal, turn);
  }

  #awaitRoom(
    { candidate, asking, rules }: Request,
    refusal: Refusal,
    placement: Placement | undefined,
  ): void {
    const line = this.#room.awaitRoom(asking, rules, refusal);
    if (line !== null) this.#branches.noteInLine(line, asking.lane);
    this.placements.putInLine(candidate.first, line, refusal.until, placement);
  }

  /** What comes behind it must not take its place, nor its room in those limits. */
  #leaveInView(request: Request, rules: readonly Rule[]): void {
    const { candidate, place, isWanted } = request;
    if (candidate.awaitsRest && isReady(request)) this.#unreadFrom ??= place;
    this.#isTurnPending ||= candidate.first.fair !== undefined && isWanted;
    this.#alternation.noteOffer(place, isWanted);
    this.#offer(candidate, rules);
  }

  #offer(candidate: Candidate, rules: readonly Rule[]): void {
    const { first } = candidate;
    const isOwn = this.#terms.queues.includes(first.job.queue);
    if (leadsLane(first)) this.placements.close(first.lane, 'offered');
    if (isGuest(candidate)) this.#guestsLeft.push(candidate);
    else this.placements.offer(first, this.#nextTurn(candidate));
    this.hasMore ||= isOwn && !this.#terms.passedOver.has(first.job.id) && this.hasProgressed;
    this.#room.reserve(first, rules, isOwn);
  }

  /**
   * What a batch costs is only known with all of its jobs, so one that sleeps in a line is left to sleep. A round with
   * no take, such as the audit's, may wake it, since its limit may have changed.
   */
  #refusalOfBatch({ candidate: { first, awaitsRest }, rules, isLaneKnown }: Request): Refusal | undefined {
    const { job, batch } = first;
    if (!batch || (isLaneKnown && !awaitsRest) || this.#terms.queues.length === 0) return undefined;
    const rule = job.state === 'waiting' && job.at > this.#survey.now && awaitedCostRule(first, rules);
    const ofCostliest = rule ? this.#room.refusalOf(first, [{ ...rule, cost: rule.max }]) : undefined;
    // If any cost would fit, it has only made way for another job, and must not shut the limit against that one.
    return ofCostliest?.isReserved === false ? { ...ofCostliest, until: job.at } : undefined;
  }

  /** The key's other jobs need not wait for one that a narrow limit holds back. Later ones of that limit follow it. */
  #mustStepAside({ candidate: { first }, rules, hasSlot }: Request): boolean {
    if (this.#survey.usage.turns.followAside.has(first)) return true;
    const refusal = this.#room.refusalOf(first, rules);
    // Where the room is only kept for jobs ahead and the slots are gone, it waits for a worker and not for the limit.
    return refusal !== undefined && (hasSlot || !refusal.isReserved);
  }

  /** Takes its start to its key's branch at the limit that holds it back, if it needs one there. */
  #joinsBranch(request: Request, { rule }: Refusal): boolean {
    const { first } = request.candidate;
    if (!request.isLaneKnown || !request.isWanted || !this.#branches.isToJoin(first, rule)) return false;
    this.#useTurn(request);
    this.placements.close(first.lane, 'offered');
    this.placements.setBranches(first, [...(first.fair!.branches ?? []), rule.key]);
    this.hasMore = true;
    return true;
  }

  #settleGuests(): void {
    for (const guest of this.admitted)
      if (isGuest(guest) && this.#branches.hasKeptOthersWaiting(guest, this.#slots))
        this.#survey.usage.turns.charge(familyLine(guest.first)!);
    for (const guest of this.#guestsLeft) {
      const branches = this.#branches.hasKeptOthersWaiting(guest, this.#slots)
        ? undefined
        : [guest.family!.branch!];
      this.placements.setBranches(guest.first, branches);
      this.hasMore = true;
    }
  }

  #useTurn({ candidate: { first, turns, family }, place: { cycle } }: Request): Turn | undefined {
    if (turns || family) this.#reached.cycle = Math.max(this.#reached.cycle, cycle);
    return family?.giveStart(first, this.#reached);
  }

  /** The job that is left first in a fair lane or family is given the key's next turn, unless it stands there already. */
  #nextTurn({ first, turns, index, family }: Candidate, reached = this.#reached): Placement | undefined {
    // An ordered lane may also have jobs that take no turns.
    const turn = family?.lead(first, reached) ?? (first.fair && turns?.turnFor(first, index, reached));
    const given = turnOf(first.job, first);
    if (!turn || (turn.at === first.job.dueAt && (given ? given.credit === turn.credit : index === 0)))
      return undefined;
    return withTurn(first, turn);
  }
}

/** This worker could take all of its jobs. */
function isReady({ candidate: { first, others }, isLaneKnown, isWanted }: Request): boolean {
  return isLaneKnown && isWanted && isAwake(first) && others.every(isAwake);
}

function isAwake({ job }: Waiter): boolean {
  return job.state !== 'waiting';
}
