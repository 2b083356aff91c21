import { inQueue, type Rule } from '../../job/limits.js';
import type { JobHeader } from '../../store/jobs.js';
import type { Claim } from './rate-window.js';
import { isRate, type Usage } from './usage.js';
import { isInLine, isKeyed, isShared, lineOf, type Waiter } from './waiter.js';

export interface Refusal {
  rule: Rule;
  /** Infinity where a job has to end first. */
  until: number;
  /** The limit has room, which is kept for jobs ahead. */
  isReserved: boolean;
}

/** How long a job sleeps that has only made way for another, at most. */
const YIELD_TIME = 250;

/** The room of each limit during one round, which goes to jobs in the order that they ask. */
export class Room {
  readonly #usage: Usage;
  readonly #now: number;
  readonly #offerTime: number;
  readonly #queues: readonly string[];
  /** By limit: room kept for offered jobs, and the time until which it refuses all. */
  readonly #reserved = new Map<string, number>();
  readonly #closedUntil = new Map<string, number>();

  /** `offerTime` is how long room is kept for a job of another queue, whose workers may never come. */
  constructor(usage: Usage, now: number, offerTime: number, queues: readonly string[]) {
    this.#usage = usage;
    this.#now = now;
    this.#offerTime = offerTime;
    this.#queues = queues;
  }

  /** From the limit that opens last, so that a job never holds up a limit that is not its real obstacle. */
  refusalOf(waiter: Waiter, rules: readonly Rule[]): Refusal | undefined {
    const now = this.#now;
    let refusal: Refusal | undefined;
    for (const rule of rules) {
      const limit = this.#usage.of(rule);
      const claim = this.#claimBefore(this.#standingOf(waiter, rule), rule);
      const reserved = (this.#reserved.get(rule.key) ?? 0) + (claim?.cost ?? 0);
      const opening = Math.max(limit.opening(rule, 0, now), this.#closedUntil.get(rule.key) ?? now);
      const isReserved = opening <= now && reserved > 0 && limit.opening(rule, reserved, now) > now;
      const yieldTime = Math.min(YIELD_TIME, rule.per ?? Infinity);
      const until = isReserved ? Math.max(now + yieldTime, claim?.until ?? now) : opening;
      if (until > (refusal?.until ?? now)) refusal = { rule, until, isReserved };
    }
    return refusal;
  }

  /** Against the jobs of other queues too, a start without `fair` brings the next turn forward. */
  #standingOf({ job, fair }: Waiter, rule: Rule): JobHeader {
    return fair && isShared(rule) && !this.#usage.of(rule).wentToFair ? { ...job, dueAt: 0 } : job;
  }

  /** Between the worker's own queues their order decides, unless that could starve a costlier job. */
  #claimBefore(job: JobHeader, rule: Rule): Claim | undefined {
    const claim = this.#usage.windows
      .get(rule.key)
      ?.claimBefore(inQueue(rule.key, job.queue), job, this.#offerTime);
    if (!claim || claim.cost > (rule.cost ?? 1)) return claim;
    return this.#queues.some((queue) => inQueue(rule.key, queue) === claim.line) ? undefined : claim;
  }

  use({ job, fair }: Waiter, rules: readonly Rule[], worker: string, grant: string): void {
    for (const rule of rules) {
      if (isRate(rule)) this.#usage.windows.get(rule.key)!.grant(grant, rule, job.id);
      else this.#usage.permits.of(rule.key).give(job, worker);
      if (isShared(rule)) this.#usage.of(rule).wentToFair = fair !== undefined;
    }
  }

  /** Keeps room for a job that is in the workers' view. `isOwn` if this worker takes from its queue. */
  reserve({ job }: Waiter, rules: readonly Rule[], isOwn: boolean): void {
    const isNew = job.state !== 'limited';
    for (const rule of rules) {
      const line = isRate(rule) ? undefined : this.#usage.permits.of(rule.key).lineNamed(job.line);
      if (isNew && line) line[1] = this.#now;
      const offeredAt = isNew ? this.#now : (line?.[1] ?? -Infinity);
      if (isOwn || offeredAt + this.#offerTime > this.#now)
        this.#reserved.set(rule.key, (this.#reserved.get(rule.key) ?? 0) + (rule.cost ?? 1));
    }
  }

  /** Notes that a job waits for the limit. Gives its line, or null if its lane is looked at anyway. */
  awaitRoom(waiter: Waiter, rules: readonly Rule[], { rule, until, isReserved }: Refusal): string | null {
    const { job, lane } = waiter;
    const [line, claimant] = [lineOf(rule, waiter), inQueue(rule.key, job.queue)];
    // The room that it has just waited for is kept for one span, or the two limits might never be open together.
    // A key at its own limit must not hold up the others, so there only a job with a cost keeps it.
    const waited = rules.find((each) => isRate(each) && each !== rule && isInLine(waiter, each));
    if (waited && (waited.cost !== undefined || !isKeyed(waiter, rule)))
      this.#usage.windows
        .get(waited.key)!
        .claim(claimant, job, waited.cost ?? 1, Math.min(until, this.#now + waited.per!), this.#offerTime);
    if (isRate(rule)) {
      // Cheaper jobs, and those of other queues, must not keep using up the room that this one waits for.
      if (isReserved) return line;
      this.#closedUntil.set(rule.key, until);
      this.#usage.windows
        .get(rule.key)!
        .claim(claimant, this.#standingOf(waiter, rule), rule.cost ?? 1, until, this.#offerTime);
      return line;
    }
    const permits = this.#usage.permits.of(rule.key);
    // A job that ends has its own lane looked at. Without a line, `waitingOn` names the first limit.
    const needsNoLine = rule === rules[0] && permits.holders.size > 0 && permits.lane === lane;
    if (!isReserved && job.line !== line && needsNoLine) return null;
    if (!permits.lineNamed(line)) permits.lines.push([line, 0]);
    return line;
  }
}
