import { jobsAtHand } from '../../config/jobs-at-hand.js';
import type { Backend } from '../../enqueue/backend.js';
import { isConfigId, scheduleEntry, scheduleId, type ScheduleEntry } from '../../job/schedule/entry.js';
import type { ScheduleInfo, SchedulePage, Schedules } from '../../job/schedule/schedules.js';
import { jobBehind } from '../../lifecycle/held-keys.js';
import { runPlan, stepAside } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import { DrayqError } from '../../support/errors.js';
import * as read from '../../support/options.js';
import { show } from '../../support/text.js';
import { define, removeEntry, saveConfigEntry, scheduleStore, setPaused } from './changes.js';
import { describeSchedules, listSchedules, ownEntry } from './listing.js';
import { definitionOf, moveTimer, readEntries, rowIdOf } from './rows.js';
import { jobOf, writeRuns } from './runs.js';
import { SharedSaves } from './shared-saves.js';

export const readPage = read.object({ limit: read.wholeNumber(1, 10_000), after: scheduleId });

/** `queue.schedules`. */
export class StoredSchedules implements Schedules {
  readonly #backend: Backend;
  readonly #saves = new SharedSaves(() => this.#store);

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  async set(id: string, entry: ScheduleEntry): Promise<void> {
    const definition = await define(
      this.#backend,
      settableId(id, 'set'),
      scheduleEntry(entry, 'schedules.set: the entry'),
    );
    await this.#saves.save(definition);
  }

  async get(id: string): Promise<ScheduleInfo | null> {
    const rowId = rowIdOf(scheduleId(id, 'schedules.get: the id'));
    return (await describeSchedules(this.#backend, [rowId]))[0] ?? null;
  }

  async list(page: SchedulePage = {}): Promise<ScheduleInfo[]> {
    return listSchedules(this.#backend, readPage(page, 'schedules.list:'));
  }

  async remove(id: string): Promise<boolean> {
    return removeEntry(this.#store, rowIdOf(settableId(id, 'remove')));
  }

  async pause(id: string): Promise<boolean> {
    return setPaused(this.#store, await this.#rowIdOf(id, 'pause'), true);
  }

  async resume(id: string): Promise<boolean> {
    return setPaused(this.#store, await this.#rowIdOf(id, 'resume'), false);
  }

  async runNow(id: string): Promise<string> {
    const [backend, rowId] = [this.#backend, await this.#rowIdOf(id, 'runNow')];
    for (let rounds = 1; ; await stepAside(rounds++)) {
      const { entries, now } = await runPlan(this.#store, readEntries([rowId]));
      const [entry] = entries;
      if (!entry) throw noSuchSchedule(id);
      const job = await jobOf(backend, jobsAtHand(backend.settings), definitionOf(entry.timer), now);
      // The timer keeps its time under a new token, so of two runs at once the second sees the unique key of the first.
      const [jobId] = await writeRuns(this.#store, [{ change: moveTimer(entry.timer, entry.timer.at), job }]);
      if (jobId) return jobBehind(jobId);
    }
  }

  get #store(): Store {
    return scheduleStore(this.#backend);
  }

  /** An entry of this process's config is stored first, since no worker may have done so yet. */
  async #rowIdOf(id: string, method: string): Promise<string> {
    const own = ownEntry(this.#backend.settings, scheduleId(id, `schedules.${method}: the id`));
    if (own) await saveConfigEntry(this.#backend, own);
    return rowIdOf(id);
  }
}

export function noSuchSchedule(id: string): DrayqError {
  return new DrayqError(`There is no schedule with the id ${show(id)}. List the schedules to see their ids.`);
}

function settableId(id: string, method: 'set' | 'remove'): string {
  const where = `schedules.${method}: the id`;
  if (!isConfigId(scheduleId(id, where))) return id;
  const fix = method === 'set' ? 'Change the config, or choose another id.' : 'Remove it there, or pause it.';
  return read.refuse(where, id, `Ids that start with config: belong to the config's schedule. ${fix}`);
}
