import { JOB_STATES, type JobState } from '../../job/queue.js';
import { indexKey } from '../../job/tags.js';
import type { Search, Store } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import { nextTurn } from '../../support/timers.js';
import { matches, visible, type Filter } from './filter.js';
import { listJobs, queueNames, type ListPlace } from './listing.js';

const AT_ONCE = 500;

/** The jobs that matched in one read, which may be none. */
export interface Found {
  jobs: JobHeader[];
  /** In an index: those that would match, had their time to be kept not passed. Their data is still there. */
  unswept?: JobHeader[];
  now: number;
  isLast: boolean;
  /** In the lists: the last job that was read, whether or not it matched. */
  reached?: ListPlace | undefined;
}

export type Walk = AsyncGenerator<Found, void>;

export function isIndexed(store: Store, { tag, job }: Filter): boolean {
  return store.search !== undefined && (tag ?? job) !== undefined;
}

/** Every job of a filter, a batch at a time. Without `state` in the filter, only `states` are sure to be met. */
export async function* walk(store: Store, filter: Filter, states: readonly JobState[] = JOB_STATES): Walk {
  if (isIndexed(store, filter)) return yield* walkIndexed(store, filter);
  for (const queue of filter.queue === undefined ? await queueNames(store) : [filter.queue])
    for (const state of filter.state ? [filter.state] : states)
      yield* walkLists(store, { ...filter, queue, state });
}

/** A few failed jobs among a name's backlog are found sooner in their list, and a rare name under a common tag by name. */
async function* walkIndexed(store: Store, filter: Filter): Walk {
  const viaIndex = walkIndex(store, filter);
  const first = (await viaIndex.next()).value!;
  const others: Walk[] = [];
  if (filter.state) others.push(walkLists(store, filter));
  if (filter.tag !== undefined && filter.job !== undefined)
    others.push(walkIndex(store, filter, { job: filter.job }));
  for (const other of first.isLast ? [] : others) {
    const found = (await other.next()).value!;
    if (found.isLast) return yield found;
  }
  yield first;
  yield* viaIndex;
}

/** The index that has a filter's jobs. */
export function searchFor({ tag, job }: Filter): Pick<Search, 'by' | 'value'> {
  return tag === undefined ? { by: 'name', value: job! } : { by: 'tag', value: indexKey(tag) };
}

/** In the store's own order. It meets each job once, however the jobs move meanwhile. */
export async function* walkIndex(store: Store, filter: Filter, by = filter): Walk {
  const search = { ...searchFor(by), limit: AT_ONCE };
  for (let after: string | undefined; ;) {
    const { jobs, next, now } = await store.search!({ ...search, after });
    const unswept = jobs.filter((job) => !visible(job, now) && matches(filter, job, -Infinity));
    yield { jobs: jobs.filter((job) => matches(filter, job, now)), unswept, now, isLast: next === null };
    if (next === null) return;
    after = next;
    // SQLite answers without yielding, and the process may be serving an application.
    await nextTurn();
  }
}

/** In the order of `listJobs`. */
export async function* walkLists(store: Store, filter: Filter, after?: ListPlace, reverse?: boolean): Walk {
  const { queue, state } = filter;
  for (;;) {
    const { jobs, now } = await listJobs(store, { queue, state, after, reverse, limit: AT_ONCE, maxData: 0 });
    const isLast = jobs.length < AT_ONCE;
    after = jobs.at(-1);
    yield { jobs: jobs.filter((job) => matches(filter, job, now)), now, isLast, reached: after };
    if (isLast) return;
    await nextTurn();
  }
}
