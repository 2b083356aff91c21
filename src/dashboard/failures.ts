import type { FailureReason, JobError } from '../job/errors.js';
import { messageWithRootCause } from '../job/failure.js';
import { lastFailure } from '../job/meta.js';
import { readMeta } from '../job/meta-text.js';
import type { Store } from '../store/contract.js';
import type { ListedJob } from '../store/jobs.js';
import { digest } from '../support/text.js';
import { errorPattern } from './error-pattern.js';
import type { FailureGroup, Failures } from './protocol.js';
import { scanJobs } from './scan.js';

const FAILURES_GROUPED = 10_000;
const GROUPS_SHOWN = 100;

export function errorLine(error: JobError): string {
  const message = messageWithRootCause(error);
  return error.name === 'Error' ? message : `${error.name}: ${message}`;
}

/** Groups that differ only by their code must not look the same. */
function withCode(error: JobError): string {
  const line = errorLine(error);
  return error.code === undefined || line.includes(String(error.code)) ? line : `${line} (${error.code})`;
}

export function failureOf(job: ListedJob): { group: string; reason: FailureReason; error: string } {
  const last = lastFailure(readMeta(job));
  const [reason, error] = last ? [last.reason, withCode(last.error)] : (['threw', ''] as const);
  const chain = last ? [last.error, ...(last.error.causes ?? [])] : [];
  const kinds = chain.map(({ name, code, message }) => [name, code, errorPattern(message)]);
  return { group: digest(job.name, reason, JSON.stringify(kinds)), reason, error };
}

/** The latest failed jobs, by job and error, the largest group first. */
export async function groupFailures(store: Store, queue: string | undefined): Promise<Failures> {
  const groups = new Map<string, FailureGroup>();
  let scanned = 0;
  let partial = false;
  for await (const { jobs } of scanJobs(store, { state: 'failed', queue, withData: false })) {
    const room = FAILURES_GROUPED - scanned;
    for (const job of jobs.slice(0, room)) {
      const { group: id, reason, error } = failureOf(job);
      const latest = { job: job.name, reason, error, latestId: job.id, lastAt: job.at };
      const group = groups.get(id) ?? { id, ...latest, queues: [], count: 0, firstAt: job.at };
      groups.set(id, group);
      group.count++;
      group.firstAt = job.at;
      if (!group.queues.includes(job.queue)) group.queues.push(job.queue);
      scanned++;
    }
    partial = jobs.length > room;
    if (partial) break;
  }
  const largest = [...groups.values()].sort((a, b) => b.count - a.count).slice(0, GROUPS_SHOWN);
  return { groups: largest, groupCount: groups.size, scanned, partial };
}
