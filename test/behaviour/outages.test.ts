import { setImmediate as nextTurn, setTimeout as lasting } from 'node:timers/promises';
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

  test('does not block the process afterwards, in a loop that awaits progress', async () => {
    let [isDown, isOver, unbroken, longest] = [false, false, 0, 0];
    const job = defineJob({
      name: 'import',
      async handle(_, { progress }) {
        isDown = true;
        while (!isOver && longest < 10_000) {
          if (unbroken++ === 0) setImmediate(() => (unbroken = 0));
          longest = Math.max(longest, unbroken);
          await progress(1);
        }
      },
    });
    const { queue, another, store, work, logs, stateOf } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    let failures = 0;
    work(1, another({ store: lineTo(store, () => isDown && ++failures > 0) }));
    await expect.poll(() => failures).toBeGreaterThan(4);
    isDown = false;
    await expect.poll(() => logs.map(({ message }) => message)).toContain('The store is back.');
    isOver = true;
    await expect.poll(() => stateOf(id)).toBe('gone');
    expect(longest).toBeLessThan(10);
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

test('a handler that blocks while a step is being kept has met no outage, and times out', async () => {
  const block = (ms: number) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  const job = defineJob({
    name: 'render',
    timeout: '200ms',
    retry: { tries: 1 },
    async handle(_, { step }) {
      await Promise.all([
        step.run('note', () => 1),
        step.run('render', () => nextTurn().then(() => block(1100))),
      ]);
      await step.run('send', () => 1);
    },
  });
  const { queue, another, store } = await openQueue('memory', { jobs: [job] });
  const id = await queue.push(job);
  await another({ store: lineTo(store, () => false) }).work({ stopWhenEmpty: true });
  expect(await queue.find(id)).toMatchObject({ state: 'failed', reason: 'timed-out' });
});
