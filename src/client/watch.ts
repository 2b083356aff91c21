import type { JobInfo } from '../job/queue.js';
import { hasEnded } from '../store/jobs.js';
import { closedBefore, type Poller } from './poller.js';

/** However fast a job reports its progress, it is read no more often than this. */
const PAUSE_AFTER_NEWS = 25;

export function watchJob(poller: Poller, id: string, signal?: AbortSignal): AsyncGenerator<JobInfo> {
  const stop = new AbortController();
  const changes = changesOf(poller, id, stop, signal);
  // A generator's own `return`, as a stream calls it, would wait for the job's next change.
  const end = changes.return.bind(changes);
  changes.return = (value) => (stop.abort(), end(value));
  return changes;
}

async function* changesOf(
  poller: Poller,
  id: string,
  stop: AbortController,
  given: AbortSignal | undefined,
): AsyncGenerator<JobInfo> {
  if (given?.aborted) return;
  const { closings } = poller;
  const { signal } = stop;
  const unlessAborted = (error: unknown): null => {
    if (signal.aborted) return null;
    throw error;
  };
  // Not AbortSignal.any, which lets an AbortSignal.timeout be collected before it fires.
  const abort = (): void => stop.abort();
  given?.addEventListener('abort', abort);
  try {
    for (let news = await poller.first(id, () => true, signal).catch(unlessAborted); news;) {
      const { info, version: seen } = news;
      yield info;
      if (hasEnded(info) || signal.aborted) return;
      // To read again would reconnect, and keep the process alive.
      if (poller.closings > closings) throw closedBefore(id);
      news = await poller
        .next(id, ({ version }) => version !== seen, signal, PAUSE_AFTER_NEWS)
        .catch(unlessAborted);
    }
  } finally {
    given?.removeEventListener('abort', abort);
  }
}
