import { Journal } from '../../features/steps/records.js';
import { JobLost, Replay, type StepHost } from '../../features/steps/replay.js';
import { createStep } from '../../features/steps/step.js';
import { notInBatch } from '../../job/batch-refusals.js';
import type { JobContext } from '../../job/context.js';
import { keepingLines, LINES_KEPT, type StoredLine } from '../../job/kept-log.js';
import { readMeta } from '../../job/meta-text.js';
import { toPlainJson } from '../../job/plain-json.js';
import { signalSchema } from '../../job/signals.js';
import type { JobEvent } from '../../lifecycle/events.js';
import { moveFor } from '../../lifecycle/machine.js';
import { logRecord } from '../../lifecycle/move.js';
import type { Read, Snapshot } from '../../store/contract.js';
import { hasUnopenedSteps } from '../../store/encryption/codec.js';
import { isSealed } from '../../store/encryption/keyring.js';
import { hasEnded } from '../../store/jobs.js';
import { deferred, never } from '../../support/async.js';
import { StoreUnavailableError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { pauseAfter } from '../../support/repeat.js';
import { sleep } from '../../support/timers.js';
import type { Runtime } from '../runtime/runtime.js';
import { Pause } from './outcome.js';
import { logFieldsOf, type Run } from './run.js';
import { leaveForKeyHolders } from './start-check.js';

/** What a try needs of its worker. */
export interface TryHost {
  readonly runtime: Runtime;
  /** How many more jobs the worker could start now. */
  readonly free: number;
  /** See `StepHost.lendSlot` and `reclaimSlot`. */
  lend(run: Run): boolean;
  reclaim(run: Run): boolean;
  /** Has the run's move written with the worker's next batch. */
  submit(run: Run): void;
}

/**
 * Writes an event that leaves the job running. A run's writes go one at a time, and its outcome after them, so
 * `event` is only called when its turn has come. Nothing is written for a run that is lost.
 */
export function writeWhileRunning(run: Run, host: TryHost, event: () => JobEvent): Promise<void> {
  const written = (run.writes ?? Promise.resolve()).then(async () => {
    const move = moveFor(run, event(), host.runtime.clock)!;
    if (run.isLost || run.isOver) return;
    const { promise } = (run.moveWritten = deferred());
    run.move = move;
    host.submit(run);
    await promise;
    // `adoptCommittedEnd` may have replaced the move meanwhile.
    const { status, transition } = run.move;
    if (status !== 'applied') return;
    const { meta = run.meta, ...fields } = transition.set!;
    run.meta = meta;
    Object.assign(run.job, fields);
  });
  run.writes = written.catch(() => {});
  return written;
}

/** Values that come faster than they can be written replace each other. */
export function progressOf(run: Run, host: TryHost): JobContext['progress'] {
  const { backend, outage } = host.runtime;
  let latest: string;
  let next: Promise<void> | undefined;
  return (value) => {
    if (run.route!.spec.batch) throw notInBatch(run.job.name, 'progress');
    backend.storeFor('progress', 'records');
    latest = toPlainJson(value ?? null, backend.maxDataSize, `${run.job.name}: progress`).text;
    const written = (next ??= writeWhileRunning(run, host, () => {
      next = undefined;
      return { type: 'progressReported', value: latest };
    }).catch(outage.report));
    // After `completeWithin` the handler's own transaction has the job locked, so waiting would deadlock.
    return run.completionTokens ? Promise.resolve() : outage.unlessDown(written);
  };
}

/** With `keepLog`, lines are written as progress is, after those of earlier tries. */
export function logOf(run: Run, host: TryHost): Logger {
  const { log, clock, outage } = host.runtime;
  const logger = log.child(logFieldsOf(run));
  if (!run.route!.spec.keepLog) return logger;
  let lines: StoredLine[] = [];
  let earlier: Promise<void> | undefined;
  let isQueued = false;
  const readEarlier = async (): Promise<void> => {
    const { records } = await readPatiently(run, host, { records: [logRecord(run.job.id)] });
    const stored = records[0] && !isSealed(records[0]) ? records[0] : '[]';
    lines = [...(JSON.parse(stored) as StoredLine[]), ...lines].slice(-LINES_KEPT);
  };
  return keepingLines(logger, (line) => {
    if (lines.push({ at: clock.now(), attempt: run.job.attempts, ...line }) > LINES_KEPT) lines.shift();
    if (isQueued) return;
    isQueued = true;
    earlier ??= run.writes = Promise.all([run.writes, readEarlier().catch(outage.report)]).then(() => {});
    writeWhileRunning(run, host, () => {
      isQueued = false;
      return { type: 'logged', value: JSON.stringify(lines) };
    }).catch(outage.report);
  });
}

/** Waits out an outage, which must not cost the job a try or the lines that it has logged before. */
async function readPatiently(run: Run, { runtime }: TryHost, read: Read): Promise<Snapshot> {
  for (let failures = 1; ; failures++) {
    try {
      return await runtime.store.read(read);
    } catch (error) {
      if (!(error instanceof StoreUnavailableError) || run.abortedBy) throw error;
      runtime.outage.report(error);
      await sleep(pauseAfter(failures));
    }
  }
}

export function stepsOf(run: Run, host: TryHost): JobContext['step'] {
  const { backend } = host.runtime;
  if (run.route!.spec.batch) throw notInBatch(run.job.name, 'step');
  backend.storeFor(`${run.job.name}: step`, 'records');
  const stepHost = stepHostOf(run, host);
  return createStep(stepHost, (run.replay = new Replay(stepHost)), backend);
}

async function orderedLanesOf(run: Run, host: TryHost): Promise<Map<string, string>> {
  const lanes = new Map<string, string>();
  for (let [{ limits, parent }, holder] = [run.meta, 'this job']; ;) {
    if (limits?.isOrdered) lanes.set(limits.lane, holder);
    const above = parent && (await readPatiently(run, host, { headers: [parent.id] })).headers[0];
    if (!above || hasEnded(above)) return lanes;
    ({ limits, parent } = readMeta(above));
    holder = `its ancestor ${above.name}`;
  }
}

function stepHostOf(run: Run, host: TryHost): StepHost {
  const { clock } = host.runtime;
  const { job, meta } = run;
  const { timeout, retryFor } = run.route!.policy;
  const fromStore = <Answer>(call: Promise<Answer>): Promise<Answer> =>
    run.timeout?.waitForStore(call) ?? call;
  return {
    jobId: job.id,
    jobName: job.name,
    signalSchema: (name) => signalSchema(run.route!.spec, name),
    tags: meta.tags,
    revivals: meta.history?.revivals ?? 0,
    orderedLanes: () => fromStore(orderedLanesOf(run, host)),
    // A cancel that crosses a job's first step writes the meta that it has read, which has no sign of that step.
    mayHaveKeptSteps: (meta.steps ?? meta.history) !== undefined,
    timeout,
    hasFreeSlot: () => host.free > 0,
    lendSlot: () => host.lend(run),
    reclaimSlot: () => host.reclaim(run),
    whyAborted: () =>
      run.abortReason && { reason: run.abortReason, isShutdown: run.abortedBy === 'interrupted' },
    checkFinished() {
      if (run.mayBeCutShort) throw run.abortReason!;
    },
    now: () => clock.now(),
    after: (delay) => clock.after(delay),
    pause: (waits) => run.resolve(new Pause({ type: 'paused', waits })),
    fail: (error) => run.reject(error),

    async readJournal(only) {
      const read = only ? { records: only } : { groups: [{ group: job.id, prefix: '' }] };
      const { groups, records } = await fromStore(readPatiently(run, host, read));
      const found = groups[0] ?? new Map<string, string>();
      for (const [index, value] of records.entries()) if (value !== null) found.set(only![index]!.key, value);
      if (!hasUnopenedSteps(found)) return new Journal(job.id, found);
      // A step or a signal may have been written under a newer key than the job's data.
      run.resolve(new Pause(leaveForKeyHolders(run, clock.now(), host.runtime)));
      return never();
    },

    async save(records, { add = [], isFinished }) {
      const hasRetryFor = retryFor !== undefined;
      const event: JobEvent = { type: 'stepKept', records, add, isFinished, hasRetryFor };
      await fromStore(writeWhileRunning(run, host, () => event));
      if (run.isLost || run.isOver) throw new JobLost(run.abortReason?.message);
    },
  };
}
