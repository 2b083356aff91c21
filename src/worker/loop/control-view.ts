import { CONTROL_RECORD, parseControl } from '../../features/control/control.js';
import type { Take } from '../../store/contract.js';
import type { Runtime } from '../runtime/runtime.js';

/** How often a worker that takes nothing looks for a cancel or a resume. */
const LOOK_EVERY = 500;

/**
 * A worker's copy of the control record, which lists the paused queues and says when running jobs are cancelled.
 * The store refuses a take whose copy is out of date, so a busy worker needs no reads to stay current.
 */
export class ControlView {
  /** The worker's queues that are not paused. */
  open: readonly string[];
  onlyIf: Take['onlyIf'];
  cancelsUntil = 0;
  readonly #runtime: Runtime;
  readonly #queues: readonly string[];
  #seenAt = 0;

  constructor(runtime: Runtime, queues: readonly string[]) {
    this.#runtime = runtime;
    this.open = this.#queues = queues;
    this.onlyIf = runtime.backend.has('records') ? { ...CONTROL_RECORD, value: null } : undefined;
  }

  /** Notes what a take that was sent at that time has shown. */
  noteTake(sentAt: number, isCurrent: boolean): void {
    this.#seenAt = isCurrent ? Math.max(this.#seenAt, sentAt) : -Infinity;
  }

  get isOutdated(): boolean {
    return this.#seenAt === -Infinity;
  }

  /** An idle worker has no job to cancel, so it only looks while one of its queues is paused. */
  dueIn(now: number, isIdle: boolean): number {
    const matters = this.onlyIf && (!isIdle || this.open.length < this.#queues.length);
    return matters ? this.#seenAt + LOOK_EVERY - now : Infinity;
  }

  /** Answers whether it has changed. */
  async read(): Promise<boolean> {
    const [value = null] = (await this.#runtime.store.read({ records: [CONTROL_RECORD] })).records;
    // From the answer, or the looks at a slow store would leave no time for writes.
    this.#seenAt = performance.now();
    if (value === this.onlyIf?.value) return false;
    const { paused, cancelsUntil = 0 } = parseControl(value);
    this.cancelsUntil = cancelsUntil;
    this.open = this.#queues.filter((queue) => !paused.includes(queue));
    this.onlyIf = { ...CONTROL_RECORD, value };
    return true;
  }
}
