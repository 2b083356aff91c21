// The jobs that do not start in a round are left so that somebody is sure to come back to them: the first job of a
// lane is in the workers' view, or waits in a limit's line; and the first job of a line is in view, or sleeps until
// the limit opens, or is looked at when one of the limit's jobs ends.
import { dueAtOf, steppedAside, turnOf, withBranches, type JobLimits, type Turn } from '../../job/limits.js';
import type { JobEvent, Placement } from '../../lifecycle/events.js';
import { moveFor } from '../../lifecycle/machine.js';
import { clockAt, endsJob, type Move } from '../../lifecycle/move.js';
import type { Lineup } from './lineup.js';
import type { Survey } from './survey.js';
import { staysInOrder, turnLine, type Waiter } from './waiter.js';

export interface PlacementTerms {
  queues: readonly string[];
  /** By job, the moves that the batch has already. */
  moves: ReadonlyMap<string, Move>;
  listsTurns: boolean;
}

/** `blocked`: a limit holds back the lane's first job. `offered`: that job is in view. */
type Closure = 'blocked' | 'offered';

interface LanePlace {
  name: string;
  turn: number;
}

export class Placements {
  readonly moves: Move[] = [];
  /** Lanes that were left with nobody to come back to them. */
  readonly unsettled = new Set<string>();
  /** When the first of the jobs wakes that it has left asleep. */
  wakeAt = Infinity;
  readonly #survey: Survey;
  readonly #lineup: Lineup;
  readonly #terms: PlacementTerms;
  readonly #closedLanes = new Map<string, Closure>();
  readonly #linesWithSleeper = new Set<string>();

  constructor(survey: Survey, lineup: Lineup, terms: PlacementTerms) {
    this.#survey = survey;
    this.#lineup = lineup;
    this.#terms = terms;
    for (const move of terms.moves.values()) this.#makeWayFor(move);
    for (const waiter of lineup.behind) this.putBehind(waiter);
  }

  closureOf(lane: string): Closure | undefined {
    return this.#closedLanes.get(lane);
  }

