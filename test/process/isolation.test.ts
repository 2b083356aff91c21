import { defineJob, unchecked } from 'drayq';
import { describe, expect, test } from 'vitest';
import { openApp } from '../support/processes.ts';
import { sharedStoreKinds, type StoreKind } from '../support/stores.ts';

/** Four jobs that have lost two workers. The first is at fault, and has begun its last try. */
async function withSuspects(kind: StoreKind, settings = {}) {
  const app = await openApp(kind, { concurrency: 10, ...settings });
  const guilty = await app.push('suspect', { isGuilty: true });
  const innocent = await app.pushMany('held', 3);
  const tree = await app.work();
  const { pid } = await app.sees('start', guilty, 3);
  const failures = async () => (await app.queue.jobs()).map(({ id, reason }) => [id, reason]);
  return { app, tree, guilty, innocent, pid, failures };
}

describe.each(sharedStoreKinds)('the search for a job that kills its process, on %s', (kind) => {
  test('makes no other job wait, and costs the other suspects no try', async () => {
    const { app, guilty, innocent, pid, failures } = await withSuspects(kind);
    await app.pushMany('quick', 100);
    await expect.poll(() => app.ledger('end').length).toBe(100);
    expect(app.ledger('start').filter((start) => start.pid === pid)).toMatchObject([{ id: guilty }]);

    app.open();
    await expect.poll(failures).toEqual([[guilty, 'worker-died']]);
    for (const id of innocent) expect(app.ledger('end', id)).toMatchObject([{ attempt: 3 }]);
  });

  test('costs them none when the machine dies either, and goes on without a parent', async () => {
    const { app, tree, guilty, innocent, failures } = await withSuspects(kind, { retryAfter: '2s' });
    tree.signalAll('SIGKILL');
    await tree.ended;
    app.open();
    await app.work('--single');
    await expect.poll(failures).toEqual([[guilty, 'worker-died']]);
    for (const id of innocent) expect(app.ledger('end', id)).toMatchObject([{ attempt: 3 }]);
    await app.sees('end', await app.push('quick'));
  });
});

test('a suspect that waits for its turn can be cancelled, and a stop gives the others back', async () => {
  const { app, tree, innocent } = await withSuspects('sqlite');
  const [cancelled, ...others] = innocent;
  await app.queue.cancel(cancelled);
  tree.signal('SIGTERM');
  for (const id of others)
    await expect.poll(() => app.queue.find(id)).toMatchObject({ state: 'pending', attempts: 2 });
  app.open();
  await tree.ended;
  expect(await app.queue.find(cancelled)).toMatchObject({ state: 'cancelled' });
  expect(app.ledger('end')).toEqual([]);
});

test('a suspect that has snoozed does not cost a new process each time it resumes', async () => {
  const app = await openApp('sqlite', { concurrency: 10 });
  const id = await app.push('polling');
  await app.work();
  const { pid } = await app.sees('start', id, 4);
  expect(await app.sees('start', id, 6)).toMatchObject({ pid, attempt: 2 });
});

test('a new worker takes over after each crash, however many suspects of earlier ones still run', async () => {
  const app = await openApp('sqlite', { concurrency: 10, tries: 2 });
  await app.work();
  for (let crashes = 0; crashes < 4; crashes++) {
    const id = await app.push('held');
    process.kill((await app.sees('start', id)).pid, 'SIGKILL');
    const alone = await app.sees('start', id, 2);
    expect((await app.sees('end', await app.push('quick'))).pid).not.toBe(alone.pid);
  }
});

test('the many suspects of a batch do not cost a new process for every few', async () => {
  const app = await openApp('sqlite', { concurrency: 2 });
  const job = defineJob({ name: 'held-batch', data: unchecked<object>(), batch: { size: 60 } });
  const [first] = await app.queue.pushMany(job, Array(60).fill({}));
  await app.work();
  for (const nth of [1, 2]) process.kill((await app.sees('start', first, nth)).pid, 'SIGKILL');
  await expect.poll(() => app.ledger('start').at(-1)).toMatchObject({ attempt: 3 });
  app.open();
  await app.isEmpty();
  expect(new Set(app.ledger('start').map(({ pid }) => pid)).size).toBeLessThan(16);
});
