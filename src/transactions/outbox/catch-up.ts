// What a transaction has committed counts from then on, whether or not it has been moved or released yet.
// So a call whose result depends on it moves the outbox itself, and waits for the jobs that its queue holds.
import { jobsAtHand } from '../../config/jobs-at-hand.js';
import type { Backend } from '../../enqueue/backend.js';
import { holdsOf } from '../held/holds.js';
import { Inbox } from './inbox.js';
import { Relay } from './relay.js';
import { sourcesOf } from './rows.js';

/** Moves what has been committed so far. */
export async function catchUp(backend: Backend): Promise<void> {
  await holdsOf(backend)?.catchUp();
  // Only a worker may decide that nobody knows a job.
  const inbox = new Inbox(backend, jobsAtHand(backend.settings), Infinity);
  for (const source of sourcesOf(backend)) await new Relay(source, backend.store, inbox).catchUp();
}

/** Calls share the next catch-up, since the one under way may have looked too early for them. */
export class SharedCatchUps {
  readonly #backend: Backend;
  #next: Promise<void> | undefined;
  #last: Promise<void> = Promise.resolve();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** Whether a job can be committed and not yet in the store. */
  get hasOutbox(): boolean {
    return 'outbox' in this.#backend.settings && this.#backend.has('records');
  }

  /** Whether a push or a cancel can be committed and not yet in force. */
  get mayBeBehind(): boolean {
    return this.hasOutbox || holdsOf(this.#backend) !== undefined;
  }

  next(): Promise<void> {
    if (this.#next) return this.#next;
    this.#next = this.#last.then(() => {
      this.#next = undefined;
      return catchUp(this.#backend);
    });
    this.#last = this.#next.catch(() => {});
    return this.#next;
  }

  /** Resolves once all who wait have gone on. */
  flush(): Promise<void> {
    return this.#last;
  }
}