  /** The lane has a first job, so no later one of it starts in this round. */
  close(lane: string, why: Closure): void {
    if (!this.#closedLanes.has(lane)) this.#closedLanes.set(lane, why);
  }

  /** Shows the job to workers. */
  offer(waiter: Waiter, placement: Placement | undefined): void {
    const { job, fair, batch } = waiter;
    const { listsTurns, queues } = this.#terms;
    const lane = fair || batch ? laneToJoin(waiter) : undefined;
    // The workers of another queue can only keep room for it while it is in its limit's line.
    const isListed = listsTurns && fair && (job.line === null || queues.includes(job.queue));
    const line = isListed ? turnLine(job.queue) : job.line;
    if (job.state !== 'limited' || placement || lane || line !== job.line)
      this.#move(waiter, { type: 'offered', lane, line, ...placement });
  }

  /** The next round sees the job in the last of these branches, or without any in its family. */
  setBranches(waiter: Waiter, branches: readonly string[] | undefined): void {
    this.#offerAnew(waiter, withBranches(waiter.meta.limits!, branches), laneToJoin(waiter));
  }

  /** The next round sees the job in a lane of its narrow limits. */
  stepAside(waiter: Waiter): void {
    const limits = steppedAside(waiter.meta.limits!, waiter.job.queue);
    this.#offerAnew(waiter, limits, placeIn(limits.lane, waiter));
  }

  /** For a job that waits for a limit. Only the first of a line sleeps until that opens. */
  putInLine(waiter: Waiter, line: string | null, opening: number, placement: Placement | undefined): void {
    const sleeps = line !== null && opening < Infinity && !this.#linesWithSleeper.has(line);
    if (sleeps) this.#linesWithSleeper.add(line);
    this.close(waiter.lane, 'blocked');
    this.#holdBack(waiter, line, sleeps ? this.#wakeTime(waiter, opening) : undefined, placement);
  }

  /** For the first job of a batch that is not full. */
  letFill(waiter: Waiter, until: number, placement: Placement | undefined): void {
    this.close(waiter.lane, 'blocked');
    this.#holdBack(waiter, waiter.lane, until, placement);
  }

  /** For a job that is behind another of its lane or family. */
  putBehind(waiter: Waiter, line: string | null = null, placement?: Placement): void {
    // Whoever looks at its lane next reads further in the line that it leaves.
    if (this.#lineup.lastOfLine.has(waiter) && waiter.job.line !== line) this.unsettled.add(waiter.lane);
    this.#holdBack(waiter, line, undefined, placement);
  }

  /** For a job that is not due. */
  delay(waiter: Waiter): void {
    if (waiter.isOrdered) this.close(waiter.lane, 'blocked');
    else if (waiter.job.line !== null) this.unsettled.add(waiter.lane);
    this.#move(waiter, { type: 'reachedEarly' });
  }

  /** Called once every job has been decided. */
  end(): void {
    for (const [name, { goesOn }] of this.#survey.lanes)
      if (goesOn && !this.#closedLanes.has(name)) this.unsettled.add(name);
    // A job that has just joined its lane is the first there, if all those before it have started.
    // It may also fill a batch that has been left to wait, or be more urgent than the job that is held back.
    for (const { lane, job } of this.#lineup.behind)
      if (!this.#closedLanes.has(lane) || (job.lane === null && this.closureOf(lane) === 'blocked'))
        this.unsettled.add(lane);
  }

  /** A lane is left alone while one of its jobs has a move that does not simply take it out. */
  #makeWayFor(move: Move): void {
    const { job, transition } = move;
    const waiter = this.#survey.waiters.get(job.id);
    const lane = waiter?.lane ?? job.lane;
    const isInTheWay = waiter ? !endsJob(transition) || waiter.job.token !== job.token : staysInOrder(move);
    if (!isInTheWay || !lane) return;
    if (this.#survey.lanes.has(lane)) this.close(lane, 'offered');
    // Even one that was only read in a line may have been next for the room that this round frees.
    if (waiter) this.unsettled.add(lane);
  }

  /** A deploy may have eased the limits that a job was pushed with, so those never make it sleep longer than its workers have. */
  #wakeTime({ job, spec }: Waiter, opening: number): number {
    if (spec || this.#terms.queues.includes(job.queue)) return opening;
    return Math.min(opening, job.state === 'waiting' ? job.at : this.#survey.now);
  }

  #offerAnew(waiter: Waiter, limits: JobLimits, lane: LanePlace | undefined): void {
    const line = this.#terms.listsTurns ? turnLine(waiter.job.queue) : null;
    this.#move(waiter, { type: 'offered', lane, line, limits, dueAt: dueAtOf(waiter.job, waiter) });
  }

  #holdBack(waiter: Waiter, line: string | null, until?: number, placement?: Placement): void {
    const { job } = waiter;
    const isAsleep = job.state === 'waiting' && job.line !== null;
    if (!isAsleep && job.state !== 'limited' && job.state !== 'parked') return;
    this.wakeAt = Math.min(this.wakeAt, until ?? Infinity);
    const isThere = until === undefined ? job.state === 'parked' : isAsleep && job.at === until;
    if (isThere && job.line === line && !placement) return;
    this.#move(waiter, { type: 'heldBack', lane: laneToJoin(waiter), line, until, ...placement });
  }

  #move(waiter: Waiter, event: JobEvent): void {
    this.moves.push(moveFor(waiter, event, clockAt(this.#survey.now))!);
  }
}

export function withTurn(waiter: Waiter, turn: Turn | undefined): Placement {
  const limits = { ...waiter.meta.limits!, fair: { ...waiter.fair!, turn } };
  return { dueAt: turn?.at ?? dueAtOf(waiter.job, waiter), limits };
}

export function withoutTurn(waiter: Waiter): Placement | undefined {
  return turnOf(waiter.job, waiter) && withTurn(waiter, undefined);
}

function laneToJoin(waiter: Waiter): LanePlace | undefined {
  return waiter.job.lane === null ? placeIn(waiter.lane, waiter) : undefined;
}

function placeIn(lane: string, waiter: Waiter): LanePlace {
  return { name: lane, turn: dueAtOf(waiter.job, waiter) * 1000 };
}
