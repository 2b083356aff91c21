import type { Backend } from '../../enqueue/backend.js';
import type { NewJob } from '../../store/jobs.js';
import { deferred, settlesWithin, startTimer } from '../../support/async.js';
import { messageOf } from '../../support/errors.js';
import { nextTurn } from '../../support/timers.js';
import { carryOutCancel, isCancelJob } from '../cancel/cancel-job.js';
import type { AskOutcome, Outcome, Transaction } from '../transaction.js';
import { applyToHeld, HOLD, toHeld } from './held-jobs.js';

const RENEW_EVERY = 15_000;
/** After the store has failed to take an outcome. */
const RETRY_AFTER = 1000;
/** The longest that other calls and releases wait to hear an outcome, since its connection may be dead. */
const OUTCOME_PATIENCE = 5000;

const inUse = new WeakMap<Backend, Holds>();

/** Undefined until the queue has held a job. */
export function holdsOf(backend: Backend): Holds | undefined {
  return inUse.get(backend);
}

/** The jobs of one push, from when they are stored held until the store has their transaction's outcome. */
export interface Hold {
  readonly jobs: readonly NewJob[];
  readonly isAnnounced: boolean;
  readonly ask: AskOutcome;
  outcome: Outcome;
  /** On `backend.elapsed`. */
  seenOpenAt: number;
  isSettled: boolean;
  /** Why it could not be settled at the last try. */
  trouble?: unknown;
}

