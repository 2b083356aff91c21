import { setTimeout as lasting } from 'node:timers/promises';
import { defineJob } from 'drayq';
import { describe, expect, test } from 'vitest';
import { lineTo } from '../support/line.ts';
import { aborted, openQueue } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

describe.each(storeKinds)('a handler during an outage of %s', (kind) => {
  test.each(['before', 'after'])('goes on if it awaits progress %s the worker has noticed', async (when) => {
    let [isDown, rows] = [false, 0];
    const job = defineJob({
      name: 'import',
      keep: '1h',
      async handle(_, { progress }) {
        isDown = true;
        if (when === 'after') await expect.poll(() => logs.some(({ level }) => level === 'warn')).toBe(true);
        for (; rows < 10; rows++) await progress({ rows });
        return rows;
      },
    });
    const { queue, another, store, work, logs } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    work(1, another({ store: lineTo(store, () => isDown) }));
    await expect.poll(() => rows).toBe(10);
    isDown = false;
    expect(await queue.result(id)).toBe(10);
  });

  test('keeps the rest of its timeout while a step waits, and no more', async () => {
    let [isDown, abortedAfter] = [false, 0];
    const job = defineJob({
      name: 'order',
      timeout: '1s',
      retry: { tries: 1 },
      async handle(_, { step, signal }) {
        await step.run('charge', () => void (isDown = true));
        const resumedAt = performance.now();
        await aborted(signal).finally(() => (abortedAfter = performance.now() - resumedAt));
      },
    });
    const { queue, another, store, work } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    work(1, another({ store: lineTo(store, () => isDown) }));
    await expect.poll(() => isDown).toBe(true);
    await lasting(1200);
    isDown = false;
    await expect.poll(() => queue.find(id)).toMatchObject({ state: 'failed', reason: 'timed-out' });
    expect(abortedAfter).toBeGreaterThan(500);
  });
});
