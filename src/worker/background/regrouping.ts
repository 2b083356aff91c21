// A job meets the limits of a new deploy when it is taken. That is too late for turns, batches and order, which need
// to know of the jobs behind it, and for a job that an old limit holds back. So a backlog is given its new limits here.
import { isHeldBack } from '../../features/limits/waiter.js';
import { applyEvents } from '../../features/writer.js';
import { parseData } from '../../job/data.js';
import { coversLimits, hasLimits, limitsOf, type JobLimits } from '../../job/limits.js';
import { readMeta } from '../../job/meta-text.js';
import type { JobHeader, Position, StoredJob, StoredState } from '../../store/jobs.js';
import { groupBy } from '../../support/collections.js';
import type { Runtime } from '../runtime/runtime.js';

const AT_ONCE = 100;
/** The first two have the first jobs of lanes, which show whether a backlog is parked behind them. */
const STATES: StoredState[] = ['limited', 'waiting', 'parked', 'pending'];

/** By id, the limits that a job should have, and the meta that they are to replace. */
type Changes = Map<string, { limits: JobLimits; meta: string | null }>;

export class Regrouping {
  readonly #runtime: Runtime;
  readonly #names: ReadonlySet<string>;
  readonly #queues: readonly string[];
  /** What is left of this pass. */
  #lists: { queue: string; state: StoredState; after?: Position | undefined }[] = [];
  #hasFoundChanges = false;

  constructor(runtime: Runtime, queues: Iterable<string>) {
    this.#runtime = runtime;
    this.#names = new Set([...runtime.jobs].flatMap(([name, job]) => (hasLimits(job['~spec']) ? name : [])));
    this.#queues = this.#names.size > 0 ? [...new Set(queues)] : [];
  }

  /** Reads each list for as long as its pages have jobs to change. Answers whether the pass goes on. */
  async step(): Promise<boolean> {
    const { store } = this.#runtime;
    if (this.#lists.length === 0) {
      this.#lists = this.#queues.flatMap((queue) => STATES.map((state) => ({ queue, state })));
      this.#hasFoundChanges = false;
    }
    const [list] = this.#lists;
    if (!list) return false;
    const page = await store.list({ ...list, limit: AT_ONCE, maxData: 0 });
    const jobs = page.filter((job) => this.#names.has(job.name) && awaitsStart(job));
    // To tell takes a job's data, so the first and the last of each name speak for the page.
    const samples = [...groupBy(jobs, ({ name }) => name).values()].flatMap((all) => [all[0]!, all.at(-1)!]);
    if ((await this.#changesOf([...new Set(samples)])).size === 0) {
      // No take comes to a parked backlog, and other jobs may stand in front of it.
      if (this.#hasFoundChanges && list.state === 'parked' && page.length === AT_ONCE)
        list.after = page.at(-1);
      else this.#lists.shift();
      return this.#lists.length > 0;
    }
    this.#hasFoundChanges = true;
    const changes = await this.#changesOf(jobs);
    await applyEvents(store, jobs, (job) => {
      const change = changes.get(job.id);
      return change?.meta === job.meta && awaitsStart(job)
        ? { type: 'regrouped', limits: change.limits }
        : undefined;
    });
    list.after = page.at(-1);
    return true;
  }

  async #changesOf(headers: readonly JobHeader[]): Promise<Changes> {
    const runtime = this.#runtime;
    const changes: Changes = new Map();
    if (headers.length === 0) return changes;
    for (const job of (await runtime.store.read({ jobs: headers.map(({ id }) => id) })).jobs) {
      if (!job) continue;
      // Where its data cannot be read, its take says so.
      const limits = await runtime
        .inContextOf({ job, meta: readMeta(job) }, () => this.#newLimitsOf(job))
        .catch(() => undefined);
      if (limits) changes.set(job.id, { limits, meta: job.meta });
    }
    return changes;
  }

  async #newLimitsOf(job: StoredJob): Promise<JobLimits | undefined> {
    const { jobs, backend } = this.#runtime;
    const spec = jobs.get(job.name)!['~spec'];
    const data = await spec.data['~standard'].validate(parseData(job.data));
    if (data.issues) return undefined;
    const limits = limitsOf(spec, data.value, job.queue, backend.encryption?.conceal)!;
    return coversLimits(readMeta(job).limits, limits, spec) ? undefined : limits;
  }
}

/** It is due, and waits for nothing but a worker or a limit. */
function awaitsStart(job: JobHeader): boolean {
  return job.state === 'pending' || job.state === 'limited' || isHeldBack(job);
}
