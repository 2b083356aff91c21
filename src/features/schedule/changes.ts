// The ways in which a stored entry changes, other than by a tick.
import type { Backend } from '../../enqueue/backend.js';
import { prepare } from '../../enqueue/prepare.js';
import { configId, type ScheduleEntry } from '../../job/schedule/entry.js';
import { describeTiming, ticksOf } from '../../job/schedule/timing.js';
import { runPlan, stepAside } from '../../lifecycle/plans.js';
import type { Plan, Store, Write } from '../../store/contract.js';
import { NEVER } from '../../store/jobs.js';
import type { RecordRef } from '../../store/records.js';
import { changeState, definitionOf, moveTimer, newEntryRow, newTimer, readEntries, rowIdOf } from './rows.js';
import type { Definition, StoredEntry } from './rows.js';

export function scheduleStore(backend: Backend): Store {
  backend.storeFor('schedule', 'records');
  return backend.storeFor('schedule', 'inspect');
}

/** Refuses data that a push would be refused for. */
export async function define(backend: Backend, id: string, entry: ScheduleEntry): Promise<Definition> {
  const { job, data, queue, timing, missed } = entry;
  const push = { queue, when: { delay: 0, dueAt: 0 }, idOf: () => '', isScheduled: true } as const;
  const prepared = await prepare(backend, job, data, push);
  return { id, timing, missed, queue, job: prepared, keyId: backend.encryption?.currentId };
}

/**
 * Adds or replaces entries, which have distinct ids. Those that are stored as they are cost no lock and no write.
 * `formatOne` is for a single entry: the record that may have its last tick.
 */
export async function saveEntries(
  store: Store,
  definitions: readonly Definition[],
  formatOne?: RecordRef,
): Promise<void> {
  const rowIdsOf = (some: readonly Definition[]): string[] => some.map(({ id }) => rowIdOf(id));
  const stored = await runPlan(store, readEntries(rowIdsOf(definitions)));
  const changed = definitions.filter((definition, index) => !isSaved(definition, stored.entries[index]!));
  if (changed.length === 0) return;

  await underLock(store, function* () {
    const { entries, rows, now } = yield* readEntries(rowIdsOf(changed));
    const passed = formatOne && (yield { records: [formatOne] }).records[0];
    return changed.flatMap((definition, index): Write | [] => {
      const [entry, row] = [entries[index]!, rows[index]];
      if (entry) return isSaved(definition, entry) ? [] : replacement(entry, definition, now);
      const timer = newTimer(definition, ticksOf(definition.timing)(Number(passed ?? now)));
      const state = { timer: timer.id };
      // The row is there if its timer has been deleted by hand.
      if (row) return { jobs: [{ job: row, set: { meta: JSON.stringify(state) } }], add: [timer] };
      return {
        add: [newEntryRow(definition.id, state), timer],
        records: formatOne && [{ ...formatOne, value: null }],
      };
    });
  });
}

function isSaved(definition: Definition, entry: StoredEntry | null): boolean {
  return entry?.timer.data === JSON.stringify(definition);
}

function replacement(entry: StoredEntry, definition: Definition, now: number): Write {
  const { timing } = definition;
  const keepsTick =
    entry.state.isPaused || describeTiming(definitionOf(entry.timer).timing) === describeTiming(timing);
  const timer = newTimer(definition, keepsTick ? entry.timer.at : ticksOf(timing)(now));
  return { jobs: [changeState(entry, { timer: timer.id }), { job: entry.timer, set: null }], add: [timer] };
}

/** An entry that is new to the store goes on from the last tick that format 1 has recorded for it, if any. */
export async function saveConfigEntry(backend: Backend, entry: ScheduleEntry): Promise<void> {
  const definition = await define(backend, configId(entry), entry);
  await saveEntries(scheduleStore(backend), [definition], { group: '$schedule', key: entry.id });
}

export function removeEntry(
  store: Store,
  rowId: string,
  when: (entry: StoredEntry) => boolean = () => true,
): Promise<boolean> {
  return changeEntry(store, rowId, (entry) =>
    when(entry) ? { jobs: [entry.row, entry.timer].map((job) => ({ job, set: null })) } : undefined,
  );
}

export function setPaused(store: Store, rowId: string, isPaused: boolean): Promise<boolean> {
  return changeEntry(store, rowId, (entry, now) => {
    if (Boolean(entry.state.isPaused) === isPaused) return undefined;
    const nextAt = isPaused ? NEVER : ticksOf(definitionOf(entry.timer).timing)(now);
    return {
      jobs: [changeState(entry, { isPaused: isPaused || undefined }), moveTimer(entry.timer, nextAt)],
    };
  });
}

export async function markAbsent(store: Store, rowId: string): Promise<void> {
  await changeEntry(store, rowId, (entry, now) => ({
    jobs: [changeState(entry, { absentSince: entry.state.absentSince ?? now })],
  }));
}

/** For an entry that a worker has had in its config since `since`. The ticks of its absence are passed over. */
export async function markPresent(store: Store, rowId: string, since: number): Promise<void> {
  await changeEntry(store, rowId, (entry) => {
    const { timer, state } = entry;
    if (state.absentSince === undefined) return undefined;
    const nextTick = ticksOf(definitionOf(timer).timing);
    // If no tick fell into its absence, one that it had missed before is still owed.
    const nextAt = nextTick(state.absentSince) < since ? Math.max(timer.at, nextTick(since - 1)) : timer.at;
    return { jobs: [changeState(entry, { absentSince: undefined }), moveTimer(timer, nextAt)] };
  });
}

/** Answers whether there is such an entry. */
async function changeEntry(
  store: Store,
  rowId: string,
  change: (entry: StoredEntry, now: number) => Write | undefined,
): Promise<boolean> {
  let exists = false;
  await underLock(store, function* () {
    const { entries, now } = yield* readEntries([rowId]);
    exists = entries[0] !== null;
    const write = entries[0] && change(entries[0], now);
    return write ? [write] : [];
  });
  return exists;
}

/** Ticks take no lock. One that comes between the read and the write renews the timer's token, and the plan runs again. */
async function underLock(store: Store, plan: () => Plan<Write[]>): Promise<void> {
  for (let rounds = 1; ; await stepAside(rounds++)) {
    const { refused } = await store.locked!(['$schedules'], function* () {
      const writes = yield* plan();
      return { writes, isDurable: writes.length > 0 };
    });
    if (refused.length === 0) return;
  }
}
