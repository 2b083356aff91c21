import { keyOf, type JobSpec } from '../job/spec.js';
import type { NewJob } from '../store/jobs.js';
import { chunks } from '../support/async.js';
import { newId } from '../support/ids.js';
import { positiveCount } from '../support/options.js';
import { digest } from '../support/text.js';

/** A limit as it applies to one key. Only a rate limit has `per`. */
export interface Rule {
  lane: string;
  max: number;
  per?: number;
}

export interface RateRule extends Rule {
  per: number;
}

export interface Limits {
  concurrency: Rule | undefined;
  rate: RateRule | undefined;
}

export function isLimited(job: JobSpec): boolean {
  return job.concurrency !== undefined || job.rateLimit !== undefined;
}

export function limitsOf(job: JobSpec, data: unknown, queue: string): Limits {
  const nameOf = (option: 'concurrency' | 'rateLimit'): string => {
    const shared = job[option]?.name;
    return digest(
      shared === undefined ? 'job' : 'shared',
      shared ?? job.name,
      keyOf(job, option, data) ?? '',
    );
  };
  const { concurrency, rateLimit } = job;
  return {
    concurrency: concurrency && { lane: `c:${nameOf('concurrency')}`, max: concurrency.max },
    // Each queue has its own lane to the shared window, so that a paused queue holds up no other.
    rate: rateLimit && {
      lane: `r:${nameOf('rateLimit')}:${digest(queue)}`,
      max:
        typeof rateLimit.max === 'number'
          ? rateLimit.max
          : positiveCount(rateLimit.max(data), `${job.name}: what rateLimit.max returned`),
      per: rateLimit.per,
    },
  };
}

/** The rate window that a lane leads to. */
export function windowOf(lane: string): string | undefined {
  return lane.startsWith('r:') ? lane.split(':')[1] : undefined;
}

/** Holds notices: jobs of drayq's own that ask a worker to look at lanes. */
export const NOTICE_QUEUE = '$limits';

const LANES_PER_NOTICE = 200;

/**
 * A push only parks its job and leaves a notice. It reads and locks nothing, so it can be part of the
 * application's transaction, and the lane is opened by a worker once that has committed.
 */
export function noticesFor(rules: Iterable<Rule>): NewJob[] {
  const latest = new Map<string, Rule>();
  for (const rule of rules) latest.set(rule.lane, rule);
  return [...chunks([...latest.values()], LANES_PER_NOTICE)].map((some) => notice(newId(), some, 0));
}

export function notice(id: string, rules: readonly Rule[], delay: number): NewJob {
  const plain = { meta: null, priority: 0, dueAt: null, expiresIn: null, key: null, lane: null };
  return { id, queue: NOTICE_QUEUE, name: 'notice', data: JSON.stringify(rules), delay, ...plain };
}
