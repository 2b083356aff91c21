import { visible } from '../features/steering/filter.js';
import type { JobInfo } from '../job/queue.js';
import { progressRecord } from '../lifecycle/move.js';
import { runPlan } from '../lifecycle/plans.js';
import type { Store } from '../store/contract.js';
import type { JobHeader } from '../store/jobs.js';
import { Sleeper, chunks, deferred, type Deferred } from '../support/async.js';
import { groupBy } from '../support/collections.js';
import { DrayqError, StoreUnavailableError } from '../support/errors.js';
import { couldBeId } from '../support/ids.js';
import { nextTurn } from '../support/timers.js';
import type { SharedCatchUps } from '../transactions/outbox/catch-up.js';
import { describeJob, readDetails, shownState } from './job-info.js';

const AT_ONCE = 250;
const FIRST_PAUSE = 2;
const LONGEST_PAUSE = 250;

/** The little that each poll reads of a job. The rest is read only once a caller finds that this has changed. */
export interface Glance {
  job: JobHeader;
  /** Changes when the job's state or progress does. */
  version: string;
}

export interface News extends Glance {
  info: JobInfo;
  /** As it is stored. Unlike `info.result`, it tells a result of null from none, and from one that is encrypted. */
  result: string | null | undefined;
}

interface Wait extends Deferred<News | null> {
  id: string;
  isNews(glance: Glance): boolean;
  pause: number;
  polledAt: number;
}

/** Waits for jobs to change. One loop reads all of them together, each often at first and then less so. */
export class Poller {
  /** How often the queue has been closed. */
  closings = 0;
  readonly #store: () => Store;
  readonly #catchUps: SharedCatchUps;
  readonly #waits = new Set<Wait>();
  readonly #sleeper = new Sleeper();
  #isPolling = false;
  /** One time for all the waits that a round reads or gives rise to, so that they stay in step. */
  #polledAt = 0;

  constructor(store: () => Store, catchUps: SharedCatchUps) {
    this.#store = store;
    this.#catchUps = catchUps;
  }

  /** As `next`, for a job that has not been seen yet, and so may still be in the outbox. */
  async first(id: string, isNews: Wait['isNews'], signal?: AbortSignal): Promise<News | null> {
    if (!couldBeId(id)) return null;
    let isMoved = !this.#catchUps.hasOutbox;
    for (let pause = 0; ; pause = isMoved ? 0 : LONGEST_PAUSE) {
      const news = await this.next(id, isNews, signal, pause);
      if (news || isMoved) return news;
      // A wait that is never polled, so that the signal and a close end it like any other.
      const moving = this.#newWait(id, isNews, Infinity);
      this.#catchUps
        .next()
        .then(() => (isMoved = true), ignoreOutage)
        .then(() => moving.resolve(null), moving.reject);
      await this.#outcomeOf(moving, signal);
    }
  }

  /** Resolves once `isNews` holds for the job, or with null once it is gone. Rejects with the signal's reason. */
  next(id: string, isNews: Wait['isNews'], signal?: AbortSignal, pause = 0): Promise<News | null> {
    return this.#outcomeOf(this.#newWait(id, isNews, pause), signal);
  }

  close(): void {
    this.closings++;
    for (const wait of this.#waits) wait.reject(closedBefore(wait.id));
    this.#waits.clear();
  }

  #newWait(id: string, isNews: Wait['isNews'], pause: number): Wait {
    return { id, isNews, pause, polledAt: this.#polledAt, ...deferred<News | null>() };
  }

  async #outcomeOf(wait: Wait, signal: AbortSignal | undefined): Promise<News | null> {
    signal?.throwIfAborted();
    const abort = (): void => wait.reject(signal!.reason);
    signal?.addEventListener('abort', abort);
    this.#waits.add(wait);
    if (this.#isPolling) this.#sleeper.wake();
    else void this.#poll();
    try {
      return await wait.promise;
    } finally {
      signal?.removeEventListener('abort', abort);
      this.#waits.delete(wait);
      if (this.#waits.size === 0) this.#sleeper.wake();
    }
  }

  async #poll(): Promise<void> {
    this.#isPolling = true;
    // Waits that begin in the same turn share their first read too.
    await nextTurn();
    while (this.#waits.size > 0) {
      const now = performance.now();
      const waits = [...this.#waits];
      const soonest = waits.reduce((time, { polledAt, pause }) => Math.min(time, polledAt + pause), Infinity);
      if (soonest > now) {
        await this.#sleeper.sleep(soonest - now);
        continue;
      }
      this.#polledAt = now;
      // Those that are half due come along, so that waits fall into step.
      const due = waits.filter(({ polledAt, pause }) => polledAt + pause / 2 <= now);
      for (const some of chunks([...groupBy(due, ({ id }) => id)], AT_ONCE)) {
        // After a close, to read on would reconnect, and keep the process alive.
        if (this.#waits.size === 0) break;
        await this.#read(new Map(some))
          .catch(ignoreOutage)
          .catch((error: unknown) => {
            for (const wait of some.flatMap(([, each]) => each)) wait.reject(error);
          });
      }
      for (const wait of due) {
        wait.pause = Math.min(Math.max(wait.pause * 1.5, FIRST_PAUSE), LONGEST_PAUSE);
        wait.polledAt = now;
      }
      await nextTurn();
    }
    this.#isPolling = false;
  }

  async #read(waitsById: ReadonlyMap<string, Wait[]>): Promise<void> {
    const store = this.#store();
    const ids = [...waitsById.keys()];
    const { headers, records, now } = await store.read({ headers: ids, records: ids.map(progressRecord) });
    const changed: Wait[] = [];
    for (const [index, id] of ids.entries()) {
      const job = visible(headers[index], now);
      const glance = job && glanceAt(job, records[index], now);
      for (const wait of waitsById.get(id)!) {
        if (!glance) wait.resolve(null);
        else if (wait.isNews(glance)) changed.push(wait);
      }
    }
    if (changed.length === 0) return;
    const news = await readNews(store, [...new Set(changed.map(({ id }) => id))]);
    for (const wait of changed) {
      const latest = news.get(wait.id);
      if (!latest || wait.isNews(latest)) wait.resolve(latest ?? null);
    }
  }
}

export function closedBefore(id: string): Error {
  return new DrayqError(`The queue was closed before job ${id} had ended.`);
}

function ignoreOutage(error: unknown): void {
  if (!(error instanceof StoreUnavailableError)) throw error;
}

function glanceAt(job: JobHeader, progress: string | null | undefined, now: number): Glance {
  return { job, version: `${shownState(job, now)} ${progress ?? 'null'}` };
}

async function readNews(store: Store, ids: readonly string[]): Promise<Map<string, News>> {
  const { jobs: stored, now } = await store.read({ jobs: ids });
  const jobs = stored.flatMap((job) => visible(job, now) ?? []);
  const details = await runPlan(store, readDetails(jobs));
  return new Map(
    jobs.map((job, index) => {
      const own = details[index]!;
      return [
        job.id,
        { ...glanceAt(job, own.progress, now), info: describeJob(job, own, now), result: own.result },
      ];
    }),
  );
}
