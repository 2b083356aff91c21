import type { Store } from '../../store/contract.js';
import type { JobHeader } from '../../store/jobs.js';
import { idInSeries } from '../../support/ids.js';
import { stepRecord, TALLY_PREFIX, type ChildrenState } from './records.js';

const AT_ONCE = 500;

/** The stored children of these jobs, a batch at a time. It reads no step's result and no child's data. */
export async function* childrenOf(store: Store, parents: readonly string[]): AsyncGenerator<JobHeader[]> {
  if (parents.length === 0) return;
  const steps = await stepsWithChildren(store, parents);
  const records = parents.flatMap((parent, index) => steps[index]!.map((key) => stepRecord(parent, key)));
  if (records.length === 0) return;
  const ids: string[] = [];
  const read = async (): Promise<JobHeader[]> =>
    (await store.read({ headers: ids.splice(0) })).headers.filter((job) => job !== null);
  for (const stored of (await store.read({ records })).records) {
    const { series, count } = JSON.parse(stored ?? '{}') as ChildrenState;
    for (let index = 0; index < count; index++)
      if (ids.push(idInSeries(series, index)) === AT_ONCE) yield await read();
  }
  if (ids.length > 0) yield await read();
}

/** For each of these jobs, the keys of its steps that have children. */
export async function stepsWithChildren(store: Store, parents: readonly string[]): Promise<string[][]> {
  const { groups } = await store.read({ groups: parents.map((group) => ({ group, prefix: TALLY_PREFIX })) });
  return groups.map((tallies) => [...tallies.keys()].map((key) => key.slice(TALLY_PREFIX.length)));
}
