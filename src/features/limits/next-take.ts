import type { Exchanged } from '../../store/contract.js';
import type { Admission } from './admission.js';
import type { Side } from './alternation.js';

const LONGEST_FRONT = 2000;
const MOST_LATE = 50;
/** A plain take never comes to a fair turn that stands behind a backlog, and anybody may have put one there. */
const LOOK_BEHIND_EVERY = 1000;
/** Once so many rounds in a row have gone to more urgent jobs, those have a backlog, which plain takes drain faster. */
const MOST_PASSED = 32;

/** What a worker's takes have shown about its next one: whether that has to be a round, and of what kind. */
export class NextTake {
  /** Limited jobs are next in a queue, so a take has to admit them. */
  hasCandidates = false;
  /** How many jobs to look at in each queue, where that is more than the free slots. */
  frontSize = 0;
  side: Side;
  /** Every idle worker wakes when a job falls due. One that last came to a limit in vain lets the others go first, by this long. */
  lateness = 0;
  readonly #hasFairJobs: boolean;
  /** The last take stopped at a limited job. */
  #hasStopped = false;
  /** When the first job wakes that a round has put to sleep. Times are the store's. */
  #wakeAt = Infinity;
  #lookedAt = 0;
  /** Rounds that have taken jobs and left `side` as it was. */
  #passed = 0;
  /** The store's time, less this process's. */
  #offset = 0;

  constructor(hasFairJobs: boolean) {
    this.#hasFairJobs = hasFairJobs;
  }

  get isRound(): boolean {
    return (
      this.hasCandidates || (this.#wakeAt < Infinity && this.#wakeAt <= performance.now() + this.#offset)
    );
  }

  /** It has put back a job for another worker to take, so it comes after even those that are late. */
  standBack(): void {
    this.lateness = 4 * MOST_LATE;
  }

  afterTake({ stoppedBy, now, jobs }: Exchanged): void {
    const looksBehind =
      this.#hasFairJobs && stoppedBy === 'limit' && now > this.#lookedAt + LOOK_BEHIND_EVERY;
    this.#hasStopped = stoppedBy === 'limited';
    this.hasCandidates ||= this.#hasStopped || looksBehind;
    if (!this.#hasStopped && jobs.length > 0) this.lateness = 0;
  }

  /** `take` is there if the round had one: when it read the queues, and how many plain jobs it asked for. */
  afterRound(
    admission: Admission,
    { now, jobs }: Exchanged,
    take: { readAt: number; plain: number } | undefined,
  ): void {
    const { admitted, placements, needsLongerFront, nextSide, hasMore } = admission;
    this.#offset = now + 1 - performance.now();
    this.#wakeAt = Math.min(placements.wakeAt, take && this.#wakeAt <= take.readAt ? Infinity : this.#wakeAt);
    if (!take) return;
    this.#lookedAt = take.readAt;
    if (admission.hasProgressed) this.lateness = 0;
    else if (this.#hasStopped) this.lateness = Math.random() * MOST_LATE;
    this.#passed = nextSide === this.side ? this.#passed + Math.sign(jobs.length) : 0;
    this.side = nextSide;
    const alternates = nextSide !== undefined && jobs.length > 0 && this.#passed < MOST_PASSED;
    const longer = Math.min(4 * Math.max(this.frontSize, take.plain, admitted.length, 8), LONGEST_FRONT);
    this.hasCandidates = hasMore || alternates || (needsLongerFront && longer > this.frontSize);
    this.frontSize = needsLongerFront ? longer : 0;
  }
}
