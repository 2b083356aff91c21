import type { Backend } from '../enqueue/backend.js';
import { readStrictFilter, type Filter } from '../features/steering/filter.js';
import { steer, type Action, type Steered } from '../features/steering/steer.js';
import { couldBeId } from '../support/ids.js';
import * as read from '../support/options.js';
import { catchUp } from '../transactions/outbox/catch-up.js';
import { jobId } from './inspector.js';

const onProgress = read.callback<(done: number) => void>();
const readOptions = read.object({ onProgress });
const readOptionsWithId = read.object({ onProgress, queue: read.name });

/** Checks the arguments of a steering call, and makes it. */
export async function steerQueue(
  backend: Backend,
  action: Action,
  idOrFilter: unknown,
  options: unknown = {},
): Promise<Steered> {
  const { verb } = action;
  const isForFailed = verb === 'retry' || verb === 'forget';
  const isFilter = read.isObject(idOrFilter);
  if (idOrFilter === 'all' && !isForFailed)
    read.refuse(`${verb}: the id`, 'all', "Give a job's id, or a filter such as { queue: 'default' }.");
  const given: ReturnType<typeof readOptionsWithId> = (
    isForFailed && !isFilter ? readOptionsWithId : readOptions
  )(options, `${verb}: options`);
  const narrowed = 'queue' in (options as object) && { queue: given.queue };
  const target: string | Filter = isFilter
    ? readStrictFilter(idOrFilter, `${verb}:`)
    : idOrFilter === 'all'
      ? readStrictFilter({ state: 'failed', ...narrowed }, `${verb}: options:`)
      : jobId(idOrFilter, `${verb}: the id`);
  const store = isForFailed ? backend.store : backend.storeFor(verb, 'records');
  if (typeof target === 'string' && !couldBeId(target)) return { done: 0, duplicates: 0 };
  if (backend.has('records')) await catchUp(backend);
  return steer(store, action, target, { onProgress: given.onProgress });
}
