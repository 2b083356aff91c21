import { jobsAtHand } from '../../config/jobs-at-hand.js';
import { UNREDACTED, type Redactor } from '../../config/redactor.js';
import type { Settings } from '../../config/settings.js';
import type { Backend } from '../../enqueue/backend.js';
import { parseDataOrKeep } from '../../job/data.js';
import { configId, isConfigId, type ScheduleEntry } from '../../job/schedule/entry.js';
import type { ScheduleInfo } from '../../job/schedule/schedules.js';
import { describeTiming, ticksOf } from '../../job/schedule/timing.js';
import { queueFor } from '../../job/spec.js';
import { runPlan } from '../../lifecycle/plans.js';
import { NEVER } from '../../store/jobs.js';
import { chunks } from '../../support/async.js';
import { define, scheduleStore } from './changes.js';
import { lastEndRecord, lastRunRecord, parseLastEnd, parseLastRun, type LastRun } from './last-run.js';
import { configRows, definitionOf, listRows, readEntries, rowIdOf, sourceOf, stateOf } from './rows.js';
import type { Definition, StoredEntry } from './rows.js';

const READ_AT_ONCE = 200;

export interface Page {
  limit?: number;
  redact?: Redactor;
  after?: string | undefined;
  /** Leaves out entries that this process has in its config, and that the workers have dropped from theirs. */
  asWorkersRun?: boolean;
}

export function ownEntry({ schedule }: Settings, id: string): ScheduleEntry | undefined {
  return isConfigId(id) ? schedule.find((entry) => configId(entry) === id) : undefined;
}

/** The entries of this process's config and of the workers', and then those that were set. */
export async function listSchedules(
  backend: Backend,
  { limit = 50, after, asWorkersRun, redact }: Page,
): Promise<ScheduleInfo[]> {
  const store = scheduleStore(backend);
  const isPastConfig = after !== undefined && !isConfigId(after);
  let place = after === undefined ? undefined : rowIdOf(after);
  const listed: ScheduleInfo[] = [];
  if (!isPastConfig) {
    const rowIds = new Set(backend.settings.schedule.map((entry) => rowIdOf(configId(entry))));
    for (const row of await configRows(store)) {
      if (stateOf(row).absentSince === undefined) rowIds.add(row.id);
      else if (asWorkersRun) rowIds.delete(row.id);
    }
    const page = [...rowIds].filter((rowId) => rowId > (place ?? '')).sort();
    listed.push(...(await describeSchedules(backend, page.slice(0, limit), redact)));
    place = undefined;
  }
  // Entries that are removed meanwhile must not make a page look like the last.
  while (listed.length < limit) {
    const wanted = Math.min(limit - listed.length, READ_AT_ONCE);
    const rowIds = (await listRows(store, 'set', wanted, place)).map(({ id }) => id);
    listed.push(...(await describeSchedules(backend, rowIds, redact)));
    if (rowIds.length < wanted) break;
    place = rowIds.at(-1);
  }
  return listed;
}

/** Leaves out those that do not exist. */
export async function describeSchedules(
  backend: Backend,
  rowIds: readonly string[],
  redact = UNREDACTED,
): Promise<ScheduleInfo[]> {
  const store = scheduleStore(backend);
  const ownEntries = new Map(backend.settings.schedule.map((entry) => [rowIdOf(configId(entry)), entry]));
  const jobs = jobsAtHand(backend.settings);
  const described: ScheduleInfo[] = [];
  for (const some of chunks(rowIds, READ_AT_ONCE)) {
    const { entries, now } = await runPlan(store, readEntries(some));
    const { records } = await store.read({
      records: [...some.map(lastRunRecord), ...some.map(lastEndRecord)],
    });
    for (const [index, rowId] of some.entries()) {
      const [entry, own] = [entries[index]!, ownEntries.get(rowId)];
      if (!own && (!entry || entry.state.absentSince !== undefined)) continue;
      const definition = entry ? definitionOf(entry.timer) : await define(backend, configId(own!), own!);
      // A deploy may have given the job another queue since the entry was set.
      const today = sourceOf(definition.id) === 'set' ? jobs.get(definition.job.name)?.['~spec'] : undefined;
      const queue = today ? queueFor(today, definition.queue, backend.settings) : definition.job.queue;
      described.push({
        ...infoOf(
          { ...definition, job: { ...redact(definition.job), queue } },
          entry,
          parseLastRun(records[index]!),
          now,
        ),
        lastOutcome: parseLastEnd(records[some.length + index]!)?.outcome ?? null,
      });
    }
  }
  return described;
}

function infoOf(
  { id, timing, missed, job }: Definition,
  entry: StoredEntry | null,
  last: LastRun | undefined,
  now: number,
): Omit<ScheduleInfo, 'lastOutcome'> {
  const isPaused = entry?.state.isPaused ?? false;
  const hasTimer = entry && (isPaused || entry.state.absentSince === undefined);
  const nextAt = hasTimer ? entry.timer.at : ticksOf(timing)(now);
  return {
    ...{ id, source: sourceOf(id), job: job.name, queue: job.queue, data: parseDataOrKeep(job.data) },
    ...{
      timing: describeTiming(timing),
      cron: null,
      timezone: null,
      every: null,
      ...timing,
      missed,
      isPaused,
    },
    nextAt: nextAt < NEVER ? new Date(nextAt) : null,
    lastAt: last ? new Date(last.at) : null,
    lastJobId: last?.job ?? null,
  };
}
