import type { Store } from '../../store/contract.js';
import { deferred, type Deferred } from '../../support/async.js';
import { StoreUnavailableError } from '../../support/errors.js';
import { saveEntries } from './changes.js';
import type { Definition } from './rows.js';

const MOST_ENTRIES = 250;
const MOST_DATA = 1024 * 1024;

interface Batch {
  /** By id. */
  definitions: Map<string, Definition>;
  dataLength: number;
  saved: Deferred;
}

/** Entries that are set while a save is under way share the next one, and are saved in the order of the calls. */
export class SharedSaves {
  readonly #store: () => Store;
  readonly #waiting: Batch[] = [];
  #isSaving = false;

  constructor(store: () => Store) {
    this.#store = store;
  }

  save(definition: Definition): Promise<void> {
    let batch = this.#waiting.at(-1);
    if (!batch || batch.definitions.size >= MOST_ENTRIES || batch.dataLength >= MOST_DATA)
      this.#waiting.push((batch = { definitions: new Map(), dataLength: 0, saved: deferred() }));
    batch.definitions.set(definition.id, definition);
    batch.dataLength += definition.job.data.length;
    if (!this.#isSaving) void this.#saveWaiting();
    return batch.saved.promise;
  }

  async #saveWaiting(): Promise<void> {
    this.#isSaving = true;
    for (let batch; (batch = this.#waiting.shift());) {
      try {
        await saveEntries(this.#store(), [...batch.definitions.values()]);
        batch.saved.resolve();
      } catch (error) {
        // Those in line would each wait out the same outage in turn.
        const behind = error instanceof StoreUnavailableError ? this.#waiting.splice(0) : [];
        for (const { saved } of [batch, ...behind]) saved.reject(error);
      }
    }
    this.#isSaving = false;
  }
}
