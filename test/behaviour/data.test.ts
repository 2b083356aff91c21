import { defineJob, PermanentError, unchecked } from 'drayq';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const AWKWARD = 'nul \0 lone \ud800 emoji 🛒 quote \' " \\ $1 ? %s \x1b[31m <b>';

describe.each(storeKinds)('data and keys on %s', (kind) => {
  test('awkward text comes back the same, in data, keys and errors', async () => {
    const job = defineJob({
      name: 'naïve 🛒 "job"',
      data: z.object({ text: z.string() }),
      unique: { until: 'finished', key: ({ text }) => text },
      handle: ({ text }) => Promise.reject(new PermanentError(text)),
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job, { text: AWKWARD });
    await drain();
    expect(await queue.find(id)).toMatchObject({
      job: job.name,
      data: { text: AWKWARD },
      error: { message: AWKWARD },
    });
  });

  test('names and keys that differ in case, accent or a trailing space stay distinct or are refused', async () => {
    const job = defineJob({
      name: 'keyed',
      data: z.string(),
      unique: { until: 'finished', key: (text) => text },
    });
    const { queue } = await openQueue(kind);
    expect(
      new Set(await queue.pushMany(job, ['cafe', 'Cafe', 'café', 'cafe ', '\ud800', '\ud801'])).size,
    ).toBe(6);
    for (const name of ['mail', 'Mail', 'maïl', '__proto__']) await queue.on(name).push(job, name);
    expect(Object.keys(await queue.counts()).sort()).toEqual([
      'Mail',
      '__proto__',
      'default',
      'mail',
      'maïl',
    ]);
    expect(() => queue.on('mail ')).toThrow(/no space at either end/);
  });

  test('a stored payload that is not JSON fails with its text kept, and the others run', async () => {
    let ran = 0;
    const job = defineJob({ name: 'job', handle: () => void ran++ });
    const { queue, store, drain } = await openQueue(kind, { jobs: [job] });
    const plain = { meta: null, priority: 0, dueAt: null, delay: 0, expiresIn: null, key: null, lane: null };
    await store.add([{ id: '0broken', queue: 'default', name: 'job', data: '{oops', ...plain }]);
    await queue.push(job);
    await drain(5);
    expect(ran).toBe(1);
    expect(await queue.find('0broken')).toMatchObject({
      state: 'failed',
      reason: 'invalid-data',
      data: '{oops',
    });
  });

  test('huge errors are cut, pages of large jobs stay small, and data stays out of the log', async () => {
    const job = defineJob({
      name: 'big',
      data: unchecked<string>(),
      handle: () => Promise.reject(new Error('e'.repeat(10e6))),
    });
    const { queue, drain, logs } = await openQueue(kind, { jobs: [job] });
    const data = 'secret'.repeat(170_000);
    const ids = await queue.pushMany(job, [data, data, data]);
    await drain(3);
    expect(JSON.stringify(await queue.jobs({ state: 'failed' })).length).toBeLessThan(60_000);
    const found = (await queue.find(ids[0]))!;
    expect(found.data === data).toBe(true);
    expect(found.error!.stack).toContain('data.test.ts');
    expect(logs.length).toBe(9);
    expect(logs.some(({ text }) => text.includes('secret'))).toBe(false);
  });

  test('a bad item stores none of pushMany, and a bad push fails no other', async () => {
    const job = defineJob({ name: 'job', data: z.number() });
    const { queue } = await openQueue(kind);
    await expect(queue.pushMany(job, [1, 'x' as never, 3])).rejects.toThrow(/job: data\[1\]/);
    const pushes = await Promise.allSettled([queue.push(job, 1), queue.push(job, NaN), queue.push(job, 3)]);
    expect(pushes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'fulfilled']);
    expect((await queue.jobs()).map(({ data }) => data)).toEqual([1, 3]);
  });

  test('racing pushes of one key store one job, whatever the order of its fields', async () => {
    const job = defineJob({
      name: 'job',
      data: unchecked<{ a: number; b: number }>(),
      unique: { until: 'finished' },
    });
    const { queue, another } = await openQueue(kind);
    const ids = await Promise.all(
      range(4).flatMap(() => [another().push(job, { a: 1, b: 2 }), queue.push(job, { b: 2, a: 1 })]),
    );
    expect(new Set(ids).size).toBe(1);
    expect(await queue.jobs()).toHaveLength(1);
  });

  test('a key is free once its job has expired, been cancelled or failed', async () => {
    const options = {
      unique: { until: 'finished' as const },
      handle: () => Promise.reject(new PermanentError('no')),
    };
    const job = defineJob({ name: 'job', ...options });
    const expiring = defineJob({ name: 'expiring', expires: '50ms', ...options });
    const { queue, drain } = await openQueue(kind, { jobs: [job, expiring] });

    const expired = await queue.push(expiring);
    await expect.poll(() => queue.push(expiring)).not.toBe(expired);
    const cancelled = await queue.push(job);
    await queue.cancel(cancelled);
    const failed = await queue.push(job);
    await drain();
    expect(await queue.find(expired)).toMatchObject({ reason: 'expired', attempts: 0 });
    const holder = await queue.push(job);
    expect(new Set([cancelled, failed, holder]).size).toBe(3);

    await expect(queue.retry(failed)).rejects.toThrow(holder);
    await queue.cancel(holder);
    await queue.retry('all');
    const revived = (await queue.jobs({ state: 'pending' })).filter((each) => each.job === 'job');
    expect(revived).toHaveLength(1);
    expect(await queue.push(job)).toBe(revived[0].id);
  });

  test("a 'started' key goes at the first start and is not taken again by a retry", async () => {
    const { open, opened } = latch();
    const runs: string[] = [];
    const job = defineJob({
      name: 'job',
      unique: { until: 'started' },
      async handle(_, { job }) {
        if (runs.push(job.id) > 1) return;
        await opened;
        throw new Error('again');
      },
    });
    const bystander = defineJob({ name: 'bystander', handle: (_, { job }) => void runs.push(job.id) });
    const { queue, work, stateOf } = await openQueue(kind, { jobs: [job, bystander] });
    const a = await queue.push(job);
    work();
    await expect.poll(() => runs).toEqual([a]);
    const b = await queue.on('unserved').push(job);
    expect(b).not.toBe(a);
    open();
    await expect.poll(() => stateOf(a)).toBe('gone');
    expect(runs).toEqual([a, a]);
    expect(await queue.push(job)).toBe(b);

    const other = await queue.push(bystander);
    await expect.poll(() => stateOf(other)).toBe('gone');
    await queue.work({ queues: ['unserved'], stopWhenEmpty: true });
    expect(runs).toEqual([a, a, other, b]);
  });

  test('debounced pushes become one job with the latest data, and one during its run makes another', async () => {
    const { open, opened } = latch();
    const seen: number[] = [];
    const job = defineJob({
      name: 'job',
      data: z.number(),
      debounce: { wait: '50ms' },
      handle: (n) => (seen.push(n), opened),
    });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    const ids = [await queue.push(job, 1), ...(await queue.pushMany(job, [2, 3]))];
    expect(new Set(ids).size).toBe(1);
    work();
    await expect.poll(() => seen).toEqual([3]);
    expect(await queue.push(job, 4)).not.toBe(ids[0]);
    open();
    await expect.poll(() => seen).toEqual([3, 4]);
  });
});
