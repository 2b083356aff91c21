import { defineJob, unchecked } from 'drayq';
import type { Store } from 'drayq/store';
import { describe, expect, test, vi } from 'vitest';
import { openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

/** Its children go to a queue that no worker serves, so they stay until the test does something about them. */
const UNSERVED = { queue: 'unserved' };
const child = defineJob({ name: 'child', data: unchecked<number>(), handle: (n) => n });
const parent = defineJob({
  name: 'parent',
  data: unchecked<number>(),
  keep: '1h',
  priority: 5,
  async handle(count, { step }) {
    const outcomes = await step.allSettled('all', child, range(count), UNSERVED);
    return outcomes.map((each) => (each.status === 'fulfilled' ? each.value : each.reason.reason));
  },
});
const jobs = [parent, child];

const unserved = (store: Store) => store.list({ ...UNSERVED, state: 'pending', limit: 10_000, maxData: 0 });

async function deleteByHand(store: Store, rows: Awaited<ReturnType<typeof unserved>>) {
  const writes = [{ jobs: rows.map((job) => ({ job, set: null })) }];
  expect((await store.exchange({ writes })).refused).toEqual([]);
}

describe.each(storeKinds)('a child that is deleted by hand on %s', (kind) => {
  test('fails its parent, which frees its ordered and unique keys', async () => {
    const caller = defineJob({
      name: 'caller',
      data: unchecked<string>(),
      unique: { until: 'finished' },
      concurrency: { max: 1, ordered: true },
      handle: (task, { step }) => (task === 'calls' ? step.call('call', child, 1, UNSERVED) : undefined),
    });
    const { queue, store, drain, work, stateOf } = await openQueue(kind, { jobs: [caller, child] });
    const [first, second] = await queue.pushMany(caller, ['calls', 'follows']);
    await drain();
    expect([await stateOf(first), await stateOf(second)]).toEqual(['waiting', 'waiting']);
    await deleteByHand(store, await unserved(store));

    work();
    await expect.poll(() => stateOf(second)).toBe('gone');
    expect(await queue.find(first)).toMatchObject({
      state: 'failed',
      error: { message: expect.stringMatching(/step 'call': child .* \(cancelled\): .* was deleted/) },
    });
    expect(await queue.tryPush(caller, 'calls')).toMatchObject({ isDuplicate: false });
  });

  test('is not mistaken for the siblings that have ended, or that have yet to', async () => {
    const { queue, store, drain, stateOf } = await openQueue(kind, { jobs });
    const id = await queue.push(parent, 4);
    await drain();
    const children = await unserved(store);
    await deleteByHand(store, [children[1], children[3]]);
    await drain();
    expect(await stateOf(id)).toBe('waiting');

    await queue.work({ queues: ['unserved'], stopWhenEmpty: true });
    await drain();
    expect((await queue.find(id))!.result).toEqual([0, 'cancelled', 2, 'cancelled']);
  });

  test('is found behind more parents than one look reads, by processes that each look once', async () => {
    const { queue, store, drain, stateOf } = await openQueue(kind, { jobs });
    const ids = await queue.pushMany(
      parent,
      range(250).map(() => 1),
    );
    await drain(50);
    const children = await unserved(store);
    const isOf = (id: string) => (row) => JSON.parse(row.meta).parent.id === id;
    for (const id of [ids.at(-1)!, ids[0]]) {
      await deleteByHand(store, children.filter(isOf(id)));
      for (let looks = 0; looks < 2; looks++) await drain();
      expect(await stateOf(id)).toBe('completed');
    }
    expect(await queue.count({ state: 'waiting' })).toBe(248);
  });
});

test('more deleted children than one write reports all end', async () => {
  const { queue, store, drain } = await openQueue('memory', { jobs });
  const id = await queue.push(parent, 2500);
  await drain();
  await deleteByHand(store, await unserved(store));
  await drain();
  expect((await queue.find(id))!.result).toEqual(range(2500).map(() => 'cancelled'));
});

test('a child that completes while it is looked for keeps its result', async () => {
  const { queue, another, store, drain } = await openQueue('memory', { jobs });
  const id = await queue.push(parent, 2);
  await drain();
  const [row, deleted] = await unserved(store);
  await deleteByHand(store, [deleted]);
  const read = store.read.bind(store);
  const spy = vi.spyOn(store, 'read').mockImplementation(async (request) => {
    if (!request.headers?.includes(row.id)) return read(request);
    spy.mockRestore();
    await another().work({ queues: ['unserved'], stopWhenEmpty: true });
    return read(request);
  });
  for (let looks = 0; looks < 2; looks++) await drain();
  expect((await queue.find(id))!.result).toEqual([0, 'cancelled']);
});

test('a parent that waits at more steps than it lists is mended too', async () => {
  const wide = defineJob({
    name: 'wide',
    handle: (_, { step }) => Promise.all(range(101).map((n) => step.call(`call ${n}`, child, n, UNSERVED))),
  });
  const { queue, store, drain, stateOf } = await openQueue('memory', { jobs: [wide, child] });
  const id = await queue.push(wide);
  await drain();
  await deleteByHand(store, (await unserved(store)).slice(50, 51));
  await drain();
  expect(await stateOf(id)).toBe('failed');
});
