import { digest } from '../support/text.js';
import type { FailedContext, JobContext } from './context.js';
import { parseDataOrKeep } from './data.js';
import type { JobMeta } from './meta.js';
import type { JobSpec } from './spec.js';

/** The job that runs another's `onFailed`. The comma keeps it apart from any name of the application's. */
export function onFailedName(name: string): string {
  return `${name.length <= 90 ? name : digest(name)}, onFailed`;
}

/** A process that does not have the job's code goes by what was noted at its push. */
export function hasOnFailed(spec: JobSpec | undefined, meta: JobMeta): boolean {
  return Boolean(spec ? spec.onFailed : meta.definition?.hasOnFailed);
}

/** Runs `onFailed`. Where the data is what made the job fail, it is given as it was stored. */
export async function runOnFailed(
  spec: JobSpec,
  stored: string,
  meta: JobMeta,
  context: JobContext,
): Promise<unknown> {
  const { id, attempts, dueAt, reason, error } = meta.givenUp!;
  const input = parseDataOrKeep(stored);
  const checked = await spec.data['~standard'].validate(input);
  const { log, services, queue } = context;
  const job = { id, name: spec.name, queue: context.job.queue, attempt: attempts, dueAt: new Date(dueAt) };
  const failed: FailedContext = {
    ...{ job, reason, error, log, services, queue },
    // Only a handler that has read its signal can be cut short by it.
    get signal() {
      return context.signal;
    },
  };
  return spec.onFailed?.(checked.issues ? input : checked.value, failed);
}
