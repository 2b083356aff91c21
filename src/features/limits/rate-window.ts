import type { Rule } from '../../job/limits.js';
import { comparePositions, type JobHeader, type Position } from '../../store/jobs.js';
import type { RecordChange, RecordRef } from '../../store/records.js';

type Starts = [time: number, cost: number];

export interface Claim extends Position {
  line: string;
  cost: number;
  until: number;
}

interface Saved {
  per: number;
  /** Oldest first. */
  starts: Starts[];
  /** Starts that were allowed at that time and have not been confirmed, by the id of their grant. */
  grants: Record<string, Starts>;
  heldUntil: number;
  claim?: Claim | undefined;
  wentToFair?: true | undefined;
}

/** A grant whose worker never came back is taken to have started this long after it was made. */
const GRANT_LIFE = 30_000;

/** How often a window that is full of old grants is looked at, at most. */
const GRANT_CHECK = 1000;

/** A claim matters once the window has opened, so its record outlives that by more than any grace. */
const CLAIM_LIFE = 1000;

/** Lets fractions that add up to `max` fit it. */
const ROUNDING = 1e-12;

/** Past this many entries, neighbours merge into the later one, which costs under 1% of the rate. */
const EXACT_ENTRIES = 200;

export function windowRecord(key: string): RecordRef {
  return { group: '$rates', key: key.slice('r:'.length) };
}

/**
 * The starts of the last `per`. A start is granted before it happens and given its time after, so
 * however long the store takes to answer, the time in the log is never earlier than the real one.
 */
export class RateWindow {
  /** The last start did. */
  wentToFair: boolean;
  readonly #key: string;
  readonly #now: number;
  readonly #saved: Saved;
  #isChanged = false;

  constructor(key: string, stored: string | null, now: number) {
    this.#key = key;
    this.#now = now;
    this.#saved = stored ? (JSON.parse(stored) as Saved) : { per: 0, starts: [], grants: {}, heldUntil: now };
    this.wentToFair = this.#saved.wentToFair ?? false;
    for (const [id, [time, count]] of Object.entries(this.#saved.grants))
      if (time + GRANT_LIFE <= now) this.confirm(id, count, time + GRANT_LIFE);
  }

  /** The earliest time of a start that has others of that cost `ahead` of it. A round's `now` may be long after the read. */
  opening({ max, per = 0, cost = 1 }: Rule, ahead: number, now = this.#now): number {
    const { starts, grants, heldUntil } = this.#saved;
    let [room, oldestGrant] = [max * (1 + ROUNDING) - cost - ahead, now];
    for (const id in grants) {
      room -= grants[id]![1];
      oldestGrant = Math.min(oldestGrant, grants[id]![0]);
    }
    const isOld = oldestGrant + per <= now;
    if (room < 0) return Math.max(isOld ? now + Math.min(per, GRANT_CHECK) : oldestGrant + per, heldUntil);
    const blocking = starts.findLast(([, used]) => (room -= used) < 0);
    return Math.max(now, heldUntil, blocking ? blocking[0] + per : now);
  }

  /** The cost of the starts in the window, and until when a snooze holds it shut. */
  use({ per = 0 }: Rule): { used: number; heldUntil: number | null } {
    const { starts, grants, heldUntil } = this.#saved;
    const counted = [...starts.filter(([time]) => time + per > this.#now), ...Object.values(grants)];
    const used = counted.reduce((total, [, cost]) => total + cost, 0);
    return { used, heldUntil: heldUntil > this.#now ? heldUntil : null };
  }

  /** Counts a job's start under this grant. It must not happen before the window's opening. */
  grant(id: string, { per = 0, cost = 1 }: Rule, job?: string): void {
    (this.#saved.grants[id] ??= [this.#now, 0])[1] += cost;
    if (this.#saved.claim?.id === job) this.#saved.claim = undefined;
    this.#saved.per = per;
    this.#isChanged = true;
  }

  /** The job of another line that has waited for room since before this one. It counts for `grace` past its time. */
  claimBefore(line: string, job: JobHeader, grace: number): Claim | undefined {
    const { claim } = this.#saved;
    const counts = claim && claim.line !== line && claim.until + grace > this.#now;
    return counts && comparePositions(claim, { ...job, at: job.dueAt }, true) < 0 ? claim : undefined;
  }

  /** A line keeps its own order. This tells the other lines of the job that waits. */
  claim(line: string, job: JobHeader, cost: number, until: number, grace: number): void {
    const { claim } = this.#saved;
    const isKnown = claim?.id === job.id && claim.until === until;
    if (isKnown || this.claimBefore(line, job, grace)) return;
    this.#saved.claim = { line, id: job.id, priority: job.priority, at: job.dueAt, cost, until };
    this.#isChanged = true;
  }

  /** Starts of this much of the grant's cost had happened by that time, and the others never will. */
  confirm(id: string, count: number, by: number): void {
    const { starts, grants } = this.#saved;
    if (!grants[id]) return;
    if (count > 0) starts.push([Math.min(by, this.#now), count]);
    starts.sort(([a], [b]) => a - b);
    delete grants[id];
    this.#isChanged = true;
  }

  hold(until: number): void {
    this.#saved.heldUntil = Math.max(this.#saved.heldUntil, until);
    this.#isChanged = true;
  }

  changes(): RecordChange[] {
    if (!this.#isChanged) return [];
    const { per, grants, heldUntil, claim } = this.#saved;
    const starts = merged(
      this.#saved.starts.filter(([time]) => time + per > this.#now),
      per,
    );
    const lastStart = this.#now + (Object.keys(grants).length > 0 ? GRANT_LIFE : 0);
    const wentToFair = this.wentToFair || undefined;
    const value = JSON.stringify({ per, starts, grants, heldUntil, claim, wentToFair } satisfies Saved);
    const expiresAt = Math.max(lastStart + per, heldUntil, claim ? claim.until + CLAIM_LIFE : 0);
    return [{ ...windowRecord(this.#key), value, expiresAt }];
  }
}

function merged(starts: Starts[], per: number): Starts[] {
  if (starts.length <= EXACT_ENTRIES) return starts;
  const span = (2 * per) / EXACT_ENTRIES;
  const bySpan = new Map<number, Starts>();
  for (const [time, count] of starts) {
    const index = Math.floor(time / span);
    bySpan.set(index, [time, count + (bySpan.get(index)?.[1] ?? 0)]);
  }
  return [...bySpan.values()];
}
