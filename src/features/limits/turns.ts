// Fair keys take turns by deficit round robin. Only a key's first job is in the workers' view. At its turn the key
// may start as many jobs as its weight, and its next job then goes to the back of the queue. All turns of one
// cycle share a place, so each key has one turn in each cycle, whichever workers serve it.
import { branchOf, dueAtOf, inQueue, turnOf, type Turn } from '../../job/limits.js';
import type { JobHeader } from '../../store/jobs.js';
import type { RecordChange, RecordRef } from '../../store/records.js';
import { familyLine, timeOf, type Waiter } from './waiter.js';

const GROUP = '$turns';
const KEPT_FOR = 86_400_000;
/** Keeps sums of fractions from falling just short of a whole job. */
const ROUNDING = 1e-9;
/** A lane costs a write for each cycle that it sits out, so a key's weight is split no further. */
const MOST_SHARES = 32;

const recordAt = (key: string): RecordRef => ({ group: GROUP, key });
/** The branches at a limit count their own cycles, which the queue's would outrun. New ones of both share a place. */
const backKey = ({ queue, priority }: JobHeader, branch = ''): string =>
  inQueue(`back${priority}${branch}`, queue);

/** How far a round has got: the last cycle in which a job started, and whether it ran out of jobs that it had read. */
export interface Reached {
  cycle: number;
  isAtEnd: boolean;
}

/** When the starts of one fair lane come. Cycle 1 is the last that has been given a place, and later ones are new. */
export interface LaneTurns {
  placeOf(start: number): { at: number; cycle: number };
  /** For the job that is left first after so many starts. */
  turnFor(waiter: Waiter, starts: number, reached: Reached): Turn;
}

/** The turn of a family, and the lane whose first job stands there. */
export interface Lead {
  at: number;
  credit?: number | undefined;
  lane?: string;
}

/** The lane or family that takes turns for the job. */
export function takerOf({ family, lane }: Waiter): string {
  return family ?? lane;
}

/** Names what splits one weight: the lanes and families of a key, or its branches at one limit. */
export function shareOf({ fair }: Waiter): string {
  return fair!.key + (branchOf({ fair }) ?? '');
}

/** Its key has yet to earn a whole start. */
export function lacksCredit(waiter: Waiter): boolean {
  return (turnOf(waiter.job, waiter)?.credit ?? 1) < 1 - ROUNDING;
}

export class Turns {
  /**
   * Jobs of fair lanes whose narrow limits have earlier jobs, which have stepped aside. They start nothing at their
   * turns, so their lane leaves the key's weight to its other lanes meanwhile.
   */
  readonly followAside = new Set<Waiter>();
  readonly #sharesKeys: boolean;
  readonly #stored = new Map<string, string | null>();
  /** By the record of a queue and priority, the last place that has been given out. */
  readonly #backs = new Map<string, number>();
  /** By `shareOf`, the places of its lanes. */
  readonly #lanes = new Map<string, Map<string, number>>();
  /** By the line of a family. */
  readonly #leads = new Map<string, Lead>();
  /** By the line of a family, the starts that its jobs have had as guests. */
  readonly #debts = new Map<string, number>();

  /** With `sharesKeys`, a key can have several lanes, for jobs with different limits. They share its weight. */
  constructor(sharesKeys: boolean) {
    this.#sharesKeys = sharesKeys;
  }