/** Holds jobs in a store that is elsewhere, and releases or deletes them when their transaction ends. */
export class Holds {
  readonly #backend: Backend;
  /** In the order of their pushes. */
  readonly #unsettled = new Set<Hold>();
  /** The questions about holds whose transactions have announced their end. */
  readonly #ending = new Set<Promise<readonly Hold[]>>();
  #writing: Promise<void> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;
  #stopTimer: (() => void) | undefined;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** Gives undefined, and stores nothing, where nobody could tell the outcome. */
  async hold(transaction: Transaction, jobs: readonly NewJob[]): Promise<Hold | undefined> {
    // The transaction may end while the jobs are being stored.
    const stored = deferred<Hold[]>();
    const ask = await transaction.follow?.(() => this.#end(stored.promise));
    const isAnnounced = transaction.announcesEnd === true;
    const seenOpenAt = this.#backend.elapsed();
    let hold: Hold | undefined;
    try {
      if (!ask) return undefined;
      await this.#backend.writes.write(jobs.map((job) => toHeld(job)));
      hold = { jobs, isAnnounced, ask, outcome: 'open', seenOpenAt, isSettled: false };
      this.#unsettled.add(hold);
      inUse.set(this.#backend, this);
      if (!this.#stopTimer) this.#checkIn(RENEW_EVERY);
      return hold;
    } finally {
      stored.resolve(hold ? [hold] : []);
    }
  }

  /** Asks for their outcomes, and gives the store those that are known. It never rejects. */
  async settle(holds: readonly Hold[]): Promise<void> {
    await this.#writeIfDecided(await this.#askAll(holds));
  }

  /** Waits until the store has the outcomes of the transactions that have ended. Most commits resolve before that. */
  catchUp(): Promise<void> {
    return this.#ending.size > 0 ? this.#writeNext() : this.#writeIfDecided([...this.#unsettled]);
  }

  /** What is still open afterwards is left to its announcement, or fails as unconfirmed. */
  async flush(): Promise<void> {
    await this.settle([...this.#unsettled]);
    this.#unsettled.clear();
    this.#checkIn(Infinity);
  }

  async #end(stored: Promise<readonly Hold[]>): Promise<void> {
    const asking = stored.then((holds) => this.#askAll(holds));
    this.#ending.add(asking);
    await this.#writeIfDecided(await asking.finally(() => this.#ending.delete(asking)));
  }

  async #writeIfDecided(holds: readonly Hold[]): Promise<void> {
    if (holds.some((hold) => isDecided(hold) && !hold.isSettled)) await this.#writeNext();
  }

  /** Outcomes that come together share a write, and writes go one at a time, which keeps jobs in order. */
  #writeNext(): Promise<void> {
    return (this.#nextWrite ??= this.#writing =
      this.#writing.then(async () => {
        await nextTurn();
        this.#nextWrite = undefined;
        await this.#write(await this.#endedSoFar());
      }));
  }

  /** Each connection answers in its own time, so a later commit can be the first to be heard of. */
  async #endedSoFar(): Promise<Hold[]> {
    const ended = new Set([...this.#unsettled].filter(isDecided));
    const ending = [...this.#ending];
    const hear = async (asking: Promise<readonly Hold[]>): Promise<void> => {
      for (const hold of await asking) ended.add(hold);
    };
    if (ending.length > 0) await settlesWithin(OUTCOME_PATIENCE, Promise.all(ending.map(hear)));
    for (const asking of ending) this.#ending.delete(asking);
    return [...this.#unsettled].filter((hold) => ended.has(hold) && isDecided(hold));
  }

  async #askAll(holds: readonly Hold[]): Promise<readonly Hold[]> {
    await Promise.all(holds.map((hold) => this.#ask(hold)));
    return holds;
  }

  async #ask(hold: Hold): Promise<void> {
    if (hold.isSettled) return;
    let outcome: Outcome = 'unknown';
    try {
      outcome = isDecided(hold) ? hold.outcome : await hold.ask();
    } catch (error) {
      hold.trouble = error;
    }
    if (!isDecided(hold)) hold.outcome = outcome;
    const now = this.#backend.elapsed();
    if (hold.outcome === 'open') hold.seenOpenAt = now;
    // It has failed by now. A late announcement brings it back here.
    if (hold.outcome === 'unknown' && now - hold.seenOpenAt > HOLD) this.#unsettled.delete(hold);
    else if (isDecided(hold) && !hold.isSettled) this.#unsettled.add(hold);
  }

  async #write(holds: readonly Hold[]): Promise<void> {
    const { store } = this.#backend;
    const committed = jobsOf(holds, 'committed');
    const cancels = committed.filter(isCancelJob);
    try {
      // First, since they free unique keys. They name only jobs that were pushed before them.
      for (const job of cancels) await carryOutCancel(store, job);
      const released = committed.filter((job) => !isCancelJob(job));
      // The job that it would be parked behind may have been cancelled.
      await applyToHeld(store, released, (job) => ({ type: 'confirmed', job: { ...job, isParked: false } }));
      await applyToHeld(store, [...cancels, ...jobsOf(holds, 'rolled-back')], () => ({ type: 'withdrawn' }));
    } catch (error) {
      return this.#report(holds, error);
    }
    for (const hold of holds) {
      hold.isSettled = true;
      this.#unsettled.delete(hold);
    }
    if (this.#unsettled.size === 0) this.#checkIn(Infinity);
  }

  async #report(holds: readonly Hold[], error: unknown): Promise<void> {
    const fresh = holds.filter(({ trouble }) => trouble === undefined);
    for (const hold of holds) hold.trouble = error;
    this.#checkIn(RETRY_AFTER);
    const unsent = jobsOf(fresh, 'committed').map(({ id, name, queue }) => ({ id, job: name, queue }));
    if (unsent.length > 0)
      (await this.#backend.logger()).error(
        { unsent },
        `The jobs of a committed transaction stay held until the store answers. ${messageOf(error)}`,
      );
  }

  #checkIn(delay: number): void {
    this.#stopTimer?.();
    this.#stopTimer = delay === Infinity ? undefined : startTimer(delay, () => void this.#check(), false);
  }

  /** Finds ends that nobody announced, and shows the store that this process is alive. */
  async #check(): Promise<void> {
    this.#checkIn(this.#unsettled.size > 0 ? RENEW_EVERY : Infinity);
    const holds = [...this.#unsettled];
    // Each by itself, since a question may have to wait for its connection.
    const settling = Promise.all(holds.map((hold) => this.settle([hold])));
    const open = jobsOf(holds, 'open');
    // A hold that lapses is still released by its commit.
    await applyToHeld(this.#backend.store, open, () => ({ type: 'holdRenewed', for: HOLD })).catch(() => {});
    await settling;
  }
}

function isDecided({ outcome }: Hold): boolean {
  return outcome === 'committed' || outcome === 'rolled-back';
}

function jobsOf(holds: readonly Hold[], outcome: Outcome): NewJob[] {
  return holds.flatMap((hold) => (hold.outcome === outcome ? hold.jobs : []));
}
