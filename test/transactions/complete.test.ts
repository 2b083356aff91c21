import { defineJob, unchecked, type JobContext } from 'drayq';
import { createTestQueue, runJob } from 'drayq/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { latch } from '../support/queues.ts';
import { openTestStore } from '../support/stores.ts';
import { drivers, openAcrossAwaits } from './libraries.ts';
import { application, fail, note, noteQueue, undo } from './support.ts';

type Transact = (work: (tx: any) => unknown) => Promise<unknown>;
type Handle = (transaction: Transact, context: JobContext, data: any) => unknown;

describe.each(drivers)('completeWithin with $name', (library) => {
  async function withJob(options: object, handle: Handle, config: object = {}, place: any = 'store') {
    const job = defineJob({
      name: 'job',
      data: unchecked<any>(),
      ...options,
      handle: (data, context) => handle(transaction, context, data),
    });
    const parent = defineJob({
      name: 'parent',
      keep: '1h',
      handle: (_, { step }) => step.all('children', job, [1, 2, 3]),
    });
    const settings = { jobs: [job, parent, note], grace: 0, ...config };
    const app = await application(library, place, settings);
    const transaction: Transact = (work) =>
      library.synchronous ? openAcrossAwaits(app.session.database, work) : app.session.transaction(work);
    const drain = () => app.queue.work({ stopWhenEmpty: true, concurrency: 3 });
    return { ...app, job, parent, settings, transaction, drain };
  }

  test('limits, parents, keep and events see an ordinary completion', async () => {
    const completed = vi.fn();
    const { queue, parent, drain } = await withJob(
      { keep: '1h', concurrency: { max: 1, ordered: true } },
      async (transaction, { completeWithin }, data) => {
        await transaction((tx) =>
          data !== 2 ? completeWithin(tx, `committed ${data}`) : completeWithin(tx),
        );
        return data === 3 ? fail() : 'returned';
      },
      { events: { completed } },
    );
    const id = await queue.push(parent);
    await drain();
    expect(await queue.result(id)).toEqual(['committed 1', 'returned', 'committed 3']);
    expect((await queue.counts()).default).toMatchObject({ completed: 4, failed: 0 });
    expect(completed).toHaveBeenCalledTimes(4);
  });

  test('after a rollback the job goes on, and can be completed by another transaction', async () => {
    const { queue, job, drain } = await withJob({ keep: '1h' }, async (transaction, context) => {
      const { completeWithin, progress, step } = context;
      await expect(transaction((tx) => completeWithin(tx).then(fail))).rejects.toBe(undo);
      await progress('rolled back');
      await step.run('after', () => 1);
      expect(await queue.find(context.job.id)).toMatchObject({ state: 'running', progress: 'rolled back' });
      await transaction(async (tx) => {
        await completeWithin(tx);
        await progress('inside');
      });
      await expect(transaction(async (tx) => completeWithin(tx))).rejects.toThrow(/completed already/);
      await step.run('last', () => 2);
      return context.signal.aborted ? 'aborted' : 'done';
    });
    const id = await queue.push(job, 1);
    expect(await drain()).toEqual({ ran: 1 });
    expect(await queue.result(id)).toBe('done');
  });

  test('it throws once the job has been cancelled, and after the commit a cancel is too late', async () => {
    const { queue, job, drain } = await withJob({ keep: '1h' }, async (transaction, context, when) => {
      const cancel = async () => void answers.push(await queue.cancel(context.job.id));
      if (when === 'before') await cancel();
      await transaction(async (tx) => context.completeWithin(tx)).catch(({ message }) =>
        answers.push(message),
      );
      if (when === 'after') await cancel();
    });
    const answers: unknown[] = [];
    for (const when of ['before', 'after']) await queue.push(job, when).then(drain);
    expect(answers).toEqual([true, expect.stringMatching(/no longer holds/), false]);
    expect(await queue.jobs()).toMatchObject([{ state: 'cancelled' }, { state: 'completed' }]);
  });

  test("it has to come before its transaction's own cancel of the job's tag, and says so", async () => {
    const { queue, job, drain } = await withJob(
      { keep: '1h', retry: { tries: 1 }, tags: (when: string) => [when] },
      (transaction, { completeWithin, queue }, when) =>
        transaction(async (tx) => {
          if (when === 'before') await completeWithin(tx);
          await queue.within(tx).cancel({ tag: when });
          if (when === 'after') await completeWithin(tx);
        }),
    );
    for (const when of ['before', 'after']) await queue.push(job, when).then(drain);
    expect(await queue.jobs()).toMatchObject([
      {
        data: 'after',
        state: 'failed',
        error: { message: expect.stringMatching(/completeWithin before it/) },
      },
      { data: 'before', state: 'completed' },
    ]);
  });

  test.runIf(library.kind !== 'sqlite')(
    'a cancel that comes while the transaction is open loses to its commit',
    async () => {
      let cancelling!: Promise<boolean>;
      const { queue, job, drain } = await withJob({ keep: '1h' }, async (transaction, context) => {
        await transaction(async (tx) => {
          await context.completeWithin(tx);
          cancelling = queue.cancel(context.job.id);
          await queue.find(context.job.id);
        });
        await cancelling;
      });
      const id = await queue.push(job, 1);
      await drain();
      expect(await cancelling).toBe(false);
      expect(await queue.find(id)).toMatchObject({ state: 'completed' });
    },
  );

  test('a handler that goes on after its commit keeps its lease', async () => {
    const { queue, job, drain } = await withJob(
      { keep: '1h' },
      async (transaction, { completeWithin, signal }) => {
        await transaction((tx) => completeWithin(tx));
        const renew = vi.spyOn((queue as any).backend.store, 'renew');
        await expect.poll(() => renew.mock.calls.length).toBeGreaterThan(1);
        return signal.aborted;
      },
      { retryAfter: '900ms' },
    );
    const id = await queue.push(job, 1);
    await drain();
    expect(await queue.result(id)).toBe(false);
  });

  test('another worker finishes the job of one that is gone right after the commit, and does not run it', async () => {
    const [committed, back] = [latch(), latch()];
    const handle = vi.fn<Handle>(async (transaction, { completeWithin }) => {
      await transaction((tx) => completeWithin(tx, 'kept'));
      committed.open();
      await back.opened;
    });
    const { queue, job, address, settings } = await withJob({ keep: '1h', retry: { tries: 1 } }, handle);
    const id = await queue.push(job, 1);
    void queue.work({ concurrency: 1 });
    await committed.opened;
    const store = openTestStore(address);
    onTestFinished(() => store.close().finally(back.open));
    const { worker } = (await store.read({ headers: [id] })).headers[0]!;
    await store.renew({ worker: worker!, lease: 0 });

    const completed = vi.fn();
    await noteQueue({ ...address, ...settings, events: { completed } }).work({ stopWhenEmpty: true });
    expect(await queue.result(id)).toBe('kept');
    expect(handle).toHaveBeenCalledOnce();
    expect(completed).toHaveBeenCalledExactlyOnceWith(expect.objectContaining({ duration: 0 }));
  });

  test('it is refused in a batch, whose jobs then end as usual', async () => {
    const refusals: string[] = [];
    const job = defineJob({
      name: 'job',
      data: unchecked<number>(),
      keep: '1h',
      batch: { size: 3 },
      async handleBatch(_, context) {
        const complete = async (tx: any) => (context as JobContext).completeWithin(tx);
        await transaction(complete).catch(({ message }) => refusals.push(message));
      },
    });
    const { queue, transaction, drain } = await withJob({}, () => {}, { jobs: [job] });
    await queue.pushMany(job, [1, 2, 3]);
    await drain();
    expect((await queue.counts()).default).toMatchObject({ completed: 3, running: 0 });
    expect(refusals).toEqual([expect.stringMatching(/a batch .* has no completeWithin/)]);
  });

  test.each(['outbox', 'elsewhere'])(
    'it is refused where the store is in another database: %s',
    async (place) => {
      const handle: Handle = (transaction, { completeWithin }) =>
        transaction(async (tx) => completeWithin(tx));
      const { queue, job, drain } = await withJob({ retry: { tries: 1 } }, handle, {}, place);
      const id = await queue.push(job, 1);
      await drain();
      expect((await queue.find(id))!.error!.message).toMatch(
        /completeWithin: .*not in the database of the store/,
      );
    },
  );
});

test('the test queue and runJob take any transaction', async () => {
  const job = defineJob({ name: 'job', handle: (_, { completeWithin }) => completeWithin({}) });
  const queue = createTestQueue({ jobs: [job] });
  await queue.push(job);
  await queue.drain();
  expect(await queue.jobs()).toEqual([]);
  await expect(runJob(job)).resolves.toBeUndefined();
});
