import { defineJob, unchecked } from 'drayq';
import type { Store } from 'drayq/store';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { latch, openQueue, queueWith, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

/** Each fills a fortieth of a piece. */
const large = (n: number) => ({ n, padding: 'x'.repeat(625_000) });
const data = z.object({ n: z.number(), padding: z.string() });

describe.each(storeKinds)('many steps and children on %s', (kind) => {
  test('a chain of calls gives every result and failure, beside a child that outlasts any wait', async () => {
    const slow = latch();
    const addOne = defineJob({
      name: 'add-one',
      data: z.number(),
      retry: { tries: 1 },
      async handle(total) {
        if (total === 4) await slow.opened;
        if (total === 2) throw new Error('Not two.');
        return total + 1;
      },
    });
    const chain = defineJob({
      name: 'chain',
      keep: '1h',
      async handle(_, { step }) {
        await Promise.all(range(200).map((n) => step.run(`filler ${n}`, () => n)));
        const results = [];
        for (const n of range(7))
          results.push(await step.call(`call ${n}`, addOne, n).catch((error) => error.reason));
        return results;
      },
    });
    const { queue, work } = await openQueue(kind, { jobs: [chain, addOne] });
    const id = await queue.push(chain);
    work(2);
    await expect
      .poll(async () => (await queue.find(id))?.waitingOn, { timeout: 20_000 })
      .toMatchObject({ step: 'call 4' });
    slow.open();
    expect(await queue.result(id)).toEqual([1, 2, 'threw', 4, 5, 6, 7]);
  });

  test('a chain that has lent its slot does not go on while another job has it', async () => {
    const [seen, blocker] = [[] as string[], latch()];
    const other = defineJob({
      name: 'other',
      priority: 1,
      async handle() {
        seen.push('other');
        await blocker.opened;
        seen.push('other ends');
      },
    });
    const child = defineJob({ name: 'child', handle: () => queue.push(other) });
    const chain = defineJob({
      name: 'chain',
      async handle(_, { step }) {
        await Promise.all(range(1000).map((n) => step.run(`filler ${n}`, () => n)));
        await step.sleep('so that they are replayed', '1ms');
        await step.call('call', child);
        seen.push('chain goes on');
      },
    });
    const { queue, work, stateOf } = await openQueue(kind, { jobs: [chain, child, other] });
    const id = await queue.push(chain);
    work(1);
    await expect.poll(() => seen).toContain('other');
    await expect.poll(() => stateOf(id)).not.toBe('running');
    blocker.open();
    await expect.poll(() => seen).toEqual(['other', 'other ends', 'chain goes on']);
  });
});

describe('many steps and children', () => {
  test.each([
    { concurrency: 2, options: { timeout: '10m' }, passes: 2 },
    { concurrency: 1, options: {}, passes: 2 },
    { concurrency: 1, options: { timeout: '10m' }, passes: 31 },
    { concurrency: 1, options: { retry: { tries: 1 } }, passes: 31 },
  ])(
    'a long chain is replayed only if no slot can be found for its children: %j',
    async ({ concurrency, options, passes }) => {
      let started = 0;
      const child = defineJob({ name: 'child', handle: () => {} });
      const chain = defineJob({
        name: 'chain',
        ...options,
        async handle(_, { step }) {
          started++;
          // Enough to be waited for on a slow machine.
          for (const n of range(passes < 30 ? 10_000 : 30)) await step.run(`filler ${n}`, () => n);
          for (const n of range(30)) await step.call(`call ${n}`, child);
        },
      });
      const { queue, drain, stateOf } = await openQueue('memory', { jobs: [chain, child] });
      const id = await queue.push(chain);
      await drain(concurrency);
      expect(await stateOf(id)).toBe('gone');
      expect(started).toBeLessThanOrEqual(passes + 3);
      expect(started).toBeGreaterThanOrEqual(passes);
    },
  );

  test.each([{}, { concurrency: { max: 1 } }])(
    'a long list is stored in pieces, and a try that fails between them goes on: %o',
    async (limit) => {
      const ran: number[] = [];
      const child = defineJob({ name: 'child', data, ...limit, handle: ({ n }) => (ran.push(n), n) });
      const parent = defineJob({
        name: 'parent',
        keep: '1h',
        handle: (_, { step }) => step.all('all', child, range(90).map(large)),
      });
      const { store } = await openQueue('memory');
      const exchange: Store['exchange'] = store.exchange.bind(store);
      const pieces: number[] = [];
      let isRefusing = true;
      vi.spyOn(store, 'exchange').mockImplementation(async (request) => {
        const added = request.writes.flatMap(({ add = [] }) => add).length;
        if (added > 0 && pieces.length === 1 && isRefusing) throw new Error('Refused.');
        if (added > 0) pieces.push(added);
        return exchange(request);
      });
      const events = { retrying: () => void (isRefusing = false) };
      // The second piece comes when the first has run.
      const queue = queueWith({ store, jobs: [parent, child], backoff: ['200ms'], events });
      const id = await queue.push(parent);
      void queue.work({ concurrency: 1 });
      expect(await queue.result(id, { timeout: '10s' })).toEqual(range(90));
      expect(ran).toEqual(range(90));
      expect([pieces, isRefusing]).toEqual([[40, 40, 10], false]);
    },
  );
});

test.each(storeKinds)('children end while their parent keeps writing steps, on %s', async (kind) => {
  let started = 0;
  const child = defineJob({
    name: 'child',
    data: unchecked<number>(),
    concurrency: { max: 1 },
    handle: (n) => (started++, n),
  });
  const parent = defineJob({
    name: 'parent',
    keep: '1h',
    async handle(_, { step }) {
      const write = async () => {
        for (let row = 0; started < 3; row++) await step.run(`row ${row}`, () => row);
      };
      return (await Promise.all([step.all('children', child, [1, 2, 3]), write()]))[0];
    },
  });
  const { queue, work } = await openQueue(kind, { jobs: [parent, child] });
  const id = await queue.push(parent);
  work(5);
  expect(await queue.result(id, { timeout: '20s' })).toEqual([1, 2, 3]);
});

test.each(storeKinds)('a loop of quick steps meets its timeout, on %s', async (kind) => {
  const job = defineJob({
    name: 'endless',
    timeout: '100ms',
    retry: { tries: 1 },
    async handle(_, { step }) {
      for (let row = 0; ; row++) await step.run(`row ${row}`, () => row);
    },
  });
  const { queue, drain } = await openQueue(kind, { jobs: [job] });
  const id = await queue.push(job);
  await drain();
  expect(await queue.find(id)).toMatchObject({ state: 'failed', reason: 'timed-out' });
});
