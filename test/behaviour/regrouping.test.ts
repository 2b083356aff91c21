// A deploy changes what the jobs of a backlog are grouped by.
import { defineJob, unchecked } from 'drayq';
import { describe, expect, test } from 'vitest';
import { latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const data = unchecked<[tenant: string, n: number]>();
/** Well short of the next pass. */
const SOON = { timeout: 10_000 };
const backlog = (tenant: string, length: number) => range(length).map((n) => [tenant, n]);

describe.each(storeKinds)('on %s', (kind) => {
  /** Works with the new version, whose first start lasts until the backlog has been changed. */
  async function deploy(before: object, added: (started: (items: unknown) => Promise<void>) => object) {
    const starts = [];
    const { open, opened } = latch();
    const old = defineJob({ name: 'job', data, ...before });
    const job = defineJob({
      name: 'job',
      data,
      ...before,
      ...added((items) => (starts.push(items), opened)),
    });
    const { queue, store, work, residue } = await openQueue(kind, { jobs: [job] });
    const big = await queue.pushMany(old, backlog('big', 250));
    const ids = [...big, ...(await queue.pushMany(old, backlog('small', 1)))];
    work(1);
    const unchanged = async () =>
      (await store.read({ headers: ids })).headers.filter((job) => !/"fair"|"isBatched"/.test(job!.meta!));
    // The first job that is left in the old lane comes into view meanwhile, and is changed at its take.
    await expect.poll(async () => (await unchanged()).length, SOON).toBeLessThanOrEqual(1);
    open();
    await expect.poll(() => queue.counts()).toEqual({});
    await queue.close();
    expect(await residue()).toEqual([]);
    return starts;
  }

  test('a backlog leaves a spent rate limit that has been given a key', async () => {
    const ran: string[] = [];
    const version = (key?: (data) => string) =>
      defineJob({
        name: 'job',
        data,
        rateLimit: { max: 1, per: '1h', key },
        handle: ([tenant]) => void ran.push(tenant),
      });
    const { queue, another, work, drain } = await openQueue(kind, { jobs: [version()] });
    await queue.pushMany(version(), [...backlog('a', 2), ...backlog('b', 150), ...backlog('c', 1)]);
    await drain();
    expect(ran.splice(0)).toEqual(['a']);
    work(5, another({ jobs: [version(([tenant]) => tenant)] }));
    await expect.poll(() => ran.toSorted(), SOON).toEqual(['a', 'b', 'c']);
  });

  describe.each([{}, { concurrency: { max: 2 } }])('with the limits %j', (before) => {
    test('the backlog takes turns, and each key keeps its order', async () => {
      const starts = await deploy(before, (handle) => ({ fair: { key: ([tenant]) => tenant }, handle }));
      expect(starts.findIndex(([tenant]) => tenant === 'small')).toBeLessThan(5);
      // The jobs that the worker took before they were changed went back, and others may have passed them.
      expect(starts).toHaveLength(251);
      expect(starts.slice(-100)).toEqual(backlog('big', 250).slice(-100));
    });

    test('the backlog runs in full batches', async () => {
      const batches = await deploy(before, (handleBatch) => ({ batch: { size: 50 }, handleBatch }));
      expect(batches.flat()).toHaveLength(251);
      expect(batches.length).toBeLessThanOrEqual(8);
    });
  });
});

test('a job whose key cannot be worked out does not keep those behind it from their turns', async () => {
  const key = ([tenant]) => (tenant === 'bad' ? undefined : tenant);
  const job = defineJob({ name: 'job', data, fair: { key }, handle: () => latch().opened });
  const { queue, store, work } = await openQueue('memory', { jobs: [job] });
  const ids = await queue.pushMany(defineJob({ name: 'job', data }), [
    ...backlog('first', 1),
    ...backlog('bad', 1),
    ...backlog('good', 150),
  ]);
  work(1);
  await expect
    .poll(async () => (await store.read({ headers: ids.slice(-1) })).headers[0]!.isLimited)
    .toBe(true);
  expect(await queue.find(ids[1])).toMatchObject({ attempts: 0, errors: [] });
});
