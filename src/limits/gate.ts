import { comparePositions, type JobPatch, type ParkedJob } from '../store/jobs.js';
import type { RecordChange, RecordRef } from '../store/records.js';
import { newId } from '../support/ids.js';
import { askingTime, type RateWindow } from './rate-window.js';
import { windowOf, type RateRule, type Rule } from './rules.js';

interface Saved {
  max: number;
  per?: number | undefined;
  /** Passes that jobs hold. */
  out: number;
  /** New at each write, so that whoever read the lane before it has to read again. */
  turn: string;
}

/** The most jobs that leave a lane in one step, and the most passes that a rate limit has out. */
const MOST_AT_ONCE = 500;

/** A rate limit lets jobs out this long before their turn, so that they start on time. */
const RELEASE_AHEAD = 1000;

const IN_ITS_PLACE: JobPatch = { state: 'pending' };

export function gateRecord(lane: string): RecordRef {
  return { group: '$gates', key: lane };
}

export interface GateTurn {
  released: { job: ParkedJob; set: JobPatch }[];
  record: RecordChange | undefined;
  /** There is room for jobs that were not read. */
  unfinished: Rule | undefined;
}

/**
 * Lets jobs out of one lane. A job that is let out holds a pass, which is simply that its `lane` is
 * still set, and hands it on in the step that clears it. So a pass cannot outlive its job, and while
 * a lane has jobs, a pass or a notice is always on its way to open it again.
 */
export class Gate {
  readonly lane: string;
  /** From the worker's code; otherwise the gate keeps the rule that it has. */
  rule: Rule | undefined;
  /** From a push, whose code may be older than the worker's. */
  noticed: Rule | undefined;
  returnedPasses = 0;
  /** Jobs that are being parked in this same step. */
  readonly joining: ParkedJob[] = [];
  /** Parked jobs that this same step takes away. */
  readonly leaving = new Set<string>();

  constructor(lane: string) {
    this.lane = lane;
  }

  /** How many of the lane's first jobs to read. */
  get wanted(): number {
    const max = (this.rule ?? this.noticed)?.max ?? 1;
    const unknownRoom = this.noticed ? Math.min(max, MOST_AT_ONCE) : this.joining.length;
    // One more than there are passes for shows whether the lane goes on.
    return this.returnedPasses + unknownRoom + this.leaving.size + (max > 1 || !this.rule ? 1 : 0);
  }

  turn(
    stored: string | null,
    first: readonly ParkedJob[],
    window: RateWindow | undefined,
    now: number,
    lead: number,
  ): GateTurn {
    const saved = stored ? (JSON.parse(stored) as Saved) : undefined;
    const { max, per } = this.rule ?? saved ?? this.noticed ?? { max: 1, per: undefined };
    const rule = { lane: this.lane, max, per } as RateRule;
    const width = windowOf(this.lane) ? Math.min(max, MOST_AT_ONCE) : max;

    const readAll = first.length < this.wanted;
    // A job that joins behind the last one read may have unread jobs ahead of it.
    const joining = this.joining.filter((job) => readAll || comparePositions(job, first.at(-1)!, true) < 0);
    const line = [...first.filter(({ id }) => !this.leaving.has(id)), ...joining];
    if (joining.length > 0) line.sort((a, b) => comparePositions(a, b, true));

    const released: GateTurn['released'] = [];
    let out = Math.max(0, (saved?.out ?? 0) - this.returnedPasses);
    for (const job of line) {
      if (out >= width) break;
      const opening = window && per ? askingTime(window.opening(rule, out), rule, lead) : now;
      if (out > 0 && opening > now + RELEASE_AHEAD) break;
      released.push({ job, set: opening > now ? { state: 'waiting', at: opening } : IN_ITS_PLACE });
      out++;
    }

    // Handing a pass straight on changes nothing that another worker could rely on.
    const hasNews = this.joining.length > 0 || (this.noticed !== undefined && line.length > 0);
    const isSame = out === (saved?.out ?? 0) && (!saved || (saved.max === max && saved.per === per));
    const value = (): string | null =>
      out === 0 ? null : JSON.stringify({ max, per, out, turn: newId() } satisfies Saved);
    return {
      released,
      record: isSame && !hasNews ? undefined : { ...gateRecord(this.lane), expect: stored, value: value() },
      unfinished: !readAll && released.length === line.length && out < width ? rule : undefined,
    };
  }
}
