// Puts all that a round has read into the order in which it may start.
import { branchOf, turnOf } from '../../job/limits.js';
import type { Move } from '../../lifecycle/move.js';
import { comparePositions, type Position } from '../../store/jobs.js';
import { groupBy } from '../../support/collections.js';
import { alone, pack, type Group } from './batches.js';
import { Family } from './family.js';
import type { Listed, Survey } from './survey.js';
import { shareOf, takerOf, type LaneTurns, type Lead } from './turns.js';
import { familyLine, hasSinglePermit, timeOf, type Waiter } from './waiter.js';

export interface Candidate extends Group {
  /** It cannot start in this round, since more of its lane has to be read first. It stands for those jobs. */
  awaitsRest: boolean;
  /** In a fair lane: its turns, and how many of its candidates come before this one. */
  turns: LaneTurns | undefined;
  index: number;
  /** It needs a start from its family. */
  family: Family | undefined;
}

/** A candidate, a plain job, or the end of what was read of a queue. */
export interface Place extends Position {
  queueIndex: number;
  cycle: number;
  holds: Candidate | 'plain' | 'end';
  /** It is a fair key's turn, or the end of the turns that were read. */
  isTurn: boolean;
}

/** For what takes no turns, so that it is ordered by id with the fair turns that have the same time. */
const OWN_CYCLE = 1;
/** For a start that a family has given earlier, so that it stays ahead of the rest of its lane. */
const PAST_CYCLE = -1;

export interface LineupTerms {
  queues: readonly string[];
  frontSize: number;
  /** By job, the moves that the batch has already. */
  moves: ReadonlyMap<string, Move>;
  runsAlone(waiter: Waiter): boolean;
}

export class Lineup {
  readonly places: Place[] = [];
  readonly families: Family[] = [];
  /** Jobs that cannot be next in their lanes, and only have to be out of the workers' view. */
  readonly behind: Waiter[] = [];
  /** The last job read of a line that goes on stays in it, and stands for the unread ones. */
  readonly lastOfLine = new Set<Waiter>();
  /** A batch or a fair key may have more jobs further back in its queue, which have not joined its lane. */
  needsLongerFront = false;
  readonly #survey: Survey;
  readonly #terms: LineupTerms;
  /** By `shareOf`, a job of each lane or family. */
  readonly #lanesOfKey: Map<string, Waiter[]>;
  /** The candidates of each lane that is in a family. */
  readonly #familyLanes: Candidate[][] = [];

