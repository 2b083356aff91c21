import { findStored, Inspector } from '../client/inspector.js';
import { describeJobs } from '../client/job-info.js';
import { redactorFor, type Redactor } from '../config/redactor.js';
import type { Backend } from '../enqueue/backend.js';
import { activityOf, addActivity, type ActivityByQueue } from '../features/monitoring/activity.js';
import { readQueueHistory } from '../features/monitoring/history.js';
import { liveWorkers, type WorkerInfo } from '../features/monitoring/presence.js';
import { listSchedules } from '../features/schedule/listing.js';
import { isInternalQueue, visible } from '../features/steering/filter.js';
import { queueNames } from '../features/steering/listing.js';
import { describeSteps } from '../features/steps/describe.js';
import { readMeta } from '../job/meta-text.js';
import type { Counts } from '../job/queue.js';
import { describeWait } from '../job/waiting-on.js';
import { NO_JOBS, readOutboxWait, readStatus } from '../monitor/status.js';
import { isSealed } from '../store/encryption/keyring.js';
import { couldBeId } from '../support/ids.js';
import { Cached, CachedEach } from './cached.js';
import { groupFailures } from './failures.js';
import { Handover } from './handover.js';
import { readKinds, type KindsWanted } from './kinds.js';
import { findLongestBacklogs, withUse } from './limits.js';
import type {
  Failures,
  JobDetail,
  JobList,
  JobRow,
  Kinds,
  Limits,
  ScheduleList,
  Status,
  Timeline,
} from './protocol.js';
import { PAGE_SIZE, rowsOf } from './rows.js';
import { findJobs, type PageOfJobs } from './search.js';

const MOST_POINTS = 72;

const NOTHING_LISTED: JobList = { jobs: [], next: null, scanned: 0, partial: false };

/** Everything that the page reads. */
export class DashboardViews {
  readonly #backend: Backend;
  readonly #redact: Redactor;
  readonly #counts: Cached<Counts>;
  readonly #outboxWait: Cached<number | null>;
  /** By queue, or for all. */
  readonly #failures: CachedEach<string | undefined, Failures>;
  readonly #kinds = new CachedEach((wanted: KindsWanted) =>
    readKinds(this.#backend.storeFor('Statistics', 'records'), wanted),
  );
  readonly #backlogs = new Cached(() => findLongestBacklogs(this.#backend));
  /** By their selection. A SQL store finds running jobs only by walking the pending ones. */
  readonly #running = new CachedEach((selection: PageOfJobs) => this.#listJobs(selection));
  readonly #searches = new Handover((selection: PageOfJobs) => this.#listJobs(selection));

  constructor(backend: Backend) {
    this.#backend = backend;
    this.#redact = redactorFor(backend.settings);
    this.#counts = new Cached(() => new Inspector(backend).counts());
    // The store's jobs are shown even while the outbox is down.
    this.#outboxWait = new Cached(() => readOutboxWait(backend).catch(() => null));
    this.#failures = new CachedEach((queue) => groupFailures(backend.store, queue));
  }

  jobsChanged(): void {
    this.#counts.expire();
    this.#failures.expire();
    this.#backlogs.expire();
    this.#running.clear();
  }

