import type { Job } from '../../job/job.js';
import { writeRecords } from '../../lifecycle/plans.js';
import { Writer } from '../../lifecycle/writer.js';
import type { Store } from '../../store/contract.js';
import type { RecordRef } from '../../store/records.js';
import { Dispatcher } from './dispatcher.js';
import { PERMIT_RECORDS } from './permits.js';

export const AUDIT_EVERY = 15_000;
const LANES_AT_ONCE = 500;
/** A long audit leaves the lock to the workers for this many times as long as it holds it. */
const PAUSE_PER_COST = 5;
const LONG_AUDIT: RecordRef = { group: '$permits', key: 'audit' };

/**
 * Looks at every lane and permit now and then. That is how a limit goes on after a crash in the middle of
 * a round or a row deleted by hand, and how waiting jobs meet the limits of a new deploy.
 */
export class Audit {
  readonly #store: Store;
  readonly #jobs: ReadonlyMap<string, Job>;
  #after = '';

  constructor(store: Store, jobs: ReadonlyMap<string, Job>) {
    this.#store = store;
    this.#jobs = jobs;
  }

  /** Looks at the next lanes, and answers with the time until it should go on. */
  async step(): Promise<number> {
    const [store, startedAt, isFirst] = [this.#store, performance.now(), this.#after === ''];
    const { laneNames, records, now } = await store.read({
      laneNames: { after: this.#after, limit: LANES_AT_ONCE },
      records: [LONG_AUDIT, ...PERMIT_RECORDS],
    });
    const [claim = null, ...permits] = records;
    const dispatcher = new Dispatcher({ jobs: this.#jobs });
    dispatcher.checksAllPermits = isFirst && permits.some((stored) => stored !== null);
    dispatcher.recheck(laneNames);
    await dispatcher.settle(new Writer(store, [dispatcher]));

    // Of all the processes, one at a time goes past the first lanes.
    const expiresAt = now + AUDIT_EVERY;
    const goesOn =
      laneNames.length === LANES_AT_ONCE &&
      (!isFirst || claim === null || Number(claim) <= now) &&
      (await writeRecords(store, [{ ...LONG_AUDIT, expect: claim, value: String(expiresAt), expiresAt }]));
    this.#after = goesOn ? laneNames.at(-1)! : '';
    return goesOn ? Math.min(PAUSE_PER_COST * (performance.now() - startedAt), AUDIT_EVERY / 2) : AUDIT_EVERY;
  }
}
