import type { Backend } from '../enqueue/backend.js';
import { JobPusher } from '../enqueue/pusher.js';
import { setPaused } from '../features/control/control.js';
import { StoredSchedules } from '../features/schedule/schedules.js';
import { sendSignal } from '../features/steps/signal.js';
import { writerFor } from '../features/writer.js';
import { isJob } from '../job/job.js';
import type {
  BulkOptions,
  Counts,
  JobFilter,
  JobInfo,
  JobQuery,
  ListedJobInfo,
  Queue,
  SteerOptions,
  TransactionPusher,
  WorkOptions,
} from '../job/queue.js';
import { duration, when, type Duration } from '../support/duration.js';
import { couldBeId } from '../support/ids.js';
import * as read from '../support/options.js';
import type { Completion } from '../transactions/complete.js';
import { SharedCatchUps } from '../transactions/outbox/catch-up.js';
import { PushesBehindOutbox } from '../transactions/outbox/pushes-behind.js';
import { Transactions } from '../transactions/transactions.js';
import { Inspector, jobId } from './inspector.js';
import { Poller } from './poller.js';
import { awaitResult } from './results.js';
import { steerQueue } from './steering.js';
import { watchJob } from './watch.js';

/** Runs workers in this process until they stop, or `closing` aborts. */
export type Work = (queue: StoreQueue, options: unknown, closing: AbortSignal) => Promise<{ ran: number }>;

const readResultOptions = read.object({ timeout: duration });
const readWatchOptions = read.object({ signal: read.abortSignal });

export class StoreQueue extends JobPusher implements Queue {
  readonly backend: Backend;
  readonly schedules: StoredSchedules;
  readonly #catchUps: SharedCatchUps;
  readonly #work: Work;
  readonly #inspector: Inspector;
  readonly #poller: Poller;
  readonly #transactions: Transactions;
  readonly #working = new Map<Promise<unknown>, AbortController>();

  constructor(backend: Backend, work: Work) {
    const catchUps = new SharedCatchUps(backend);
    super(backend, new PushesBehindOutbox(backend, catchUps));
    this.#catchUps = catchUps;
    this.backend = backend;
    this.schedules = new StoredSchedules(backend);
    this.#work = work;
    this.#inspector = new Inspector(backend);
    this.#poller = new Poller(() => backend.store, catchUps);
    this.#transactions = new Transactions(backend);
  }

  within(transaction: object): TransactionPusher {
    return this.#transactions.within(transaction);
  }

  /** For a handler's `completeWithin`. */
  completeJob(transaction: object, check: () => Completion): Promise<void> {
    return this.#transactions.complete(transaction, check);
  }

  async afterCommit<Result>(work: () => Result): Promise<Awaited<Result>> {
    if (typeof work !== 'function')
      read.refuse(
        'afterCommit: the argument',
        typeof work,
        'Give a function that runs the whole transaction.',
      );
    return await this.#transactions.afterCommit.wrap(work);
  }

  find(id: string): Promise<JobInfo | null> {
    return this.#inspector.find(id);
  }

  jobs(query?: JobQuery): Promise<ListedJobInfo[]> {
    return this.#inspector.jobs(query);
  }

  count(filter?: JobFilter): Promise<number> {
    return this.#inspector.count(filter);
  }

  counts(): Promise<Counts> {
    return this.#inspector.counts();
  }

  async retry(target: string | JobFilter, options?: BulkOptions): Promise<number> {
    const { done, duplicates, refusal } = await steerQueue(this.backend, { verb: 'retry' }, target, options);
    if (refusal && typeof target === 'string' && target !== 'all') throw refusal;
    if (duplicates > 0)
      (await this.backend.logger()).warn(
        { duplicates },
        'Some jobs were not retried: other jobs now hold their unique keys.',
      );
    return done;
  }

  async forget(target: string | JobFilter, options?: BulkOptions): Promise<number> {
    return (await steerQueue(this.backend, { verb: 'forget' }, target, options)).done;
  }

  cancel(id: string): Promise<boolean>;
  cancel(filter: JobFilter, options?: SteerOptions): Promise<number>;
  async cancel(target: string | JobFilter, options?: SteerOptions): Promise<boolean | number> {
    const { done } = await steerQueue(this.backend, { verb: 'cancel' }, target, options);
    return typeof target === 'string' ? done > 0 : done;
  }

  async reschedule(
    target: string | JobFilter,
    wait: Duration | Date,
    options?: SteerOptions,
  ): Promise<number> {
    const to = when(wait, 'reschedule: the time');
    return (await steerQueue(this.backend, { verb: 'reschedule', to }, target, options)).done;
  }

  async purge(target: string | JobFilter, options?: SteerOptions): Promise<number> {
    return (await steerQueue(this.backend, { verb: 'purge' }, target, options)).done;
  }

  async pause(queue: string): Promise<void> {
    await setPaused(this.backend.storeFor('pause', 'records'), read.name(queue, 'pause: the queue'), true);
  }

  async resume(queue: string): Promise<void> {
    await setPaused(this.backend.storeFor('resume', 'records'), read.name(queue, 'resume: the queue'), false);
  }

  async signal(...given: unknown[]): Promise<boolean> {
    const job = isJob(given[0]) ? given[0]['~spec'] : undefined;
    const [id, name, value = true] = given.slice(job ? 1 : 0);
    const store = this.backend.storeFor('signal', 'records');
    const { jobs } = this.backend.settings;
    const known = Array.isArray(jobs) ? jobs : [];
    const signal = {
      job,
      known,
      id: jobId(id, 'signal: the id'),
      name: read.text(name, 'signal: the name'),
      value,
    };
    if (!couldBeId(signal.id)) return false;
    const send = (): Promise<boolean> =>
      sendSignal(store, writerFor(store), signal, this.backend.maxDataSize);
    // A job that is not found may have been committed to the outbox.
    return (await send()) || (this.#catchUps.hasOutbox && this.#catchUps.next().then(send));
  }

  async result<Result>(...given: unknown[]): Promise<Result> {
    const job = isJob(given[0]) ? given[0] : undefined;
    const [id, options = {}] = given.slice(job ? 1 : 0);
    const { timeout } = readResultOptions(options, 'result:');
    const request = { id: jobId(id, 'result: the id'), name: job?.name, timeout };
    this.backend.storeFor('result', 'records');
    return (await awaitResult(this.#poller, this.backend.settings, request)) as Result;
  }

  watch(id: string, options: { signal?: AbortSignal | undefined } = {}): AsyncIterableIterator<JobInfo> {
    this.backend.storeFor('watch', 'records');
    return watchJob(this.#poller, jobId(id, 'watch: the id'), readWatchOptions(options, 'watch:').signal);
  }

  work(options: WorkOptions = {}): Promise<{ ran: number }> {
    const closing = new AbortController();
    const release = this.backend.keepConnected();
    const working = this.#work(this, options, closing.signal)
      .finally(release)
      .finally(() => this.#working.delete(working));
    this.#working.set(working, closing);
    return working;
  }

  async close(): Promise<void> {
    for (const closing of this.#working.values()) closing.abort();
    await Promise.allSettled(this.#working.keys());
    this.#poller.close();
    // A push that meets a duplicate goes on to move the outbox, and to a second write.
    await this.backend.writes.flush();
    await this.#catchUps.flush();
    await this.#transactions.flush();
    await this.backend.close();
  }
}
