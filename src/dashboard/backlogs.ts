import { setImmediate as nextTurn } from 'node:timers/promises';
import { isHeldBack, storedLimits } from '../features/limits/waiter.js';
import { queueNames } from '../features/steering/listing.js';
import { dueAtOf, type Rule } from '../job/limits.js';
import { readMeta } from '../job/meta-text.js';
import type { Store } from '../store/contract.js';
import type { JobHeader, StoredState } from '../store/jobs.js';
import { ROWS_AT_ONCE } from './scan.js';

/** From the front of each list of each queue. */
const JOBS_COUNTED = 100_000;

/** The jobs that wait under one key of a limit, or under one fair key. */
export interface Backlog {
  /** Missing for a fair key. */
  rule: Rule | undefined;
  count: number;
  /** When the first of them fell due. */
  since: number;
  jobs: Set<string>;
  queues: Set<string>;
  /** The last that was met, which is the likeliest to be there still. */
  sampleId: string;
}

/** The longest first. A job is in the backlog of each of its keys. */
export async function countBacklogs(store: Store): Promise<{ backlogs: Backlog[]; partial: boolean }> {
  const byKey = new Map<string, Backlog>();
  const note = (key: string, rule: Rule | undefined, job: JobHeader, dueAt: number): void => {
    const backlog = byKey.get(key) ?? {
      rule,
      count: 0,
      since: dueAt,
      jobs: new Set(),
      queues: new Set(),
      sampleId: '',
    };
    byKey.set(key, backlog);
    backlog.count++;
    backlog.since = Math.min(backlog.since, dueAt);
    backlog.jobs.add(job.name);
    backlog.queues.add(job.queue);
    backlog.rule = rule;
    backlog.sampleId = job.id;
  };

  let partial = false;
  for (const queue of await queueNames(store))
    for (const state of ['waiting', 'limited', 'parked'] as const) {
      let counted = 0;
      for await (const jobs of listOf(store, queue, state)) {
        if ((counted += jobs.length) > JOBS_COUNTED) break;
        for (const job of jobs) {
          if (state !== 'limited' && !isHeldBack(job)) continue;
          const limits = storedLimits(job, readMeta(job));
          const dueAt = dueAtOf(job, limits);
          for (const rule of limits.rules) note(rule.key, rule, job, dueAt);
          if (limits.fair) note(limits.fair.key, undefined, job, dueAt);
        }
      }
      partial ||= counted > JOBS_COUNTED;
    }
  return { backlogs: [...byKey.values()].sort((a, b) => b.count - a.count || a.since - b.since), partial };
}

async function* listOf(store: Store, queue: string, state: StoredState): AsyncGenerator<JobHeader[]> {
  for (let after: JobHeader | undefined; ; await nextTurn()) {
    const jobs = await store.list({ queue, state, after, limit: ROWS_AT_ONCE, maxData: 0 });
    yield jobs;
    if (jobs.length < ROWS_AT_ONCE) return;
    after = jobs.at(-1);
  }
}
