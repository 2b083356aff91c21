import type { JobInfo } from '../job/queue.js';
import { hasEnded } from '../store/jobs.js';
import type { Poller } from './poller.js';

/** However fast a job reports its progress, it is read no more often than this. */
const PAUSE_AFTER_NEWS = 25;

export async function* watchJob(poller: Poller, id: string, signal?: AbortSignal): AsyncGenerator<JobInfo> {
  const unlessAborted = (error: unknown): null => {
    if (signal?.aborted) return null;
    throw error;
  };
  for (let news = await poller.first(id, () => true, signal).catch(unlessAborted); news;) {
    const { info, version: seen } = news;
    yield info;
    if (hasEnded(info)) return;
    news = await poller
      .next(id, ({ version }) => version !== seen, signal, PAUSE_AFTER_NEWS)
      .catch(unlessAborted);
  }
}
