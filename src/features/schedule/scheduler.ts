import { jobsAtHand } from '../../config/jobs-at-hand.js';
import type { Backend } from '../../enqueue/backend.js';
import type { Job } from '../../job/job.js';
import { configId } from '../../job/schedule/entry.js';
import { runPlan } from '../../lifecycle/plans.js';
import type { StoredJob } from '../../store/jobs.js';
import { messageOf } from '../../support/errors.js';
import { newId } from '../../support/ids.js';
import type { WorkerInfo } from '../monitoring/presence.js';
import { define, markPresent, saveConfigEntry, scheduleStore } from './changes.js';
import { ConfigEntries, tickingWorkers } from './config-entries.js';
import { dueTick } from './due-tick.js';
import { definitionOf, moveTimer, QUEUES, readEntries, type Definition } from './rows.js';
import { jobOf, writeRuns, type Run } from './runs.js';

/** How soon an entry that another process has set is noticed. */
const LOOK_EVERY = 1000;
const TIMERS_AT_ONCE = 500;
/** How long the ticks in the hands of a process that dies are held up. */
const LEASE = 5000;

/** What a scheduler has found at its start, and remembers from round to round. */
interface Session {
  startedAt: number;
  /** Those that were running already: while they were, no tick counts as missed. */
  peers: WorkerInfo[];
  config: ConfigEntries;
  /** When to look at each of the config's entries, by the id of its row. */
  lookAt: Map<string, number>;
}

/**
 * Pushes the jobs of the entries that are due. Every working process runs one: a tick's job is added
 * in the write that moves the entry's timer on, so only one of them succeeds.
 */
export class Scheduler {
  readonly #backend: Backend;
  readonly #jobs: ReadonlyMap<string, Job>;
  readonly #id = newId();
  #session: Session | undefined;

  constructor(backend: Backend, jobs: ReadonlyMap<string, Job> = jobsAtHand(backend.settings)) {
    this.#backend = backend;
    this.#jobs = jobs;
  }

  /** Refuses a config's entry that its tick would be refused for. */
  async check(): Promise<void> {
    for (const entry of this.#backend.settings.schedule) {
      scheduleStore(this.#backend);
      await define(this.#backend, configId(entry), entry);
    }
  }

  /** Pushes some of what is due, and answers with the time until it wants to go on. */
  async tick(): Promise<number> {
    if (!this.#isSupported) return Infinity;
    const { nextAt, now } = await this.#round((this.#session ??= await this.#start()));
    return Math.min(nextAt - now, LOOK_EVERY);
  }

  /** Starts afresh, as after an outage, and pushes all that is due by now. */
  async catchUp(): Promise<void> {
    if (!this.#isSupported) return;
    const session = await this.#start();
    while ((await this.#round(session)).nextAt <= session.startedAt);
  }

  get #isSupported(): boolean {
    return this.#backend.has('records') && this.#backend.has('inspect');
  }

  async #start(): Promise<Session> {
    const { store } = this.#backend;
    const { now } = await store.read({});
    const config = new ConfigEntries(this.#backend, this.#jobs);
    const peers = await tickingWorkers(store, now);
    await config.save();
    const lookAt = new Map([...config.own.keys()].map((rowId) => [rowId, now]));
    return { startedAt: now, peers, config, lookAt };
  }

  /** `nextAt` is the earliest that a tick which it has not pushed can be due. */
  async #round(session: Session): Promise<{ nextAt: number; now: number }> {
    const began = this.#backend.elapsed();
    const { nextAt, now } = await this.#tickSetEntries(session);
    await session.config.compare(session.startedAt, now);
    await this.#tickConfigEntries(session, now);
    return {
      nextAt: [...session.lookAt.values()].reduce((a, b) => Math.min(a, b), nextAt),
      now: now + this.#backend.elapsed() - began,
    };
  }

  async #tickSetEntries({ startedAt, peers }: Session): Promise<{ nextAt: number; now: number }> {
    const { store } = this.#backend;
    const take = { worker: this.#id, queues: [QUEUES.set.timers], limit: TIMERS_AT_ONCE, lease: LEASE };
    const { jobs: timers, now, nextAt, stoppedBy } = await store.exchange({ writes: [], take });
    const since = runningSince(startedAt, peers);
    const runs: Run[] = [];
    for (const timer of timers) {
      try {
        runs.push(await this.#runOf(timer, definitionOf(timer), since, now));
      } catch (error) {
        await this.#complain(timer, error);
      }
    }
    await writeRuns(store, runs);
    const untaken = stoppedBy === 'empty' ? (nextAt ?? Infinity) : (timers.at(-1)?.at ?? now);
    return { nextAt: Math.min(untaken, ...runs.map(nextAtOf)), now };
  }

  async #tickConfigEntries({ startedAt, peers, config, lookAt }: Session, now: number): Promise<void> {
    const due = [...lookAt].flatMap(([rowId, at]) => (at <= now ? rowId : []));
    if (due.length === 0) return;
    const { store } = this.#backend;
    const { entries } = await runPlan(store, readEntries(due));
    const runs = new Map<string, Run>();
    for (const [index, rowId] of due.entries()) {
      const [entry, own] = [entries[index], config.own.get(rowId)!];
      if (!entry) await saveConfigEntry(this.#backend, own);
      else if (entry.state.absentSince !== undefined) await markPresent(store, rowId, startedAt);
      // A paused entry is looked at again at each of its ticks, which is when a resume first matters.
      else if (entry.timer.at > now) lookAt.set(rowId, Math.min(entry.timer.at, own.nextTick(now)));
      else {
        const definition = { ...definitionOf(entry.timer), missed: own.missed };
        const sharing = peers.filter(({ schedule }) => schedule?.includes(definition.id));
        runs.set(rowId, await this.#runOf(entry.timer, definition, runningSince(startedAt, sharing), now));
      }
    }
    const written = await writeRuns(store, [...runs.values()]);
    // Where another scheduler came first, the entry is read again.
    for (const [index, [rowId, run]] of [...runs].entries())
      if (written[index] !== null) lookAt.set(rowId, nextAtOf(run));
  }

  async #runOf(timer: StoredJob, definition: Definition, since: number, now: number): Promise<Run> {
    const { tick, nextAt } = dueTick(definition, timer.at, since, now);
    const job = tick === undefined ? undefined : await jobOf(this.#backend, this.#jobs, definition, tick);
    return { change: moveTimer(timer, nextAt), job };
  }

  /** The timer is left until its lease lapses, for a process that can read it: one that knows its time zone, say. */
  async #complain({ id, attempts }: StoredJob, error: unknown): Promise<void> {
    // Each take adds an attempt, so this grows rarer.
    if (!Number.isInteger(Math.log2(attempts))) return;
    // The message of a JSON error quotes the text, which has the job's data in it.
    const why = error instanceof SyntaxError ? 'It is not JSON.' : messageOf(error);
    (await this.#backend.logger()).error(
      { id },
      `A stored schedule cannot be read, so it is left out. ${why}`,
    );
  }
}

function runningSince(startedAt: number, peers: readonly WorkerInfo[]): number {
  return Math.min(startedAt, ...peers.map((peer) => peer.startedAt));
}

function nextAtOf({ change }: Run): number {
  return change.set!.at!;
}
