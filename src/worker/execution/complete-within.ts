// A handler's transaction marks its job as completed under a new token. The worker is not told of the commit.
// It finds out when a move under the old token is refused, and then finishes the job as any other. If it dies
// first, the next worker to take the job finds the mark and does that in place of starting it.
// A transaction's cancel of a running job reaches its worker in the same way.
import { notInBatch } from '../../job/batch-refusals.js';
import type { JobContext } from '../../job/context.js';
import { readMeta } from '../../job/meta-text.js';
import { toPlainJson } from '../../job/plain-json.js';
import type { JobEvent } from '../../lifecycle/events.js';
import { moveFor } from '../../lifecycle/machine.js';
import type { JobHeader } from '../../store/jobs.js';
import { notHeld, type Completion } from '../../transactions/complete.js';
import type { Runtime } from '../runtime/runtime.js';
import { eventForResult } from './outcome.js';
import { logFieldsOf, type Run } from './run.js';

export function completeWithinOf(run: Run, runtime: Runtime): JobContext['completeWithin'] {
  const check = (result: unknown): Completion => {
    if (run.route!.spec.batch) throw notInBatch(run.job.name, 'completeWithin');
    if (run.isLost || run.isOver) throw notHeld(run.job);
    // After the commit it would be too late to refuse it.
    if (result !== undefined) toPlainJson(result, runtime.backend.maxDataSize, `${run.job.name}: result`);
    const marked = (token: string): void => void (run.completionTokens = [run.job.token, token]);
    const event = eventForResult(run, result, runtime) as JobEvent<'returned'>;
    return { job: run.job, event, marked };
  };
  return (transaction, result) => runtime.queue.completeJob(transaction, () => check(result));
}

/** Whether the job is still the run's, under the token that a transaction's mark has given it. */
export function isMarkedUnder(run: Run, current: JobHeader | null | undefined): current is JobHeader {
  if (!current || current.worker !== run.job.worker) return false;
  const end = readMeta(current).committedEnd;
  if (end?.as === 'cancelled') return end.heldUnder === run.job.token && !run.isLost;
  return end !== undefined && current.token === run.completionTokens?.[1];
}

/** For a move that was refused as stale. If a transaction's mark is why, the run goes on from that. */
export function adoptCommittedEnd(run: Run, { clock, log }: Runtime): boolean {
  const { current, event } = run.move!;
  if (!isMarkedUnder(run, current)) return false;
  const meta = readMeta(current);
  Object.assign(run.job, current);
  run.meta = meta;
  run.move = moveFor(run, event, clock);
  if (event.type === 'tryFailed' && meta.committedEnd!.as === 'completed')
    log.warn(
      { ...logFieldsOf(run), err: event.failure.error },
      'The handler threw after its transaction had completed the job.',
    );
  return true;
}
