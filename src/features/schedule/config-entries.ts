import { selectGroups } from '../../config/groups.js';
import type { Backend } from '../../enqueue/backend.js';
import type { Job } from '../../job/job.js';
import { configId, type ScheduleEntry } from '../../job/schedule/entry.js';
import { runPlan } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import { ANNOUNCE_EVERY, liveWorkers, type WorkerInfo } from '../monitoring/presence.js';
import { markAbsent, markPresent, removeEntry, saveConfigEntry } from './changes.js';
import { configRows, definitionOf, readEntries, rowIdOf, stateOf, type EntryState } from './rows.js';

const COMPARE_EVERY = 10_000;

/** An entry that is put back within this time is still paused if it was, and shows its last run. */
const KEPT_ABSENT_FOR = 30 * 86_400_000;

/** The workers that push ticks now. One that is late to announce itself may have been killed. */
export async function tickingWorkers(store: Store, now: number): Promise<WorkerInfo[]> {
  return (await liveWorkers(store)).filter(
    ({ stopping, seenAt }) => !stopping && now - seenAt <= 1.25 * ANNOUNCE_EVERY,
  );
}

/** Keeps the stored entries of configs in line with the configs that workers really run. */
export class ConfigEntries {
  /** By the id of their row. */
  readonly own: ReadonlyMap<string, ScheduleEntry>;
  readonly #backend: Backend;
  readonly #jobs: ReadonlyMap<string, Job>;
  #compareAt = -Infinity;

  constructor(backend: Backend, jobs: ReadonlyMap<string, Job>) {
    this.#backend = backend;
    this.#jobs = jobs;
    this.own = new Map(backend.settings.schedule.map((entry) => [rowIdOf(configId(entry)), entry]));
  }

  async save(): Promise<void> {
    for (const entry of this.own.values()) await saveConfigEntry(this.#backend, entry);
  }

  /** Does nothing if it has done so lately. `startedAt` is since when this process has run its config. */
  async compare(startedAt: number, now: number): Promise<void> {
    if (now < this.#compareAt) return;
    const { store } = this.#backend;
    const states = new Map((await configRows(store)).map((row) => [row.id, stateOf(row)]));
    for (const [rowId, entry] of this.own) {
      if (!states.has(rowId)) await saveConfigEntry(this.#backend, entry);
      else if (states.get(rowId)!.absentSince !== undefined) await markPresent(store, rowId, startedAt);
    }

    const isLongGone = ({ absentSince = now }: EntryState): boolean => now - absentSince > KEPT_ABSENT_FOR;
    const others = [...states].filter(([rowId]) => !this.own.has(rowId));
    for (const [rowId, state] of others)
      if (isLongGone(state)) await removeEntry(store, rowId, (entry) => isLongGone(entry.state));
    const present = others.flatMap(([rowId, { absentSince }]) => (absentSince === undefined ? rowId : []));
    const isDeploying = present.length > 0 && (await this.#markDropped(present, now));
    this.#compareAt = isDeploying ? now : now + COMPARE_EVERY;
  }

  /** Marks the entries that this application has dropped. Answers whether other workers still run some of them. */
  async #markDropped(rowIds: readonly string[], now: number): Promise<boolean> {
    const { store, settings } = this.#backend;
    const queues = selectGroups(settings, {}).flatMap((group) => group.queues);
    const { entries } = await runPlan(store, readEntries(rowIds));
    // The entries of another application on the same store are not this one's to judge.
    const dropped = entries
      .flatMap((entry) => (entry ? definitionOf(entry.timer) : []))
      .filter(({ job }) => this.#jobs.has(job.name) || queues.includes(job.queue));
    if (dropped.length === 0) return false;
    const running = new Set((await tickingWorkers(store, now)).flatMap(({ schedule = [] }) => schedule));
    for (const { id } of dropped) if (!running.has(id)) await markAbsent(store, rowIdOf(id));
    return dropped.some(({ id }) => running.has(id));
  }
}
