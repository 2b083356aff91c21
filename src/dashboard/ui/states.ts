import type { JobState } from '../../job/queue.js';
import type { QueueStatus } from '../../monitor/status.js';
import type { Status } from '../protocol.js';
import { sum } from './format.js';

/** In the order that they are shown. */
export const STATE_MEANINGS: Record<JobState, string> = {
  pending: 'Jobs that are due and wait for a worker',
  running: 'Jobs that a worker holds',
  delayed: 'Jobs that are due later, or wait for their next try',
  waiting: 'Jobs that wait for a limit, their turn or their batch, or at a step',
  failed: 'Jobs that were given up on',
  cancelled: 'Jobs that were cancelled in the last week',
  completed: 'Completed jobs whose definition has keep',
};

export const STATES = Object.keys(STATE_MEANINGS) as JobState[];

export function queuesOf(status: Status | undefined, only?: string): QueueStatus[] {
  return status?.queues.filter(({ queue }) => !only || queue === only) ?? [];
}

/** Undefined until the jobs have been counted. */
export function countOf(status: Status | undefined, state: JobState, only?: string): number | undefined {
  if (!status || status.countedAgo === null) return undefined;
  return sum(queuesOf(status, only), (queue) => queue[state]);
}
