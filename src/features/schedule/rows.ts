// An entry is stored as two rows in internal queues, which no worker's loop takes from.
//
// - Its entry row never falls due, so it keeps its place in a list. It owns the records of the last run.
// - Its timer holds the definition, and is delayed until the next tick, so only due entries cost anything.
//   A tick's job is added in the write that moves the timer on, under the timer's token.
import { isConfigId } from '../../job/schedule/entry.js';
import type { Timing } from '../../job/schedule/timing.js';
import type { Plan, Store } from '../../store/contract.js';
import { NEVER, PLAIN_JOB } from '../../store/jobs.js';
import type { JobChange, JobHeader, JobRef, NewJob, StoredJob } from '../../store/jobs.js';
import { newId } from '../../support/ids.js';
import { digest } from '../../support/text.js';

/** Any worker pushes the ticks of entries that were set. Those of a config are left to the workers that have it. */
export const QUEUES = {
  set: { entries: '$schedules', timers: '$schedule-timers' },
  config: { entries: '$schedules-config', timers: '$schedule-timers-config' },
};

export interface Definition {
  id: string;
  timing: Timing;
  missed: 'once' | 'skip';
  /** In place of the job's own. */
  queue?: string | undefined;
  /** As it would have been pushed when the entry was set, for a process that lacks the job's code. */
  job: Omit<NewJob, 'id'>;
  /** Under encryption. An entry that is set again under another key differs, and so is written anew. */
  keyId?: string | undefined;
}

export interface EntryState {
  /** The timer's id. A row's data cannot change, so each definition has a new one. */
  timer: string;
  isPaused?: true | undefined;
  /** Since when workers have run with configs that lack it, and none with one that has it. */
  absentSince?: number | undefined;
}

export interface StoredEntry {
  row: JobHeader;
  state: EntryState;
  timer: StoredJob;
}

export function sourceOf(id: string): 'config' | 'set' {
  return isConfigId(id) ? 'config' : 'set';
}

/** Starts with what a row's id can hold of the entry's, so that rows are listed in the order of their entries' ids. */
export function rowIdOf(id: string): string {
  const start = id
    .slice(0, 38)
    .replace(/[ !,]/g, '"')
    .replace(/[^!-~]/g, '~');
  return `s:${start}!${digest(id)}`;
}

export function stateOf({ meta }: JobHeader): EntryState {
  return JSON.parse(meta!) as EntryState;
}

export function definitionOf({ data }: StoredJob): Definition {
  return JSON.parse(data) as Definition;
}

const ROW = { ...PLAIN_JOB, name: '$schedule' };

export function newEntryRow(id: string, state: EntryState): NewJob {
  const queue = QUEUES[sourceOf(id)].entries;
  return { ...ROW, id: rowIdOf(id), queue, data: '', meta: JSON.stringify(state), dueAt: NEVER };
}

export function newTimer(definition: Definition, nextAt: number): NewJob {
  const queue = QUEUES[sourceOf(definition.id)].timers;
  return { ...ROW, id: newId(), queue, data: JSON.stringify(definition), dueAt: Math.min(nextAt, NEVER) };
}

export function changeState({ row, state }: StoredEntry, changes: Partial<EntryState>): JobChange {
  return { job: row, set: { meta: JSON.stringify({ ...state, ...changes }) } };
}

export function moveTimer(timer: JobRef, nextAt: number): JobChange {
  const at = Math.min(nextAt, NEVER);
  return { job: timer, set: { state: 'delayed', at, dueAt: at, attempts: 0 } };
}

/** The entries with these row ids, null for each that is not stored. */
export function* readEntries(
  rowIds: readonly string[],
): Plan<{ entries: (StoredEntry | null)[]; rows: (JobHeader | null)[]; now: number }> {
  let { headers: rows, now } = yield { headers: rowIds };
  for (;;) {
    const states = rows.map((row) => row && stateOf(row));
    const timerIds = states.flatMap((state) => state?.timer ?? []);
    const timers = (timerIds.length > 0 ? (yield { jobs: timerIds }).jobs : []).values();
    const entries = rows.map((row, index) => {
      const timer = row && timers.next().value;
      return timer ? { row, state: states[index]!, timer } : null;
    });
    const lacking = rows.filter((row, index) => row && !entries[index]);
    if (lacking.length === 0) return { entries, rows, now };
    // An entry that was replaced between the two reads has another timer now.
    const before = rows;
    ({ headers: rows, now } = yield { headers: rowIds });
    if (rows.every((row, index) => row?.meta === before[index]?.meta)) return { entries, rows, now };
  }
}

/** Entry rows, from past the one with the id `after`. */
export function listRows(
  store: Store,
  source: 'config' | 'set',
  limit: number,
  after?: string,
): Promise<JobHeader[]> {
  const place = after === undefined ? undefined : { priority: 0, at: NEVER, id: after };
  return store.list({ queue: QUEUES[source].entries, state: 'delayed', after: place, limit, maxData: 0 });
}

const CONFIG_PAGE = 1000;

export async function configRows(store: Store): Promise<JobHeader[]> {
  const rows: JobHeader[] = [];
  for (let page; !page || page.length === CONFIG_PAGE; rows.push(...page))
    page = await listRows(store, 'config', CONFIG_PAGE, rows.at(-1)?.id);
  return rows;
}
