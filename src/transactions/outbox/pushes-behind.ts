import type { Backend } from '../../enqueue/backend.js';
import type { Destination } from '../../enqueue/pusher.js';
import { hasOrder, mayOvertake } from '../../enqueue/shared-writes.js';
import type { NewJob } from '../../store/jobs.js';
import { FROM_INBOX } from '../cancel/unread-rows.js';
import type { SharedCatchUps } from './catch-up.js';
import { isDebounced } from './debounced-rows.js';

/**
 * Plain pushes. One with a key has to come after what transactions have committed, or a cancel that is held or
 * waits in the outbox would take it with the key's holder, and older data would replace its own.
 *
 * A unique push can be repeated, so it catches up only if it turns out to be a duplicate. A debounced one
 * cannot, since that would overwrite the pushes after it, so it catches up first. So does an ordered one, which
 * would pass the committed jobs of its key.
 */
export class PushesBehindOutbox implements Destination {
  readonly #backend: Backend;
  readonly #catchUps: SharedCatchUps;

  constructor(backend: Backend, catchUps: SharedCatchUps) {
    this.#backend = backend;
    this.#catchUps = catchUps;
  }

  write(jobs: readonly NewJob[]): Promise<string[]> {
    const { writes } = this.#backend;
    if (jobs.every(mayOvertake)) return writes.write(jobs);
    if (jobs.some((job) => isDebounced(job) || hasOrder(job)))
      return this.#catchUps.mayBeBehind ? this.#writeBehind(jobs) : writes.write(jobs);
    return writes.write(jobs).then((ids) => this.#repeatDoubtful(jobs, ids));
  }

  writeOne(job: NewJob): Promise<string> {
    return mayOvertake(job) ? this.#backend.writes.writeOne(job) : this.write([job]).then(([id]) => id!);
  }

  async #repeatDoubtful(jobs: readonly NewJob[], ids: string[]): Promise<string[]> {
    // In the store's own database, only the cancel of a row of the inbox is left for later.
    const isDoubtful = (index: number): boolean =>
      ids[index] !== jobs[index]!.id && (this.#catchUps.mayBeBehind || ids[index]!.endsWith(FROM_INBOX));
    const doubtful = [...jobs.keys()].filter(isDoubtful);
    if (doubtful.length === 0) return ids;
    const answers = await this.#writeBehind(doubtful.map((index) => jobs[index]!));
    for (const [place, index] of doubtful.entries()) ids[index] = answers[place]!;
    return ids;
  }

  #writeBehind(jobs: readonly NewJob[]): Promise<string[]> {
    return this.#catchUps.next().then(() => this.#backend.writes.write(jobs));
  }
}
