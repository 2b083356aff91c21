import { readMeta } from '../job/meta-text.js';
import { jobBehind } from '../lifecycle/held-keys.js';
import type { Store } from '../store/contract.js';
import type { NewJob } from '../store/jobs.js';
import { deferred, startTimer, type Deferred } from '../support/async.js';
import { StoreUnavailableError } from '../support/errors.js';
import { Overlap } from '../support/overlap.js';
import { setImmediate } from '../support/timers.js';
import type { Destination } from './pusher.js';

interface Waiting {
  jobs: readonly NewJob[];
  /** It is the rest of a burst that was too large for one write, and stays behind that. */
  isLeftOver?: boolean;
  resolve(duplicates: ReadonlyMap<string, string>): void;
  reject(error: unknown): void;
}

/** A write takes no further pushes once it has this much data. */
const WRITE_LENGTH = 4 * 2 ** 20;
const JOB_OVERHEAD = 200;
const WORTH_HALVING = 32;

/**
 * Pushes made in the same turn, or while a write is in flight, share the next write. A write may be slow, or wait
 * for a transaction that holds one of its keys, so pushes whose order does not matter go past it.
 */
export class SharedWrites implements Destination {
  readonly #store: () => Store;
  readonly #writes = new Overlap();
  #waiting: Waiting[] = [];
  #isPipelined = false;
  /** A write is under way that pushes with keys or an order have to wait for. */
  #isLeaderInFlight = false;
  #isScheduled = false;
  #idle: Deferred | undefined;
  #cancelTimer: (() => void) | undefined;

  constructor(store: () => Store) {
    this.#store = store;
  }

  write(jobs: readonly NewJob[]): Promise<string[]> {
    return new Promise((resolve, reject) => {
      this.#enqueue({ jobs, reject, resolve: (duplicates) => resolve(idsOf(jobs, duplicates)) });
    });
  }

  writeOne(job: NewJob): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#enqueue({
        jobs: [job],
        reject,
        resolve: (duplicates) => resolve(idOf(job, duplicates)),
      });
    });
  }

  /** Resolves once every push made so far has been answered. */
  async flush(): Promise<void> {
    while (this.#waiting.length + this.#writes.inFlight > 0) await (this.#idle ??= deferred()).promise;
  }

  #enqueue(push: Waiting): void {
    this.#waiting.push(push);
    this.#schedule();
  }

  readonly #schedule = (): void => {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(this.#send);
  };

  readonly #send = (): void => {
    this.#isScheduled = false;
    this.#cancelTimer?.();
    const [writes, now] = [this.#writes, performance.now()];
    while (this.#waiting.length > 0) {
      const overtakes = this.#isLeaderInFlight && !this.#isPipelined;
      const wait = writes.allowedIn(now, !overtakes);
      if (wait > 0 && wait < Infinity) this.#cancelTimer = startTimer(wait, this.#schedule);
      const batch = wait > 0 ? [] : overtakes ? this.#overtakers() : this.#nextBatch();
      if (batch.length === 0) return;
      writes.begin(now);
      this.#isLeaderInFlight = true;
      void this.#write(batch).then(() => {
        writes.end(now);
        this.#isLeaderInFlight &&= overtakes;
        if (this.#waiting.length > 0) return this.#schedule();
        this.#idle?.resolve();
        this.#idle = undefined;
      });
    }
  };

  #nextBatch(): Waiting[] {
    const waiting = this.#waiting;
    // With two halves under way, the server works on one while this process prepares the other.
    const halves = this.#isPipelined && this.#writes.inFlight === 0 && waiting.length >= WORTH_HALVING;
    const batch = waiting.splice(0, countFitting(waiting, halves ? waiting.length / 2 : waiting.length));
    if (!this.#isPipelined) for (const push of waiting) push.isLeftOver = true;
    return batch;
  }

  #overtakers(): Waiting[] {
    const free = this.#waiting.filter(({ jobs, isLeftOver }) => !isLeftOver && jobs.every(mayOvertake));
    const batch = new Set(free.slice(0, countFitting(free, free.length)));
    for (const push of free) push.isLeftOver = true;
    this.#waiting = this.#waiting.filter((push) => !batch.has(push));
    return [...batch];
  }

  async #write(batch: Waiting[]): Promise<void> {
    try {
      const jobs: NewJob[] = [];
      for (const push of batch) for (const job of push.jobs) jobs.push(job);
      const store = this.#store();
      const duplicates = await store.add(jobs);
      this.#isPipelined = store.isPipelined ?? false;
      for (const push of batch) push.resolve(duplicates);
    } catch (error) {
      if (error instanceof StoreUnavailableError) {
        // Those in line would each wait out the same outage in turn.
        for (const push of [...batch, ...this.#waiting.splice(0)]) push.reject(error);
      } else if (batch.length === 1) {
        batch[0]!.reject(error);
      } else {
        // Nothing was written, so halving finds the push at fault and lets the others through.
        await this.#write(batch.splice(0, batch.length >> 1));
        await this.#write(batch);
      }
    }
  }
}

/** How many of the first pushes one write takes. */
function countFitting(pushes: readonly Waiting[], most: number): number {
  let count = 0;
  for (let length = 0; count < most && length < WRITE_LENGTH; count++)
    for (const job of pushes[count]!.jobs) length += job.data.length + JOB_OVERHEAD;
  return count;
}

export function mayOvertake(job: NewJob): boolean {
  return job.key === null && !hasOrder(job);
}

export function hasOrder(job: NewJob): boolean {
  return job.lane !== null && readMeta(job).limits?.isOrdered === true;
}

export function idsOf(jobs: readonly NewJob[], duplicates: ReadonlyMap<string, string>): string[] {
  return jobs.map((job) => idOf(job, duplicates));
}

function idOf({ id }: NewJob, duplicates: ReadonlyMap<string, string>): string {
  const holder = duplicates.get(id);
  return holder === undefined ? id : jobBehind(holder);
}
