import { moveFor } from '../../lifecycle/machine.js';
import type { Move } from '../../lifecycle/move.js';
import { pauseAfterRefusals } from '../../lifecycle/plans.js';
import { UnstorableError } from '../../support/errors.js';
import { pauseAfter } from '../../support/repeat.js';
import { announce } from '../execution/announce.js';
import { adoptCommittedEnd } from '../execution/complete-within.js';
import { withoutText } from '../execution/outcome.js';
import { logFieldsOf, type Run } from '../execution/run.js';
import type { Runtime } from '../runtime/runtime.js';

const IGNORED =
  'The job was cancelled or its lease was lost while it ran, so the return of its handler is ignored.';

export function movesOf(runs: readonly Run[]): Move[] {
  return runs.map(({ move }) => move!);
}

function isLost(run: Run): boolean {
  return run.isLost;
}

/** The runs whose moves a worker has yet to write. Nothing is let go until the store has answered for it. */
export class PendingWrites {
  readonly #runtime: Runtime;
  readonly #release: (run: Run) => void;
  #ready: Run[] = [];
  /** Their moves were refused, and wait until that time of `performance.now()`. */
  #paused: { run: Run; until: number }[] = [];

  /** `release` is called for each run that the worker is done with. */
  constructor(runtime: Runtime, release: (run: Run) => void) {
    this.#runtime = runtime;
    this.#release = release;
  }

  get size(): number {
    return this.#ready.length + this.#paused.length;
  }

  dueIn(now: number): number {
    return this.#ready.length > 0
      ? 0
      : this.#paused.reduce((first, { until }) => Math.min(first, until - now), Infinity);
  }

  add(run: Run): void {
    if (run.isLost && run.isOver) this.#reportEnd(run);
    else this.#ready.push(run);
  }

  /** The runs for the next batch. Each has to be given to `settle` afterwards. */
  nextBatch(now: number): Run[] {
    let runs = this.#ready;
    this.#ready = [];
    if (this.#paused.length > 0) {
      for (const { run, until } of this.#paused) if (until <= now) runs.push(run);
      this.#paused = this.#paused.filter(({ until }) => until > now);
    }
    // The worker may have taken a lost job again, and a batch has one move for each job.
    if (runs.some(isLost)) {
      const latest = new Map(runs.map((run) => [run.job.id, run]));
      this.#ready = runs.filter((run) => latest.get(run.job.id) !== run);
      runs = [...latest.values()];
    }
    return runs;
  }

  /** The runs that are ready, if all of them can join a batch that has `runs`. Each has to be given to `settle` too. */
  latecomers(runs: readonly Run[], fit: (moves: readonly Move[]) => boolean): Run[] | undefined {
    const ready = this.#ready;
    if (runs.some(isLost) || ready.some(isLost) || !fit(movesOf(ready))) return undefined;
    return ready.splice(0);
  }

  /** Acts on what has become of a run's move. */
  settle(run: Run): void {
    const { move, moveWritten } = run;
    const { status, event, error, isInDoubt } = move!;
    if (isInDoubt) move!.heldUntil = run.heldUntil;
    // Progress is not worth keeping a handler waiting through an outage.
    if (status === 'unwritten' && !(isInDoubt && event.type === 'progressReported'))
      return this.#pause(run, isInDoubt ? 0 : pauseAfterRefusals(++run.refusals));
    // An outcome has no handler to tell of the error, so it is logged and the move is tried again.
    if (status === 'declined' && !moveWritten) {
      const runtime = this.#runtime;
      move!.status = 'unwritten';
      runtime.outage.report(error);
      if (error instanceof UnstorableError)
        run.move = moveFor(run, withoutText(run, event, error, runtime), runtime.clock);
      return this.#pause(run, pauseAfter(++run.refusals));
    }
    run.refusals = 0;
    if (status === 'stale' && adoptCommittedEnd(run, this.#runtime)) return this.#pause(run, 0);
    if (status === 'stale') run.lose();
    if (moveWritten) {
      run.moveWritten = undefined;
      return status === 'declined' ? moveWritten.reject(error) : moveWritten.resolve();
    }
    if (status === 'stale') return this.#reportEnd(run);
    this.#release(run);
    announce(move!, this.#runtime, run.job.data, run);
  }

  #pause(run: Run, pause: number): void {
    if (pause > 0) this.#paused.push({ run, until: performance.now() + pause });
    else this.#ready.push(run);
  }

  /** Drops the outcome of a lost run, and writes only that its handler has ended, which a limit or a retry may wait for. */
  #reportEnd(run: Run): void {
    const { backend, clock, log } = this.#runtime;
    if (run.move!.event.type === 'returned' || run.wasCutShort) log.warn(logFieldsOf(run), IGNORED);
    if (!backend.has('records')) return this.#release(run);
    run.move = moveFor(run, { type: 'handlerEnded' }, clock);
    this.#ready.push(run);
  }
}
