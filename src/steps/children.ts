import type { Store } from '../store/contract.js';
import type { StoredJob } from '../store/jobs.js';
import { chunks } from '../support/async.js';
import { idInSeries } from '../support/ids.js';
import { hasChildren, isFailure, Journal } from './records.js';

const AT_ONCE = 500;

/** The stored children of these jobs that have not completed, a batch at a time. */
export async function* unfinishedChildren(
  store: Store,
  parents: readonly string[],
): AsyncGenerator<StoredJob[]> {
  if (parents.length === 0 || !store.capabilities.includes('records')) return;
  const { groups } = await store.read({ groups: parents });
  const ids = parents.flatMap((parent, index) => {
    const journal = new Journal(parent, groups[index]!);
    return journal
      .steps()
      .filter(hasChildren)
      .flatMap((step) =>
        journal
          .endings(step)
          .flatMap((ending, child) => (!ending || isFailure(ending) ? idInSeries(step.series, child) : [])),
      );
  });
  for (const some of chunks(ids, AT_ONCE))
    yield (await store.read({ jobs: some })).jobs.filter((job) => job !== null);
}
