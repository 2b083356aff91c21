import { notInBatch } from '../job/batch-refusals.js';
import type { BatchItem, JobContext, RunningJob, Services } from '../job/context.js';
import { checkData, parseData } from '../job/data.js';
import { job as readJob, type Job } from '../job/job.js';
import { toPlainJson } from '../job/plain-json.js';
import type { PushArguments } from '../job/pusher.js';
import { isSnooze, snooze, unreturnedSnooze } from '../job/snooze.js';
import type { JobSpec } from '../job/spec.js';
import { DrayqError } from '../support/errors.js';
import { newId } from '../support/ids.js';
import * as read from '../support/options.js';
import { count } from '../support/text.js';
import { checkTransaction } from './any-transaction.js';
import { LoneSteps } from './lone-steps.js';
import { quietLogger } from './quiet-logger.js';
import { createTestQueue } from './test-queue.js';

export interface RunJobOptions extends Partial<Pick<JobContext, 'signal' | 'log' | 'queue' | 'progress'>> {
  /** Only those that the handler uses. */
  services?: { [Name in keyof Services]?: unknown };
  attempt?: number | undefined;
}

const asGiven: read.Reader<unknown> = (value) => value;

const checkOptions = read.object({
  services: asGiven,
  attempt: read.positiveCount,
  signal: asGiven,
  log: asGiven,
  queue: asGiven,
  progress: read.callback(),
});

/** Runs one handler with checked data and no queue. Resolves with what it returns, and rejects with what it throws. */
export async function runJob<Input, Result>(
  job: Job<Input, Result>,
  ...[data, options = {}]: PushArguments<NoInfer<Input>, RunJobOptions>
): Promise<Result> {
  const implemented = readImplemented(job, 'runJob');
  checkOptions(options, 'runJob: options');
  const { '~spec': spec } = implemented;
  if (!spec.batch) return callHandler(implemented, await asStored(spec, data), options) as Promise<Result>;
  const { returned, failures } = await callBatchHandler(implemented, [data], options);
  if (failures[0]) throw failures[0].error;
  return (isSnooze(returned) ? returned : undefined) as Result;
}

/** Runs `handleBatch` once. Resolves with the items that it failed, and rejects with what it throws. */
export async function runBatch<Input>(
  job: Job<Input>,
  list: readonly NoInfer<Input>[],
  options: RunJobOptions = {},
): Promise<{ position: number; error: unknown }[]> {
  const implemented = readImplemented(job, 'runBatch');
  checkOptions(options, 'runBatch: options');
  const { name, '~spec': spec } = implemented;
  if (!spec.batch) throw new DrayqError(`runBatch: ${name} has no batch. Use runJob.`);
  if (!Array.isArray(list) || list.length === 0 || list.length > spec.batch.size)
    throw new DrayqError(`runBatch: give a list with the data of 1 to ${count(spec.batch.size, 'job')}.`);
  return (await callBatchHandler(implemented, list, options)).failures;
}

async function callBatchHandler(
  job: Job,
  list: readonly unknown[],
  options: RunJobOptions,
): Promise<{ returned: unknown; failures: { position: number; error: unknown }[] }> {
  const { '~spec': spec } = job;
  const errors = new Map<number, unknown>();
  const items: BatchItem<unknown>[] = [];
  for (const [position, data] of list.entries()) {
    const fail = (error: unknown): void => void errors.set(position, error);
    items.push({ data: await asStored(spec, data), job: runningJob(spec, options), fail });
  }
  const returned = await callHandler(job, items, options);
  const failures = [...errors].map(([position, error]) => ({ position, error }));
  return { returned, failures: failures.sort((a, b) => a.position - b.position) };
}

function readImplemented(given: unknown, caller: string): Job {
  const job = readJob(given, `${caller}: the job`);
  if (!job['~handle'])
    throw new DrayqError(
      `${caller}: ${job.name} has no handler. Give it what its implement(handle) returns.`,
    );
  return job;
}

/** Through JSON, as in a worker, so that the handler does not share objects with the test. */
async function asStored(spec: JobSpec, data: unknown): Promise<unknown> {
  const { text } = await checkData(spec.data, data, Infinity, `${spec.name}: data`);
  return ((await spec.data['~standard'].validate(parseData(text))) as { value: unknown }).value;
}

function runningJob({ name, queue = 'default' }: JobSpec, { attempt = 1 }: RunJobOptions): RunningJob {
  return { id: newId(), name, queue, attempt, dueAt: new Date() };
}

async function callHandler(job: Job, argument: unknown, options: RunJobOptions): Promise<unknown> {
  const { name, '~spec': spec } = job;
  const steps = new LoneSteps(name);
  let hasCalledSnooze = false;
  const context: JobContext = {
    job: runningJob(spec, options),
    signal: options.signal ?? new AbortController().signal,
    log: options.log ?? quietLogger,
    services: (options.services ?? {}) as Services,
    queue: options.queue ?? createTestQueue(),
    progress(value) {
      if (spec.batch) throw notInBatch(name, 'progress');
      toPlainJson(value ?? null, Infinity, `${name}: progress`);
      return options.progress?.(value) ?? Promise.resolve();
    },
    async completeWithin(transaction) {
      if (spec.batch) throw notInBatch(name, 'completeWithin');
      checkTransaction(transaction, 'completeWithin');
    },
    step: steps.step,
    snooze(wait, options) {
      hasCalledSnooze = true;
      return snooze(wait, options);
    },
  };
  if (spec.batch)
    Object.defineProperty(context, 'step', {
      enumerable: false,
      get(): never {
        throw notInBatch(name, 'step');
      },
    });
  const result = await steps
    .around(async () => job['~handle']!(argument, context))
    .catch((thrown: unknown) =>
      Promise.reject(isSnooze(thrown) ? unreturnedSnooze(name) : (thrown as Error)),
    );
  if (hasCalledSnooze && !isSnooze(result)) throw unreturnedSnooze(name);
  return result;
}
