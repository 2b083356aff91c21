import { defineJob } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { openQueue } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

describe('signals with schemas', () => {
  const approval = z.object({ at: z.iso.datetime().transform((text) => new Date(text)) });
  const review = defineJob({
    name: 'review',
    keep: '1h',
    signals: { approval },
    async handle(_, { step }) {
      const answer = await step.waitFor('approval', { timeout: '1m' });
      await step.sleep('replay', '1s');
      return answer?.at.getUTCFullYear() ?? 'nobody';
    },
  });
  const stray = defineJob({ name: 'stray', signals: {}, handle: (_, { step }) => step.waitFor('other') });
  const open = () => createTestQueue({ jobs: [review, stray] });

  test("waitFor gives the schema's output at each replay, and undefined after its timeout", async () => {
    const queue = open();
    const [answered, ignored] = await queue.pushMany(review, [{}, {}]);
    expect(await queue.signal(review, answered, 'approval', { at: '2030-01-01T00:00:00Z' })).toBe(true);
    await queue.runFor('2m');
    expect([await queue.result(answered), await queue.result(ignored)]).toEqual([2030, 'nobody']);
  });

  test('a wrong value, name or job is refused, and the right signal still counts', async () => {
    const queue = open();
    const id = await queue.push(review);
    const value = { at: '2031-01-01T00:00:00Z' };
    await expect(queue.signal(review, id, 'approval', { at: 1 })).rejects.toThrow(/approval.: value\.at/);
    await expect(queue.signal(review, id, 'aproval', value)).rejects.toThrow(/Its signals are: .approval/);
    await expect(queue.signal(review, await queue.push(stray), 'approval', value)).rejects.toThrow(
      'is a stray job, not review',
    );
    await expect(queue.signal(id, 'approval', 'yes')).rejects.toThrow(/approval.: value/);
    await queue.signal(review, id, 'approval', value);
    await queue.runFor('2s');
    expect(await queue.result(id)).toBe(2031);
  });

  test('a handler never gets a wrong value that was sent unchecked, nor waits for an unknown name', async () => {
    const queue = createTestQueue({ jobs: () => [review, stray] });
    const ids = [await queue.push(review), await queue.push(stray)];
    await queue.signal(ids[0], 'approval', 'yes');
    await queue.drain();
    expect(await Promise.all(ids.map((id) => queue.find(id)))).toMatchObject([
      { state: 'failed', error: { message: expect.stringMatching(/approval.: value/) } },
      { state: 'failed', error: { message: expect.stringContaining('there is no signal') } },
    ]);
  });

  test('signals has to name its schemas', () => {
    expect(() => defineJob({ name: 'job', signals: approval })).toThrow('a schema for each name');
    expect(() => defineJob({ name: 'job', signals: { go: true } })).toThrow('signals.go');
  });
});

test('children take the queue, priority and tags of their step', async () => {
  const seen = [];
  const child = defineJob({
    name: 'child',
    queue: 'own',
    handle: async (_, { job, queue }) => void seen.push(await queue.find(job.id)),
  });
  const parent = defineJob({
    name: 'parent',
    async handle(_, { step }) {
      await step.call('one', child, {}, { queue: 'mail', priority: 2, tags: ['a'] });
      await step.all('many', child, [{}], { queue: 'bulk' });
      await step.all('plain', child, [{}], { priority: 1 });
      await step.call('internal', child, {}, { queue: '$outbox' });
    },
  });
  const queue = createTestQueue({ jobs: [parent, child] });
  const id = await queue.push(parent);
  await queue.drain();
  expect(seen).toMatchObject([
    { queue: 'mail', priority: 2, tags: ['a'] },
    { queue: 'bulk', priority: 0 },
    { queue: 'own', priority: 1 },
  ]);
  expect((await queue.find(id)).error.message).toContain('options.queue');
});

test.each(storeKinds)('a checked signal and a child in another queue work on %s', async (kind) => {
  const child = defineJob({
    name: 'child',
    data: z.number(),
    handle: (n, { job }) => `${n} in ${job.queue}`,
  });
  const parent = defineJob({
    name: 'parent',
    keep: '1h',
    signals: { go: z.string().transform(Number) },
    handle: async (_, { step }) => step.call('child', child, await step.waitFor('go'), { queue: 'mail' }),
  });
  const { queue } = await openQueue(kind, { jobs: [parent, child] });
  const id = await queue.push(parent);
  await queue.signal(parent, id, 'go', '7');
  await queue.work({ queues: ['default', 'mail'], stopWhenEmpty: true });
  expect(await queue.result(id)).toBe('7 in mail');
});

test('children get their data as it was when their step was called', async () => {
  const echo = defineJob({ name: 'echo', data: z.object({ page: z.number() }), handle: ({ page }) => page });
  const parent = defineJob({
    name: 'parent',
    keep: '1h',
    handle(_, { step }) {
      const query = { page: 0 };
      const list = [query];
      const calls = [step.all('list', echo, list), step.call('first', echo, query)];
      query.page++;
      list.length = 0;
      return Promise.all([...calls, step.call('second', echo, query)]);
    },
  });
  const { queue, drain } = await openQueue('memory', { jobs: [parent, echo] });
  const id = await queue.push(parent);
  await drain();
  expect(await queue.result(id)).toEqual([[0], 0, 1]);
});
