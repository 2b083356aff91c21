import type { Rule } from '../../job/limits.js';
import type { Plan, Read, Snapshot } from '../../store/contract.js';
import type { RecordChange, RecordRef } from '../../store/records.js';
import { permitRecord, PermitTable, type Permits } from './permits.js';
import { RateWindow, windowRecord } from './rate-window.js';
import type { Turns } from './turns.js';
import type { Waiter } from './waiter.js';

export function isRate({ option }: Pick<Rule, 'option'>): boolean {
  return option === 'rateLimit';
}

/** How much of each limit is in use, for the limits that have been read. */
export class Usage {
  /** Of the last read. By an earlier time, a window that was read later would seem to be shut. */
  now!: number;
  readonly windows = new Map<string, RateWindow>();
  readonly permits = new PermitTable();
  readonly turns: Turns;

  constructor(turns: Turns) {
    this.turns = turns;
  }

  of({ key }: Rule): RateWindow | Permits {
    return this.windows.get(key) ?? this.permits.of(key);
  }

  /** Reads what it lacks for these jobs, and the `more` that is named, in one call with the lists. */
  *load(
    waiters: readonly Waiter[],
    lists: Pick<Read, 'fronts' | 'lanes' | 'lines'>,
    more: { windows?: readonly string[]; shards?: readonly RecordRef[] } = {},
  ): Plan<Snapshot | undefined> {
    const { windows, shards } = this.#lacking(waiters, new Set(more.windows), new Set(more.shards));
    const turnRecords = this.turns.recordsFor(waiters);
    const records = [...windows.map(windowRecord), ...shards, ...turnRecords];
    if (records.length === 0 && Object.values(lists).every(({ length }) => length === 0)) return undefined;
    const snapshot = yield { ...lists, records };
    const { records: stored, now } = snapshot;
    this.now = now;
    let index = 0;
    for (const key of windows) this.windows.set(key, new RateWindow(key, stored[index++]!, now));
    for (const record of shards) this.permits.note(record, stored[index++]!);
    for (const record of turnRecords) this.turns.note(record, stored[index++]!);
    return snapshot;
  }

  changes(): RecordChange[] {
    const windows = [...this.windows.values()].flatMap((window) => window.changes());
    return [...windows, ...this.permits.changes(), ...this.turns.changes(this.now)];
  }

  #lacking(
    waiters: readonly Waiter[],
    windows: Set<string>,
    shards: Set<RecordRef>,
  ): { windows: string[]; shards: RecordRef[] } {
    for (const { rules } of waiters) {
      for (const rule of rules) {
        if (isRate(rule)) windows.add(rule.key);
        else shards.add(permitRecord(rule.key));
      }
    }
    return {
      windows: [...windows].filter((key) => !this.windows.has(key)),
      shards: [...shards].filter((record) => !this.permits.stored.has(record)),
    };
  }
}