  constructor(survey: Survey, terms: LineupTerms) {
    this.#survey = survey;
    this.#terms = terms;
    const byLane = groupBy(this.#staying([...survey.waiters.values()]), ({ lane }) => lane);
    const takers = new Map<string, Waiter>();
    for (const [first] of byLane.values())
      if (first!.fair && !survey.usage.turns.followAside.has(first!)) takers.set(takerOf(first!), first!);
    this.#lanesOfKey = groupBy(takers.values(), shareOf);
    for (const waiters of byLane.values()) waiters.sort(byPlace);
    for (const [name, waiters] of byLane) this.#addLane(waiters, survey.lanes.get(name));
    for (const [line, lanes] of groupBy(this.#familyLanes, ([head]) => familyLine(head!.first)!))
      this.#addFamily(line, lanes);
    for (const [queueIndex, { limited, pending }] of survey.fronts.entries()) {
      for (const position of pending) this.#add('plain', queueIndex, position);
      const last = limited[terms.frontSize - 1];
      const lastTurn = (survey.turnLines[queueIndex] ?? limited)[terms.frontSize - 1];
      if (lastTurn) this.#add('end', queueIndex, lastTurn, true);
      if (!last) continue;
      if (last.id !== lastTurn?.id) this.#add('end', queueIndex, last);
      // Only a lane shows that its key has had its turn. Where few jobs have yet to join one, reading on does not pay.
      const newcomers = limited.filter(({ id, lane }) => lane === null && survey.waiters.get(id)!.fair);
      this.needsLongerFront ||= 2 * newcomers.length > limited.length;
    }
    // The sort is stable, so a lane's candidates that share a place keep their order.
    this.places.sort(
      (a, b) =>
        a.queueIndex - b.queueIndex ||
        b.priority - a.priority ||
        a.at - b.at ||
        a.cycle - b.cycle ||
        comparePositions(a, b, false),
    );
    this.#noteLastOfLines();
  }

  /** By the order of places and not the line's own, or the job whose turn it is might never be allowed to start. */
  #noteLastOfLines(): void {
    const lines = [...this.#survey.lines.values()].filter(({ goesOn }) => goesOn);
    if (lines.length === 0) return;
    const ranks = new Map<Waiter, number>();
    for (const [rank, { holds }] of this.places.entries())
      if (typeof holds === 'object')
        for (const waiter of [holds.first, ...holds.others]) ranks.set(waiter, rank);
    const rankOf = (waiter: Waiter): number => ranks.get(waiter) ?? this.places.length;
    for (const { waiters } of lines) {
      const last = this.#staying(waiters)
        .sort((a, b) => rankOf(a) - rankOf(b) || byPlace(a, b))
        .at(-1);
      if (last) this.lastOfLine.add(last);
    }
  }

  #staying(waiters: readonly Waiter[]): Waiter[] {
    return waiters.filter(({ job }) => !this.#terms.moves.has(job.id));
  }

  /** `waiters` are all of the lane's jobs that were seen, in the order of the queue. */
  #addLane(waiters: readonly Waiter[], listed: Listed | undefined): void {
    const members = this.#staying(listed?.waiters ?? []);
    const sample = members[0] ?? waiters[0]!;
    const { isOrdered, fair, batch } = sample;
    const goesOn = listed !== undefined && listed.goesOn && !hasSinglePermit(sample);
    if (!listed || !(isOrdered || fair || batch)) {
      const last = goesOn ? waiters.findLast((waiter) => members.includes(waiter)) : undefined;
      for (const waiter of waiters) this.#place(candidateOf(alone(waiter), waiter === last), waiter);
      return;
    }

    // These lanes go by their own order, which a job that has not joined yet has no part in.
    const isWhole = !goesOn && !isOrdered && (members.length === 0 || !fair);
    const next = isWhole ? waiters : members;
    if (next.length < waiters.length) {
      const isNext = new Set(next);
      for (const waiter of waiters) if (!isNext.has(waiter)) this.behind.push(waiter);
    }
    if (next.length === 0) return;
    const hasNewcomers = waiters.some(({ job }) => job.lane === null);
    const candidates = this.#candidatesOf(next, goesOn, hasNewcomers);
    // Each priority has its own turns, or a key's urgent jobs would keep sending its others to the back.
    for (const equals of groupBy(candidates, ({ first }) => (isOrdered ? 0 : first.job.priority)).values()) {
      const { first } = equals[0]!;
      const holdsTurn = (waiter: Waiter): unknown =>
        waiter.job.priority === first.job.priority && turnOf(waiter.job, waiter);
      const holder = (fair && (next.find(holdsTurn) ?? waiters.find(holdsTurn))) || first;
      if (first.family) {
        this.#familyLanes.push(equals);
        continue;
      }
      const turns = fair && this.#turnsOf(holder);
      // A lane's own order holds if its candidates share the place of the job that the workers saw. Batches
      // have places of their own, though none before an earlier batch, or that one could never start.
      let lead = holder;
      equals.forEach((candidate, index) => {
        candidate.index = index;
        candidate.turns = turns;
        if (!fair && !isOrdered && byPlace(candidate.first, lead) > 0) lead = candidate.first;
        this.#place(candidate, lead, turns?.placeOf(index));
      });
    }
  }

  /** The lanes get the family's starts one each, and then again: the leader's first, and the others by their age. */
  #addFamily(line: string, lanes: Candidate[][]): void {
    const { now, usage } = this.#survey;
    const stored = usage.turns.leadOf(line);
    const leads = ([head]: Candidate[]): number => Number(head!.first.lane === stored?.lane);
    lanes.sort((a, b) => leads(b) - leads(a) || byPlace(a[0]!.first, b[0]!.first));
    const asking: [rank: number, Candidate][] = [];
    let at = -Infinity;
    for (const lane of lanes) {
      for (const [rank, candidate] of lane.entries()) {
        const { first } = candidate;
        if (rank > 0 || leads(lane) || !turnOf(first.job, first)) asking.push([rank, candidate]);
        else {
          this.#place(candidate, first, { at: timeOf(first), cycle: PAST_CYCLE });
          at = Math.max(at, timeOf(first));
        }
      }
    }
    const next = asking.sort(([a], [b]) => a - b)[0]?.[1];
    if (!next) return;
    const holder = familyLine(next.first) === line ? next.first : lanes[0]![0]!.first;
    at = Math.max(at, timeOf(holder));
    const turns = this.#turnsOf(holder, stored && stored.at >= at ? stored : { at });
    const family = new Family(line, branchOf(holder), turns, usage.turns);
    this.families.push(family);
    let starts = 0;
    for (const [, candidate] of asking) {
      candidate.family = family;
      this.#place(candidate, holder, turns.placeOf(isFilling(candidate, now) ? starts : starts++));
    }
  }

  #turnsOf(holder: Waiter, lead?: Lead): LaneTurns {
    const siblings = this.#lanesOfKey.get(shareOf(holder)) ?? [holder];
    return this.#survey.usage.turns.of(holder, siblings, this.#survey.now, lead);
  }

