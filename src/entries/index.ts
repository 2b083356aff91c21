export { defineConfig, type Config, type SupervisorConfig } from '../config/config.js';
export type {
  BatchContext,
  BatchItem,
  FailedContext,
  JobContext,
  Middleware,
  Register,
  Services,
  Settled,
  Step,
} from '../job/context.js';
export type { Pusher } from '../job/pusher.js';
export { unchecked } from '../job/data.js';
export type { DataSchema } from '../job/data-schema.js';
export { defineJob } from '../job/define-job.js';
export type { BatchDeclaration, JobDeclaration, JobOptions } from '../job/definition.js';
export type { Job } from '../job/job.js';
export {
  JobFailedError,
  PermanentError,
  TimedOutError,
  type FailureReason,
  type ErrorCause,
  type JobError,
} from '../job/errors.js';
export type { JobEvents } from '../job/events.js';
export { exponential } from '../job/retry.js';
export type { Snooze } from '../job/snooze.js';
export type { Counts, JobFilter, JobQuery } from '../job/queue.js';
export type { JobInfo, JobState, ListedJobInfo, LogLine, WaitingOn } from '../job/queue.js';
export type { Queue, TransactionPusher, WorkOptions } from '../job/queue.js';
export { createQueue } from '../worker/create-queue.js';
export { schedule, type ScheduleEntry } from '../job/schedule/entry.js';
export type { ScheduleInfo, Schedules } from '../job/schedule/schedules.js';
export { supervise, type Supervisor } from '../supervisor/supervise.js';
export type { Duration } from '../support/duration.js';
export { DrayqError, StoreFullError, StoreUnavailableError } from '../support/errors.js';
export type { Logger } from '../support/logger.js';
export { adaptTransaction, type TransactionAdapter } from '../transactions/adapters/custom.js';
export { UnsentJobsError, type UnsentJob } from '../transactions/held/unsent.js';
