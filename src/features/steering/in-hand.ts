// A job is cancelled before its children, and from then on its filter may no longer find it. So a call notes the
// parents that it has in hand. If it is cut short, the next call with that filter finishes them.
import { CANCELLED_KEPT_FOR } from '../../lifecycle/machine.js';
import { writeRecords } from '../../lifecycle/plans.js';
import type { Store } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import { newId } from '../../support/ids.js';
import { digest } from '../../support/text.js';
import { among, isCancelled, mayHaveChildren, type IsMeant, type Stop } from './actions.js';
import type { Filter } from './filter.js';

const GROUP = '$in-hand';

export class ParentsInHand {
  readonly #store: Store;
  readonly #stop: Stop;
  readonly #prefix: string;
  readonly #expiresAt: number;

  constructor(store: Store, verb: string, stop: Stop, { tag, job, queue, state }: Filter, now: number) {
    this.#store = store;
    this.#stop = stop;
    this.#prefix = digest(verb, tag ?? '', job ?? '', queue ?? '', state ?? '');
    this.#expiresAt = now + CANCELLED_KEPT_FOR;
  }

  readonly stop: Stop = async (store, jobs, isMeant) => {
    const parents = jobs.filter(mayHaveChildren).map(({ id }) => id);
    if (parents.length === 0) return this.#stop(store, jobs, isMeant);
    const record = { group: GROUP, key: `${this.#prefix}${newId()}` };
    await writeRecords(store, [{ ...record, value: JSON.stringify(parents), expiresAt: this.#expiresAt }]);
    const count = await this.#stop(store, jobs, isMeant);
    await writeRecords(store, [{ ...record, value: null }]);
    return count;
  };

  /** Answers with how many of the jobs that were meant it has stopped. */
  async finishEarlierCalls(isMeant: IsMeant): Promise<number> {
    const store = this.#store;
    const { groups } = await store.read({ groups: [{ group: GROUP, prefix: this.#prefix }] });
    let count = 0;
    for (const [key, ids] of groups[0]!) {
      const { headers } = await store.read({ headers: JSON.parse(ids) as string[] });
      const parents = headers.filter((job): job is JobHeader => job !== null && isCancelled(job));
      const wasInHand = among(parents);
      count += await this.#stop(
        store,
        parents,
        (job) => (wasInHand(job) && isCancelled(job)) || isMeant(job),
      );
      await writeRecords(store, [{ group: GROUP, key, value: null }]);
    }
    return count;
  }
}
