import { openStore } from '../config/open-store.js';
import { projectRoot } from '../config/project.js';
import type { Settings } from '../config/settings.js';
import type { JobSpec } from '../job/spec.js';
import { ALL_CAPABILITIES, type Capability, type Store } from '../store/contract.js';
import { encrypted } from '../store/encryption/encrypted-store.js';
import { isInMemory } from '../store/in-memory.js';
import { DrayqError } from '../support/errors.js';
import { defaultLogger, neverThrowing, type Logger } from '../support/logger.js';
import { disconnectOlderQueues, noteOpenQueue } from './open-queues.js';
import type { PushSettings } from './prepare.js';
import { SharedWrites } from './shared-writes.js';

const NEEDS: readonly [option: keyof JobSpec, capability: Capability][] = [
  ['unique', 'unique'],
  ['debounce', 'unique'],
  ['keep', 'inspect'],
  ['keepLog', 'records'],
  ['rateLimit', 'lanes'],
  ['concurrency', 'lanes'],
  ['fair', 'lanes'],
  ['batch', 'lanes'],
];

export interface BackendOptions {
  /** The project's folder, where it is known. */
  root?: string;
  /** Milliseconds that pass as the store's clock does. */
  elapsed?: () => number;
}

/** What all parts of one queue share: its settings, and its store, opened at first use. */
export class Backend implements PushSettings {
  readonly settings: Settings;
  readonly queue: string;
  readonly maxDataSize: number;
  readonly carry: Settings['carry'];
  readonly encryption: Settings['encryption'];
  readonly elapsed: () => number;
  readonly writes = new SharedWrites(() => this.store);
  readonly #root: () => string;
  /** The store and the outbox may be one object, and then have to stay one. */
  readonly #encrypted = new WeakMap<Store, Store>();
  #store: Store | undefined;
  #outbox: Store | undefined;
  #logger: Promise<Logger> | undefined;
  #noteClosed: (() => void) | undefined;
  #isNew = true;
  #workers = 0;

  constructor(settings: Settings, { root, elapsed = () => performance.now() }: BackendOptions = {}) {
    this.settings = settings;
    this.queue = settings.queue;
    this.maxDataSize = settings.maxDataSize;
    this.carry = settings.carry;
    this.encryption = settings.encryption;
    this.elapsed = elapsed;
    this.#root = () => root ?? projectRoot();
  }

  get root(): string {
    return this.#root();
  }

  get store(): Store {
    return this.#store ?? this.#open();
  }

  /** Tells this store from any other. */
  get address(): string {
    return [this.store.description, this.settings.schema, this.settings.prefix].join(' ');
  }

  get outbox(): Store | undefined {
    return 'outbox' in this.settings
      ? (this.#outbox ??= this.#withEncryption(openStore(this.settings, 'outbox', this.#root)))
      : undefined;
  }

  logger(): Promise<Logger> {
    const { logger } = this.settings;
    return (this.#logger ??= logger ? Promise.resolve(neverThrowing(logger)) : defaultLogger());
  }

  has(capability: Capability): boolean {
    return this.store.capabilities.includes(capability);
  }

  /** The store, if it can do what the feature needs. */
  storeFor(feature: string, capability: Capability): Store {
    if (this.has(capability)) return this.store;
    throw new DrayqError(
      `${feature} needs a store with the ${capability} capability, which ${this.store.description} lacks. Do without it, or use another store.`,
    );
  }

  checkSupport(job: JobSpec, priority = job.priority): void {
    if (this.store.capabilities.length >= ALL_CAPABILITIES.length) return;
    const { settings } = this;
    if ([settings, ...settings.supervisors.values()].some(({ keep }) => keep))
      this.storeFor('config: keep', 'inspect');
    if (priority) this.storeFor(`${job.name}: priority`, 'order');
    if (job.unique?.for) this.storeFor(`${job.name}: unique.for`, 'lanes');
    for (const [option, capability] of NEEDS)
      if (job[option]) this.storeFor(`${job.name}: ${option}`, capability);
  }

  /** For a worker, which holds on to the store and watches it. Gives the function that ends this. */
  keepConnected(): () => void {
    this.#workers++;
    return () => void this.#workers--;
  }

  /** A later use opens the stores again. */
  async close(): Promise<void> {
    await this.writes.flush();
    await this.#disconnect();
  }

  #open(): Store {
    const given = openStore(this.settings, 'store', this.#root);
    const store = (this.#store = this.#withEncryption(given));
    // A store in memory has no connection, and may lose its jobs when it is closed.
    if (isInMemory(store)) return store;
    const isWorking = (): boolean => this.#workers > 0;
    this.#noteClosed = noteOpenQueue(this.address, {
      store: given,
      isWorking,
      disconnect: () => this.writes.flush().then(() => (isWorking() ? undefined : this.#disconnect())),
    });
    // Not when it reconnects, or queues that are all in use would keep disconnecting each other.
    if (this.#isNew) disconnectOlderQueues(this.address);
    this.#isNew = false;
    return store;
  }

  #withEncryption(store: Store): Store {
    if (!this.encryption) return store;
    if (!this.#encrypted.has(store)) this.#encrypted.set(store, encrypted(store, this.encryption));
    return this.#encrypted.get(store)!;
  }

  async #disconnect(): Promise<void> {
    this.#noteClosed?.();
    const stores = [this.#store, this.#outbox];
    this.#store = this.#outbox = undefined;
    await Promise.all(stores.map(async (store) => store?.close()));
  }
}
