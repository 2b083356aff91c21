import type { Rule } from '../../job/limits.js';
import type { JobHeader } from '../../store/jobs.js';
import type { RecordChange, RecordRef } from '../../store/records.js';
import { groupBy } from '../../support/collections.js';

/** Keys share this many records, so that a round over many keys reads and writes few. */
const SHARDS = 16;

export const PERMIT_RECORDS: readonly RecordRef[] = Array.from({ length: SHARDS }, (_, shard) => ({
  group: '$permits',
  key: String(shard),
}));

export function permitRecord(key: string): RecordRef {
  return PERMIT_RECORDS[(key.charCodeAt(2) + key.charCodeAt(3)) % SHARDS]!;
}

type Line = [name: string, lastOfferedAt: number];
type Saved = [
  key: string,
  lane: string | null,
  holders: [string, string][],
  lines?: Line[],
  wentToFair?: boolean,
];

/**
 * The permits of one concurrency key. The list of holders is only an index: a job holds its permit for as
 * long as its own row says that it runs, and any doubt is settled by reading that.
 */
export class Permits {
  /** Each job's id, with its worker. */
  readonly holders = new Map<string, string>();
  /** The lane that all the holders are in, if there is one. */
  lane: string | null;
  /** Those in which jobs wait for a permit. */
  lines: Line[];
  /** The last permit did. It is kept while jobs wait. */
  wentToFair: boolean;

  constructor([, lane, holders, lines = [], wentToFair = false]: Saved) {
    for (const [id, worker] of holders) this.holders.set(id, worker);
    this.lane = lane;
    this.lines = lines;
    this.wentToFair = wentToFair;
  }

  /** Now if there is a permit left after `ahead` others. Otherwise a job has to end first, at no known time. */
  opening({ max }: Rule, ahead: number, now: number): number {
    return this.holders.size + ahead < max ? now : Infinity;
  }

  give({ id, lane }: JobHeader, worker: string): void {
    this.lane = this.holders.size === 0 || this.lane === lane ? lane : null;
    if (!this.holders.has(id)) this.holders.set(id, worker);
  }

  lineNamed(name: string | null): Line | undefined {
    return this.lines.find(([each]) => each === name);
  }

  save(key: string): Saved | undefined {
    if (this.lines.length > 0) return [key, this.lane, [...this.holders], this.lines, this.wentToFair];
    return this.holders.size > 0 ? [key, this.lane, [...this.holders]] : undefined;
  }
}

/** The permits in the records that have been read. Only the keys that are asked for are unpacked. */
export class PermitTable {
  readonly stored = new Map<RecordRef, string | null>();
  readonly byKey = new Map<string, Saved | Permits>();

  note(record: RecordRef, stored: string | null): void {
    this.stored.set(record, stored);
    if (stored !== null) for (const saved of JSON.parse(stored) as Saved[]) this.byKey.set(saved[0], saved);
  }

  of(key: string): Permits {
    const entry = this.byKey.get(key) ?? [key, null, []];
    if (entry instanceof Permits) return entry;
    const permits = new Permits(entry);
    this.byKey.set(key, permits);
    return permits;
  }

  changes(): RecordChange[] {
    const kept: Saved[] = [];
    for (const [key, entry] of this.byKey) {
      const saved = entry instanceof Permits ? entry.save(key) : entry;
      if (saved) kept.push(saved);
    }
    const byRecord = groupBy(kept, ([key]) => permitRecord(key));
    return [...this.stored].flatMap(([record, stored]) => {
      const saved = byRecord.get(record) ?? [];
      const value = saved.length > 0 ? JSON.stringify(saved) : null;
      return value === stored ? [] : { ...record, value };
    });
  }
}
