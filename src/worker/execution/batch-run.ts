import { sharedCarried } from '../../job/carry.js';
import type { BatchItem } from '../../job/context.js';
import { lastFailure, type JobMeta } from '../../job/meta.js';
import type { JobHeader } from '../../store/jobs.js';
import type { Route } from './routes.js';
import { infoOf, Run } from './run.js';

/** One call of `handleBatch`. It holds a slot and has a signal and a timeout, while its jobs keep their own runs. */
export class BatchRun extends Run {
  readonly members: readonly Run[];
  /** What `fail` was given for each, and whether the call had been aborted by then. */
  readonly failures = new Map<Run, { error: unknown; wasAborted: boolean }>();
  onEnded: (() => void) | undefined;

  constructor(members: readonly Run[]) {
    super(members[0]!.job, members[0]!.route);
    this.members = members;
    this.meta = { ...this.meta, carried: sharedCarried(members.map(({ meta }) => meta.carried)) };
    const items = members.map((member): BatchItem<unknown> => ({
      data: member.data,
      job: infoOf(member),
      fail: (error) => void this.failures.set(member, { error, wasAborted: this.abortedBy !== undefined }),
    }));
    this.data = items;
    // A cancel of one job is no reason to stop work on the others.
    let held = members.length;
    for (const member of members) member.onLost = () => --held === 0 && this.lose();
  }

  /** Passes on to a job what has happened to the call, unless its own try had failed before. */
  shareWith(member: Run): void {
    const failed = this.failures.get(member);
    if (failed && !failed.wasAborted) return;
    member.hasCalledSnooze = this.hasCalledSnooze;
    member.sharesError = this.members.length > 1 && !failed;
    member.wasCutShort = this.wasCutShort;
    if (this.abortedBy) member.abort(this.abortedBy, this.abortReason!);
  }
}

export function runsAlone(job: JobHeader, meta: JobMeta, route: Route | undefined): boolean {
  // The id of a job that was cancelled may still stand for the permits of its old batch.
  const mayHoldPermits = meta.history?.mayStillRun === true && route?.spec.concurrency !== undefined;
  return mayHoldPermits || mayBeLastTry(job, meta, route);
}

/** Whether a job would be given up on if its next try failed. No other job must be able to fail such a try. */
function mayBeLastTry({ attempts }: JobHeader, meta: JobMeta, route: Route | undefined): boolean {
  const { tries = Infinity, retryFor } = route?.policy ?? {};
  const hasLostWorker = lastFailure(meta)?.reason === 'worker-died' && attempts > 1;
  return attempts + 1 >= tries || hasLostWorker || (retryFor !== undefined && attempts > 0);
}
