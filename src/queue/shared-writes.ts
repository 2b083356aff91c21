import { setImmediate } from 'node:timers';
import type { Store } from '../store/contract.js';
import { StoreUnavailableError } from '../support/errors.js';
import { withNotices, type PreparedJob } from './prepare.js';
import type { Destination } from './pusher.js';

interface Waiting {
  jobs: readonly PreparedJob[];
  resolve(duplicates: ReadonlyMap<string, string>): void;
  reject(error: unknown): void;
}

/** A write takes no further pushes once it has this much data. */
const WRITE_LENGTH = 4 * 2 ** 20;
const JOB_OVERHEAD = 200;

/** Pushes made in the same turn, or while a write is in flight, share the next write. No timer is involved. */
export class SharedWrites implements Destination {
  readonly #store: () => Store;
  #waiting: Waiting[] = [];
  #writing: Promise<void> | undefined;

  constructor(store: () => Store) {
    this.#store = store;
  }

  write(jobs: readonly PreparedJob[]): Promise<string[]> {
    return new Promise((resolve, reject) => {
      this.#enqueue({ jobs, reject, resolve: (duplicates) => resolve(idsOf(jobs, duplicates)) });
    });
  }

  writeOne(job: PreparedJob): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#enqueue({
        jobs: [job],
        reject,
        resolve: (duplicates) => resolve(duplicates.get(job.id) ?? job.id),
      });
    });
  }

  /** Resolves once every push made so far has been answered. */
  async flush(): Promise<void> {
    while (this.#writing) await this.#writing;
  }

  #enqueue(push: Waiting): void {
    this.#waiting.push(push);
    this.#schedule();
  }

  #schedule(): void {
    this.#writing ??= new Promise((written) => {
      setImmediate(() => {
        void this.#write(this.#nextBatch()).then(() => {
          this.#writing = undefined;
          if (this.#waiting.length > 0) this.#schedule();
          written();
        });
      });
    });
  }

  #nextBatch(): Waiting[] {
    let pushes = 0;
    for (let length = 0; pushes < this.#waiting.length && length < WRITE_LENGTH; pushes++) {
      for (const job of this.#waiting[pushes]!.jobs) length += job.data.length + JOB_OVERHEAD;
    }
    return this.#waiting.splice(0, pushes);
  }

  async #write(batch: Waiting[]): Promise<void> {
    try {
      const jobs: PreparedJob[] = [];
      for (const push of batch) for (const job of push.jobs) jobs.push(job);
      const duplicates = await this.#store().add(withNotices(jobs));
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

export function idsOf(jobs: readonly PreparedJob[], duplicates: ReadonlyMap<string, string>): string[] {
  return jobs.map(({ id }) => duplicates.get(id) ?? id);
}
