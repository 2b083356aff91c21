// When a try counts as done, and when listeners hear of it.
import { once } from 'node:events';
import { setTimeout as lasting } from 'node:timers/promises';
import { defineJob, PermanentError, unchecked } from 'drayq';
import { describe, expect, test, vi } from 'vitest';
import { StoreUnavailableError } from '../../src/support/errors.ts';
import { lineTo } from '../support/line.ts';
import { latch, openQueue } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

describe.each(storeKinds)('outcomes on %s', (kind) => {
  test.each([
    ['by itself', []],
    ['under a middleware that swallows errors', [(_, next) => next().catch(() => {})]],
  ])(
    'a handler that watches its signal and returns after its timeout has not completed, %s',
    async (_, middleware) => {
      const job = defineJob({
        name: 'loop',
        timeout: '10ms',
        retry: { tries: 2 },
        handle: (_, { signal }) => once(signal, 'abort'),
      });
      const { queue, drain } = await openQueue(kind, { jobs: [job], middleware });
      const id = await queue.push(job);
      await drain();
      expect(await queue.find(id)).toMatchObject({ state: 'failed', reason: 'timed-out', attempts: 2 });
    },
  );

  test('an onFailed that never looked at its signal has done its work, however late', async () => {
    let calls = 0;
    const job = defineJob({
      name: 'charge',
      retry: { tries: 1 },
      handle: () => Promise.reject(new Error('No.')),
      onFailed: () => lasting(60).then(() => void calls++),
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job], timeout: '20ms' });
    await queue.push(job);
    await drain();
    expect([calls, await queue.count({ state: 'failed' })]).toEqual([1, 1]);
  });

  test('one that never looked at its signal has done its work, however late', async () => {
    const job = defineJob({
      name: 'slow',
      timeout: '10ms',
      keep: '1h',
      async handle() {
        await once(AbortSignal.timeout(40), 'abort');
        return 'done';
      },
    });
    const { queue, work } = await openQueue(kind, { jobs: [job] });
    work();
    expect(await queue.result(await queue.push(job))).toBe('done');
  });

  test('an event fires once, after the store has accepted it, even if its answer is lost', async () => {
    const job = defineJob({
      name: 'job',
      data: unchecked<string>(),
      retry: { backoff: '1h' },
      handle: (end) =>
        end === 'completed'
          ? undefined
          : Promise.reject(end === 'failed' ? new PermanentError('No.') : new Error('No.')),
    });
    const heard: Promise<string>[] = [];
    const hear =
      (name: string) =>
      ({ job }) =>
        heard.push(stateOf(job.id).then((state) => `${name} ${state}`));
    const events = { completed: hear('completed'), failed: hear('failed'), retrying: hear('retrying') };
    const { queue, another, store, stateOf } = await openQueue(kind, { jobs: [job], events });
    await queue.pushMany(job, ['completed', 'failed', 'retrying']);

    const exchange = store.exchange.bind(store);
    const losses = ['request', 'answer'];
    vi.spyOn(store, 'exchange').mockImplementation(async (request) => {
      const loss = request.writes.some(({ jobs }) => jobs?.length) && losses.shift();
      if (loss === 'request') expect(heard).toEqual([]);
      else if (loss) await exchange(request);
      return loss ? Promise.reject(new StoreUnavailableError('Down.')) : exchange(request);
    });
    await another({ store }).work({ stopWhenEmpty: true });
    expect([losses, await Promise.all(heard)]).toEqual([
      [],
      ['completed gone', 'failed failed', 'retrying delayed'],
    ]);
  });

  test.each([0, 1])(
    'a worker that is cut off past its lease, and loses %i more writes, does not announce what another has completed',
    async (more) => {
      let [isCutOff, runs, completions] = [false, 0, 0];
      const job = defineJob({ name: 'job', handle: () => void (isCutOff ||= ++runs === 1) });
      const config = { jobs: [job], events: { completed: () => completions++ }, sleep: '20ms' as const };
      const { queue, another, store, work, logs } = await openQueue(kind, config);
      const line = lineTo(store, (method) =>
        isCutOff
          ? method === 'exchange' || method === 'renew'
          : method === 'exchange' && runs > 0 && more-- > 0,
      );
      await queue.push(job);
      const draining = another({ store: line, retryAfter: '200ms' }).work({ stopWhenEmpty: true });
      await expect.poll(() => isCutOff).toBe(true);
      work();
      await expect.poll(() => completions).toBe(1);

      isCutOff = false;
      await draining;
      expect(completions).toBe(1);
      expect(logs.map(({ message }) => message)).toContainEqual(expect.stringMatching(/is ignored/));
    },
  );

  test('none fires for a job that was cancelled under its handler', async () => {
    const { open, opened } = latch();
    const heard: string[] = [];
    const job = defineJob({ name: 'job', handle: () => opened });
    const events = { started: () => heard.push('started'), completed: () => heard.push('completed') };
    const { queue, drain, stateOf } = await openQueue(kind, { jobs: [job], events });
    const id = await queue.push(job);
    const draining = drain();
    await expect.poll(() => heard).toEqual(['started']);
    await queue.cancel(id);
    open();
    await draining;
    expect([heard, await stateOf(id)]).toEqual([['started'], 'cancelled']);
  });
});