  /** The records that it has yet to be given for these jobs. */
  recordsFor(waiters: readonly Waiter[]): RecordRef[] {
    const keys = new Set<string>();
    let last: JobHeader | undefined;
    for (const waiter of waiters) {
      const { job, fair } = waiter;
      if (!fair) continue;
      if (this.#sharesKey(waiter)) keys.add(shareOf(waiter));
      const line = familyLine(waiter);
      if (line) keys.add(line);
      if (branchOf(waiter)) keys.add(backKey(job, branchOf(waiter)));
      if (job.queue !== last?.queue || job.priority !== last.priority) keys.add(backKey(job));
      last = job;
    }
    return [...keys].filter((key) => !this.#stored.has(key)).map(recordAt);
  }

  note({ key }: RecordRef, stored: string | null): void {
    this.#stored.set(key, stored);
  }

  leadOf(line: string): Lead | undefined {
    const stored = this.#stored.get(line);
    return stored ? (JSON.parse(stored) as Lead) : undefined;
  }

  keepLead(line: string, lead: Lead): void {
    this.#leads.set(line, lead);
  }

  charge(line: string): void {
    this.#debts.set(line, (this.#debts.get(line) ?? 0) + 1);
  }

  /**
   * `holder` is the job that has the turn of its lane or family. `siblings` has a job of each of the key's lanes and
   * families that were read.
   */
  of(holder: Waiter, siblings: readonly Waiter[], now: number, lead?: Lead): LaneTurns {
    const { job, fair } = holder;
    const [branch, queueKey] = [branchOf(holder), backKey(job)];
    const key = branch ? backKey(job, branch) : queueKey;
    const last = this.#lastPlace(key);
    const [given, at] = lead ? [lead, lead.at] : [turnOf(job, holder), timeOf(holder)];
    const unread = this.#sharesKey(holder) ? this.#unreadLanes(holder, at, siblings) : 0;
    const weight = fair!.weight / Math.min(siblings.length + unread, MOST_SHARES);
    const credit = given?.credit ?? Math.max(1, weight);
    const back = Math.max(last, at, this.#lastPlace(queueKey), now) + 1;
    const first = at < last ? 0 : 1;
    const cycleOf = (start: number): number =>
      first + Math.max(0, Math.ceil((start + 1 - credit) / weight - ROUNDING));
    const timeOfCycle = (cycle: number): number => (cycle === first ? at : cycle === 1 ? last : back);
    return {
      placeOf: (start) => ({ at: timeOfCycle(cycleOf(start)), cycle: cycleOf(start) }),
      turnFor: (waiter, starts, reached) => {
        // A light key earns its next start over several cycles, but only over those that have begun.
        const cycle = Math.min(cycleOf(starts), Math.max(reached.cycle + 1, first + Number(reached.isAtEnd)));
        const place = cycle > Math.max(reached.cycle, 2) ? back + 1 : timeOfCycle(cycle);
        if (cycle > 1)
          for (const each of [key, queueKey])
            this.#backs.set(each, Math.max(place, this.#backs.get(each) ?? place));
        const lanes = this.#lanes.get(shareOf(holder));
        if (lanes && lanes.size < MOST_SHARES && !this.followAside.has(waiter))
          lanes.set(takerOf(holder), place);
        const earned = (cycle - first) * weight;
        return { at: place, credit: credit + earned - starts, dueAt: dueAtOf(waiter.job, waiter) };
      },
    };
  }

  changes(now: number): RecordChange[] {
    const backs = [...this.#backs].map(([key, at]) => ({
      group: GROUP,
      key,
      value: String(at),
      expiresAt: Math.max(at, now) + KEPT_FOR,
    }));
    const changed = (key: string, value: string | null): RecordChange[] =>
      value === this.#stored.get(key) ? [] : [{ group: GROUP, key, value, expiresAt: now + KEPT_FOR }];
    const lanes = [...this.#lanes].flatMap(([key, places]) =>
      changed(key, places.size > 0 ? JSON.stringify([...places]) : null),
    );
    for (const [line, debt] of this.#debts) {
      const lead = this.#leads.get(line) ?? this.leadOf(line);
      if (lead) this.#leads.set(line, { ...lead, credit: lead.credit! - debt });
    }
    const leads = [...this.#leads].flatMap(([line, lead]) => changed(line, JSON.stringify(lead)));
    return [...backs, ...lanes, ...leads];
  }

  #lastPlace(key: string): number {
    return Number(this.#stored.get(key) ?? -Infinity);
  }

  /** A split lane shares its key with the family of the jobs that have stepped aside. */
  #sharesKey({ rules, isBatched, fair }: Waiter): boolean {
    return this.#sharesKeys || (!isBatched && !branchOf({ fair }) && rules.some(({ isNarrow }) => isNarrow));
  }

  /** How many more lanes the key has. */
  #unreadLanes(holder: Waiter, at: number, siblings: readonly Waiter[]): number {
    const key = shareOf(holder);
    const lanes =
      this.#lanes.get(key) ?? new Map(JSON.parse(this.#stored.get(key) ?? '[]') as [string, number][]);
    this.#lanes.set(key, lanes);
    lanes.delete(takerOf(holder));
    let unread = 0;
    for (const [other, place] of lanes) {
      if (siblings.some((sibling) => takerOf(sibling) === other)) continue;
      // A lane that was due a turn before this one and is not here has been held back, or emptied by hand.
      if (place < at) lanes.delete(other);
      else unread++;
    }
    return unread;
  }
}
