import { storeToList } from '../client/inspector.js';
import { redactorFor } from '../config/redactor.js';
import type { Backend } from '../enqueue/backend.js';
import { readCursor } from '../features/steering/listing.js';
import { lastFailure } from '../job/meta.js';
import { readMeta } from '../job/meta-text.js';
import { isSealed } from '../store/encryption/keyring.js';
import type { ListedJob } from '../store/jobs.js';
import { scanAllStates } from './all-states.js';
import { errorLine, failureOf } from './failures.js';
import type { JobSelection } from './protocol.js';
import { ROWS_AT_ONCE, scanJobs, withAllData, type Batch } from './scan.js';

/** No store can search text, so jobs are read and tested here, for this many milliseconds a request. */
const TIME_TO_SCAN = 40;

export type PageOfJobs = JobSelection & { after?: string | undefined };

export interface Found {
  jobs: ListedJob[];
  now: number;
  next: string | null;
  scanned: number;
  partial: boolean;
}

interface Wanted {
  limit: number;
  withData: boolean;
}

/** About `limit` of the selected jobs, or as many as can be found in time. */
export async function findJobs(backend: Backend, selection: PageOfJobs, wanted: Wanted): Promise<Found> {
  const { search, group } = selection;
  const words = search?.toLowerCase().split(/\s+/).filter(Boolean) ?? [];
  const matches = (job: ListedJob): boolean =>
    (words.length === 0 || hasWords(job, words)) && (!group || failureOf(job).group === group);
  // Before the search, or its answers would give a hidden value away letter by letter.
  const redact = redactorFor(backend.settings);

  const deadline = performance.now() + TIME_TO_SCAN;
  const found: Found = { jobs: [], now: 0, next: null, scanned: 0, partial: false };
  const stopAt = (next: string): Found => ({ ...found, next, partial: found.jobs.length < wanted.limit });
  for await (const { jobs, now, next, cursorAfter } of batchesOf(backend, selection, wanted, deadline)) {
    found.now = now;
    for await (const part of words.length > 0 ? withAllData(backend.store, jobs) : [jobs]) {
      for (const job of part.map(redact)) {
        found.scanned++;
        if (matches(job)) found.jobs.push(job);
        const isLast = next === null && job.id === jobs.at(-1)!.id;
        if (cursorAfter && !isLast && found.jobs.length >= wanted.limit) return stopAt(cursorAfter(job));
      }
      const last = part.at(-1);
      if (cursorAfter && last && last.id !== jobs.at(-1)!.id && performance.now() > deadline)
        return stopAt(cursorAfter(last));
    }
    if (next !== null && (found.jobs.length >= wanted.limit || performance.now() > deadline))
      return stopAt(next);
  }
  return found;
}

function batchesOf(
  backend: Backend,
  { after, ...selection }: PageOfJobs,
  { limit, withData }: Wanted,
  deadline: number,
): AsyncGenerator<Batch> {
  const { state, search, group } = selection;
  if (!state) return scanAllStates(backend, selection, after);
  return scanJobs(storeToList(backend, selection), {
    ...selection,
    after: after === undefined ? after : readCursor(after, 'jobs: after'),
    withData: withData || search !== undefined,
    // One more than a page shows whether there is another.
    batchSize: search || group || limit >= ROWS_AT_ONCE ? undefined : limit + 1,
    deadline,
  });
}

function hasWords(job: ListedJob, words: readonly string[]): boolean {
  const meta = readMeta(job);
  const last = lastFailure(meta);
  const errors = last ? [last.error, ...(last.error.causes ?? [])] : [];
  const failure = [last?.reason, ...errors.flatMap((error) => [errorLine(error), error.code])].join(' ');
  const data = job.data === null || isSealed(job.data) ? '' : job.data;
  const text = `${job.id} ${job.name} ${meta.tags?.join(' ') ?? ''} ${data} ${failure}`.toLowerCase();
  // In the data's JSON, quotes and backslashes are escaped.
  return words.every((word) => text.includes(word) || text.includes(JSON.stringify(word).slice(1, -1)));
}
