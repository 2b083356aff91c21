// What a transaction has committed counts at once, though its jobs may still be held or in the outbox.
import { defineJob } from 'drayq';
import { describe, expect, test, vi } from 'vitest';
import { drivers } from './libraries.ts';
import { application, note, stored } from './support.ts';

const waits = defineJob({ name: 'waits', keep: '1h', handle: (_, { step }) => step.waitFor('go') });

describe.each(drivers.filter(({ kind }) => kind === 'postgres'))('$name', (library) => {
  test.each(['outbox', 'elsewhere'] as const)(
    'a signal right after the commit is kept: %s',
    async (place) => {
      const { queue, session } = await application(library, place, { jobs: [waits] });
      const id = await session.transaction((tx) => queue.within(tx).push(waits));
      expect(await queue.signal(id, 'go', 'yes')).toBe(true);
      await queue.work({ stopWhenEmpty: true });
      expect(await queue.find(id)).toMatchObject({ state: 'completed', result: 'yes' });
    },
  );

  test('a signal before the commit is not accepted for a held job', async () => {
    const { queue, session } = await application(library, 'elsewhere', { jobs: [waits] });
    await session.transaction(async (tx) => {
      expect(await queue.signal(await queue.within(tx).push(waits), 'go')).toBe(false);
    });
  });

  test.each(['store', 'outbox'] as const)(
    'retry reaches a job whose cancel has committed: %s',
    async (place) => {
      const job = defineJob({ name: 'job', concurrency: { max: 1 }, handle() {} });
      const { queue, session } = await application(library, place, { jobs: [job] });
      const id = await queue.push(job);
      await session.transaction((tx) => queue.within(tx).cancel(id));
      expect(await queue.retry(id)).toBe(1);
    },
  );

  test.each([5000, -5000])("an outbox's cancel by filter ignores a clock that is %i ms off", async (skew) => {
    const { queue, session, address } = await application(library, 'outbox', {}, 'postgres');
    const { store, outbox } = (queue as any).backend;
    const options = { tags: ['tag'] };
    await session.transaction((tx) => queue.within(tx).pushMany(note, Array(600).fill('before'), options));

    // A second copy of drayq, as on another machine.
    vi.resetModules();
    const { createQueue } = await import('drayq');
    const { now } = Date;
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + skew);
    const other = createQueue({ store, outbox, prefix: address.prefix });
    await session.transaction((tx) => other.within(tx).cancel({ tag: 'tag' }));
    clock.mockRestore();

    const { now: cancelledBy } = await store.read({});
    await expect.poll(async () => (await store.read({})).now).toBeGreaterThan(cancelledBy);
    await queue.push(note, 'after', options);
    await stored(queue);
    expect((await queue.jobs({ state: 'pending', limit: 1000 })).map(({ data }) => data)).toEqual(['after']);
  });
});