  #candidatesOf(waiters: readonly Waiter[], goesOn: boolean, hasNewcomers: boolean): Candidate[] {
    const { job, batch } = waiters[0]!;
    const groups = pack(goesOn ? waiters.slice(0, -1) : waiters, this.#survey.now, this.#terms.runsAlone);
    const front = this.#survey.fronts[this.#terms.queues.indexOf(job.queue)];
    const isFrontFull = front?.limited.length === this.#terms.frontSize;
    const candidates = groups.map((group, index): Candidate => {
      const isOpen = group.fillsUntil !== undefined;
      // Jobs that run alone may keep a first batch from filling, however much is read.
      if (isOpen && goesOn && index === 0 && waiters.length > batch!.size)
        return candidateOf({ ...group, fillsUntil: undefined }, false);
      const mayFill = isOpen && hasNewcomers && isFrontFull;
      this.needsLongerFront ||= mayFill;
      return candidateOf(group, mayFill || (isOpen && goesOn));
    });
    if (goesOn) candidates.push(candidateOf(alone(waiters.at(-1)!), true));
    return candidates;
  }

  /** The queue is the lead's, since an ordered lane may span several. */
  #place(candidate: Candidate, lead: Waiter, turn?: { at: number; cycle: number }): void {
    const { id, queue } = lead.job;
    const position = { priority: candidate.first.job.priority, at: turn?.at ?? timeOf(lead), id };
    const queueIndex = Math.max(0, this.#terms.queues.indexOf(queue));
    this.#add(candidate, queueIndex, position, lead.fair !== undefined, turn?.cycle);
  }

  #add(
    holds: Place['holds'],
    queueIndex: number,
    position: Position,
    isTurn = false,
    cycle = OWN_CYCLE,
  ): void {
    const { priority, at, id } = position;
    this.places.push({ queueIndex, priority, at, id, cycle, holds, isTurn });
  }
}

function candidateOf({ first, others, rules, fillsUntil }: Group, awaitsRest: boolean): Candidate {
  return { first, others, rules, fillsUntil, awaitsRest, turns: undefined, index: 0, family: undefined };
}

/** It is a batch that has to wait for more jobs. */
export function isFilling({ awaitsRest, fillsUntil }: Candidate, now: number): boolean {
  return !awaitsRest && fillsUntil !== undefined && fillsUntil > now;
}

/** It takes turns with the first job of its lane, whose family is not its own. */
export function isGuest({ first, family }: Candidate): boolean {
  return family !== undefined && family.line !== familyLine(first);
}

function byPlace(a: Waiter, b: Waiter): number {
  return b.job.priority - a.job.priority || timeOf(a) - timeOf(b) || (a.job.id < b.job.id ? -1 : 1);
}
