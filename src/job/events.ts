import type { RunningJob } from './context.js';
import type { FailureReason } from './errors.js';

interface FailureEvent {
  job: RunningJob;
  reason: FailureReason;
  /** What was thrown, or an Error that says what happened. */
  error: unknown;
}

/** What a worker announces, for error reporters and the like. */
export interface JobEvents {
  started: { job: RunningJob };
  /** `duration` is in milliseconds. */
  completed: { job: RunningJob; duration: number };
  /** A try has failed, and another will follow. */
  retrying: FailureEvent & { retryAt: Date };
  /** The job was given up on. */
  failed: FailureEvent;
}

export type JobListeners = { [Name in keyof JobEvents]?: (event: JobEvents[Name]) => unknown };