  async status(): Promise<Status> {
    const { store } = this.#backend;
    const counting = this.#counts.get();
    const counts = Promise.all([counting, queueNames(store)]).then(
      ([made, names]) => made?.value ?? Object.fromEntries(names.map((name) => [name, NO_JOBS])),
    );
    // The counts are awaited here too, in case the status is refused before it gets to them.
    const [counted, queues, outboxWait] = await Promise.all([
      counting,
      readStatus(this.#backend, counts),
      this.#outboxWait.get(),
      counts,
    ]);
    return {
      store: store.description,
      queues,
      countedAgo: counted?.age ?? null,
      outboxWait: outboxWait?.value ?? null,
    };
  }

  async timeline(minutes: number, queue: string | undefined): Promise<Timeline> {
    const step = Math.ceil(minutes / MOST_POINTS);
    const span = step * 60_000;
    const totals: ActivityByQueue = new Map();
    const points = new Map<number, ActivityByQueue>();
    const { slices } = await readQueueHistory(this.#backend.storeFor('Charts', 'records'), minutes);
    for (const { at, items } of slices) {
      const shown = items.filter(([name]) => !isInternalQueue(name));
      addActivity(totals, shown);
      const start = at - (at % span);
      const point = points.get(start) ?? new Map();
      points.set(start, point);
      for (const [name, activity] of shown)
        if (queue === undefined || name === queue) addActivity(point, [['sum', activity]]);
    }
    return {
      step,
      points: [...points].map(([at, point]) => ({ at, ...activityOf(point, 'sum') })),
      totals: [...totals],
    };
  }

  async kinds(wanted: KindsWanted): Promise<Kinds | null> {
    return (await this.#kinds.get(wanted))?.value ?? null;
  }

  async jobs(selection: PageOfJobs): Promise<JobList> {
    const { state, tag, job, search, group, after = null } = selection;
    if (!state || tag || job || search || group)
      return (await this.#searches.get(selection)) ?? { ...NOTHING_LISTED, next: after, partial: true };
    if (state !== 'running') return this.#listJobs(selection);
    const listed = await this.#running.get(selection);
    return { ...(listed?.value ?? NOTHING_LISTED), listedAgo: listed?.age ?? null };
  }

  async #listJobs(selection: PageOfJobs): Promise<JobList> {
    const { jobs, now, ...paging } = await findJobs(this.#backend, selection, {
      limit: PAGE_SIZE,
      withData: true,
    });
    return { jobs: await rowsOf(this.#backend.store, jobs, now), ...paging };
  }

  async rows(ids: readonly string[]): Promise<JobRow[]> {
    const { store } = this.#backend;
    const { headers, now } = await store.read({ headers: [...new Set(ids)].filter(couldBeId) });
    const jobs = headers.flatMap((job) => visible(job && { ...job, data: null }, now) ?? []);
    return rowsOf(store, jobs, now);
  }

  async job(id: string): Promise<JobDetail | null> {
    const { store } = this.#backend;
    const { job, now } = await findStored(this.#backend, id);
    if (!job) return null;
    const [[info], steps] = await Promise.all([
      describeJobs(store, [this.#redact(job)], now),
      describeSteps(store, job.id),
    ]);
    return {
      ...info!,
      waitsFor: info!.waitingOn && describeWait(info!.waitingOn),
      steps,
      retriedAt: readMeta(job).history?.revivedAt ?? null,
      isEncrypted: isSealed(job.data),
    };
  }

  async failures(queue: string | undefined): Promise<Failures | null> {
    return (await this.#failures.get(queue))?.value ?? null;
  }

  async limits(): Promise<Limits | null> {
    const counted = await this.#backlogs.get();
    if (!counted) return null;
    return {
      ...counted.value,
      keys: await withUse(this.#backend, counted.value.keys),
      countedAgo: counted.age,
    };
  }

  workers(): Promise<WorkerInfo[]> {
    return liveWorkers(this.#backend.storeFor('Listing workers', 'records'));
  }

  async schedule(after?: string): Promise<ScheduleList> {
    const [listed, live] = await Promise.all([
      listSchedules(this.#backend, { limit: PAGE_SIZE + 1, after, asWorkersRun: true, redact: this.#redact }),
      this.workers(),
    ]);
    const workers = live.filter(({ stopping }) => !stopping);
    const hasWorkers = workers.length > 0;
    const inConfigs = new Set(workers.flatMap(({ schedule = [] }) => schedule));
    const entries = listed.slice(0, PAGE_SIZE).map((entry) => ({
      ...entry,
      isServed: entry.source === 'set' ? hasWorkers : inConfigs.has(entry.id),
    }));
    return { entries, next: listed.length > PAGE_SIZE ? entries.at(-1)!.id : null, hasWorkers };
  }
}
