import type { Backend } from '../../enqueue/backend.js';
import type { Job } from '../../job/job.js';
import { UNREADABLE_FOR } from '../../job/unreadable.js';
import { stepAside } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import { messageOf, StoreUnavailableError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { repeat, type Repeating } from '../../support/repeat.js';
import { Inbox } from './inbox.js';
import { Relay, type Relayed } from './relay.js';
import { OUTBOX_QUEUE, sourcesOf } from './rows.js';

/** Leaves the outbox to the relay that is ahead. */
const OVERTAKEN_PAUSE = 250;
const MOST_NAMES_LOGGED = 100;

export interface RelayHost {
  backend: Backend;
  jobs: ReadonlyMap<string, Job>;
  log: Logger;
}

/** A worker's relay. Its trouble is logged apart from the store's, since jobs go on running without the outbox. */
export class Relaying {
  readonly #outbox: Store;
  readonly #isStore: boolean;
  readonly #relay: Relay;
  readonly #log: Logger;
  readonly #onMoved: () => void;
  readonly #unknown = new Set<string>();
  #moving: Promise<unknown> = Promise.resolve();
  #trouble: string | undefined;

  static allOf(host: RelayHost, onMoved: () => void): Relaying[] {
    return sourcesOf(host.backend).map((source) => new Relaying(source, host, onMoved));
  }

  private constructor(outbox: Store, { backend, jobs, log }: RelayHost, onMoved: () => void) {
    this.#outbox = outbox;
    this.#isStore = outbox === backend.store;
    this.#relay = new Relay(
      outbox,
      backend.store,
      new Inbox(backend, jobs, UNREADABLE_FOR, this.#noteUnknown),
    );
    this.#log = log;
    this.#onMoved = onMoved;
  }

  start(sleep: number): Pick<Repeating, 'stop'> {
    const pauses = { moved: 0, overtaken: Math.min(OVERTAKEN_PAUSE, sleep), empty: sleep };
    const loop = repeat(async () => pauses[await this.#moveBatch()], this.#report);
    // On SQLite every job of the store would wake it.
    const unwatch = this.#isStore ? undefined : this.#outbox.watch?.([OUTBOX_QUEUE], loop.wake);
    return {
      stop() {
        unwatch?.();
        return loop.stop();
      },
    };
  }

  get #name(): string {
    return this.#isStore ? 'inbox' : 'outbox';
  }

  async empty(): Promise<void> {
    for (let relayed, refusals = 0; (relayed = await this.#moveBatch()) !== 'empty';)
      if (relayed === 'overtaken') await stepAside(++refusals);
  }

  /** One at a time, so that `empty` does not miss what another round is about to add. */
  #moveBatch(): Promise<Relayed> {
    const moving = this.#moving.then(async () => {
      const relayed = await this.#relay.moveBatch();
      if (this.#trouble !== undefined) this.#log.info(`Jobs move from the ${this.#name} again.`);
      this.#trouble = undefined;
      if (relayed !== 'empty') this.#onMoved();
      return relayed;
    });
    this.#moving = moving.catch(() => {});
    return moving;
  }

  readonly #noteUnknown = (job: string): void => {
    if (this.#unknown.has(job) || this.#unknown.size >= MOST_NAMES_LOGGED) return;
    this.#unknown.add(job);
    this.#log.warn(
      { job, reason: 'unknown-job' },
      'This worker does not know the job of an inbox row. It is left for another worker, and fails after 15 minutes.',
    );
  };

  readonly #report = (error: unknown): void => {
    // The workers report the store's outages.
    if (this.#isStore && error instanceof StoreUnavailableError) return;
    const message = messageOf(error);
    if (message !== this.#trouble) this.#log.warn(`Jobs are waiting in the ${this.#name}. ${message}`);
    this.#trouble = message;
  };
}
