import type { JobInfo } from '../job/queue.js';
import { hasEnded } from '../store/jobs.js';
import { closedBefore, type Poller } from './poller.js';

/** However fast a job reports its progress, it is read no more often than this. */
const PAUSE_AFTER_NEWS = 25;

export function watchJob(poller: Poller, id: string, signal?: AbortSignal): AsyncGenerator<JobInfo> {
  const returned = new AbortController();
  const changes = changesOf(
    poller,
    id,
    AbortSignal.any(signal ? [signal, returned.signal] : [returned.signal]),
  );
  // A generator's own `return`, as a stream calls it, would wait for the job's next change.
  const end = changes.return.bind(changes);
  changes.return = (value) => (returned.abort(), end(value));
  return changes;
}

async function* changesOf(poller: Poller, id: string, signal: AbortSignal): AsyncGenerator<JobInfo> {
  const { closings } = poller;
  const unlessAborted = (error: unknown): null => {
    if (signal.aborted) return null;
    throw error;
  };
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
}
