import { defineJob, unchecked } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test, vi } from 'vitest';
import { aborted, latch, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';
import { drivers } from './libraries.ts';
import { application, fail, note, stored } from './support.ts';

const other = storeKinds.includes('redis') ? 'redis' : 'memory';
const setups = drivers.flatMap((library) =>
  (['store', 'outbox', 'elsewhere'] as const)
    .filter((place) => place !== 'elsewhere' || !library.needs)
    .map((place) => ({ ...library, place })),
);

describe.each(setups)('$name, $place', ({ place, ...library }) => {
  async function withJobs(...jobs: any[]) {
    const app = await application(
      library,
      place,
      { jobs: [note, ...jobs], sleep: '20ms', retryAfter: '3s' } as object,
      other,
    );
    const commit = (...calls: ((within: any) => unknown)[]) =>
      app.queue.afterCommit(() =>
        app.session.transaction((tx) =>
          app.inOrder(...calls.map((call) => () => call(app.queue.within(tx)))),
        ),
      );
    const states = async () => (await app.queue.jobs()).map(({ data, state }) => `${data} ${state}`).sort();
    return { ...app, commit, states };
  }

  test('it takes the pushes before it, and none of those after it', async () => {
    const { queue, commit, states } = await withJobs();
    const tagged = { tags: ['t'] };
    await queue.push(note, 'before', tagged);
    await queue.push(note, 'untagged');
    await commit((tx) => tx.push(note, 'committed before', tagged));
    await commit(
      (tx) => tx.push(note, 'first', tagged),
      (tx) => tx.cancel({ tag: 't' }),
      (tx) => tx.push(note, 'last', tagged),
    );
    await queue.push(note, 'after', tagged);
    await stored(queue);
    expect(await states()).toEqual([
      'after pending',
      'before cancelled',
      'committed before cancelled',
      'first cancelled',
      'last pending',
      'untagged pending',
    ]);
  });

  test.each([
    ['unique', { unique: { until: 'finished', key: () => 'k' } }],
    ['debounce', { debounce: { wait: '1h', key: () => 'k' } }],
  ])('a plain push after the commit gets the %s key of the cancelled job', async (_, options) => {
    const job = defineJob({ name: 'job', data: unchecked<string>(), handle() {}, ...(options as object) });
    const { queue, commit } = await withJobs(job);
    const old = await queue.later('1h', job, 'old', { tags: ['t'] });
    await commit((tx) => tx.cancel({ tag: 't' }));
    const id = await queue.later('1h', job, 'new', { tags: ['t'] });
    await stored(queue);
    expect(await queue.find(old)).toMatchObject({ state: 'cancelled' });
    expect(await queue.find(id)).toMatchObject({ state: 'delayed', data: 'new' });
    expect(await queue.tryPush(job, 'again')).toEqual({ id, isDuplicate: true });
  });

  test.runIf(place === 'outbox')('only a duplicate asks the outbox, and a worker may be first', async () => {
    const job = defineJob({ name: 'job', unique: { until: 'finished' }, handle() {} });
    const { queue, commit } = await withJobs(job);
    const list = vi.spyOn((queue as any).backend.outbox, 'list');
    const old = await queue.push(job);
    expect(list).not.toHaveBeenCalled();
    await commit((tx) => tx.cancel(old));
    list.mockImplementationOnce(() => stored(queue).then(() => []));
    expect(await queue.tryPush(job)).toMatchObject({ isDuplicate: false });
  });

  test('plain calls reach a job as soon as it is committed', async () => {
    const { queue, commit, states } = await withJobs();
    const push = (tag: string) => commit((tx) => tx.push(note, tag, { tags: [tag] }));
    await push('a');
    expect(await queue.cancel({ tag: 'a' })).toBe(1);
    await push('b');
    expect(await queue.purge({ tag: 'b' })).toBe(1);
    await push('c');
    expect(await queue.reschedule({ tag: 'c' }, '1h')).toBe(1);
    await stored(queue);
    expect(await states()).toEqual(['a cancelled', 'c delayed']);
  });

  test('so do watch and result', async () => {
    const job = defineJob({ name: 'job', keep: '1h', handle() {} });
    const { queue, commit } = await withJobs(job);
    const ids: Promise<string>[] = [];
    const push = () => commit((tx) => (ids[ids.length] = tx.push(job)));
    await push();
    expect((await queue.watch(await ids[0]).next()).value).toMatchObject({ state: 'pending' });
    await push();
    await expect(queue.result(await ids[1], { timeout: '200ms' })).rejects.toThrow(/has not ended within/);
  });

  test('a job that is pushed and cancelled in one transaction never starts', async () => {
    const ran: unknown[] = [];
    const job = defineJob({ name: 'job', data: unchecked<string>(), handle: (data) => void ran.push(data) });
    const { queue, commit } = await withJobs(job);
    void queue.work();
    await commit(
      (tx) => tx.push(job, 'cancelled'),
      (tx) => tx.cancel({ job }),
      (tx) => tx.push(job, 'kept'),
    );
    await expect.poll(() => ran).toContain('kept');
    expect(ran).toEqual(['kept']);
  });

  test("a filter's state is that which the transaction's own jobs were pushed for", async () => {
    const { queue, commit, states } = await withJobs();
    await commit(
      (tx) => tx.push(note, 'now'),
      (tx) => tx.later('1h', note, 'later'),
      (tx) => tx.cancel({ job: note, state: 'delayed' }),
      (tx) => tx.cancel({ state: 'waiting' }),
    );
    await stored(queue);
    expect(await states()).toEqual(['later cancelled', 'now pending']);
  });

  test('a limited job makes way for the next, and does not start', async () => {
    const ran: number[] = [];
    const job = defineJob({
      name: 'job',
      data: unchecked<number>(),
      concurrency: { max: 1, ordered: true },
      handle: (data) => void ran.push(data),
    });
    const { queue, commit, states } = await withJobs(job);
    const [first] = await queue.pushMany(job, [1, 2, 3]);
    await commit((tx) => tx.cancel(first));
    if (place !== 'outbox') expect(await queue.find(first)).toMatchObject({ state: 'cancelled' });
    await queue.work({ stopWhenEmpty: true });
    expect(ran).toEqual([2, 3]);
    expect(await states()).toEqual(['1 cancelled']);
  });

  test('it aborts a running child of the job', async () => {
    const [started, stopped] = [latch(), latch()];
    const child = defineJob({
      name: 'child',
      handle: (_, { signal }) => (started.open(), aborted(signal).finally(stopped.open)),
    });
    const parent = defineJob({ name: 'parent', handle: (_, { step }) => step.call('child', child) });
    const { queue, commit } = await withJobs(parent, child);
    const id = await queue.push(parent);
    void queue.work({ concurrency: 2 });
    await started.opened;
    await commit((tx) => tx.cancel(id));
    await stopped.opened;
    expect(await queue.jobs()).toMatchObject([{ state: 'cancelled' }, { state: 'cancelled' }]);
  });

  describe.runIf(place === 'store')('a running job, whose worker has not heard of the cancel', () => {
    async function running(then: (context: any) => unknown) {
      const [started, goOn] = [latch(), latch()];
      const ran: number[] = [];
      const job = defineJob({
        name: 'job',
        data: unchecked<number>(),
        retry: { tries: 3, backoff: [0] },
        concurrency: { max: 1 },
        async handle(data, context) {
          if (ran.push(data) > 1) return;
          started.open();
          await goOn.opened;
          await then(context);
        },
      });
      const app = await withJobs(job);
      const { store } = (app.queue as any).backend;
      const list = store.list.bind(store);
      const deaf = vi
        .spyOn(store, 'list')
        .mockImplementation((listing: any) => (listing.queue === '$outbox' ? [] : list(listing)));
      const [id] = await app.queue.pushMany(job, [1, 2]);
      void app.queue.work({ concurrency: 2 });
      await started.opened;
      await app.commit((tx) => tx.cancel(id));
      async function end() {
        goOn.open();
        await expect.poll(app.states).toEqual(['1 cancelled']);
        expect(ran).toEqual([1, 2]);
        expect((await store.read({ groups: [{ group: '$handlers', prefix: '' }] })).groups[0].size).toBe(0);
      }
      return { store, goOn, end, hear: () => deaf.mockRestore() };
    }

    test.each<[string, (context: any) => unknown]>([
      ['returns', () => {}],
      ['throws', fail],
      ['keeps a step and throws', ({ step }) => step.run('one', () => 1).then(fail)],
    ])('ends as cancelled when its handler %s', async (_, then) => (await running(then)).end());

    test('ends as cancelled when its lease has been renewed meanwhile', async () => {
      let wasAborted;
      const { store, end } = await running(({ signal }) => (wasAborted = signal.aborted));
      const renew = vi.spyOn(store, 'renew');
      await expect.poll(() => renew.mock.calls.length).toBeGreaterThan(1);
      await end();
      expect(wasAborted).toBe(false);
    });

    test.each([false, true])('frees its limit once it is stopped (it wrote first: %s)', async (writes) => {
      const waits = latch();
      const { goOn, hear, end } = await running(async ({ progress, signal }) => {
        if (writes) await progress(1);
        waits.open();
        await aborted(signal);
      });
      goOn.open();
      await waits.opened;
      hear();
      await end();
    });
  });

  test.runIf(place === 'store')('it ends a watch, although workers are yet to carry it out', async () => {
    const limited = defineJob({ name: 'limited', concurrency: { max: 1 }, handle() {} });
    const { queue, commit } = await withJobs(limited);
    const id = await queue.push(limited);
    const states: string[] = [];
    for await (const { state } of queue.watch(id, { signal: AbortSignal.timeout(20_000) }))
      if (states.push(state) === 1) await commit((tx) => tx.cancel(id));
    expect(states).toEqual(['pending', 'cancelled']);

    const late = queue.watch(id);
    expect(await late.next()).toMatchObject({ value: { state: 'cancelled' } });
    await stored(queue);
    expect(await late.next()).toMatchObject({ done: true });
  });

  test.runIf(place === 'store')('it takes more jobs than are read at once', async () => {
    const { queue, commit } = await withJobs();
    for (const filter of [{ tag: 't' }, { job: note }, { queue: 'default' }]) {
      await queue.pushMany(note, range(501), { tags: ['t'] });
      await commit((tx) => tx.cancel(filter));
      expect((await queue.counts()).default).toMatchObject({ pending: 0 });
    }
  });

  test('it refuses a filter that could take everything', async () => {
    const { commit } = await withJobs();
    await expect(commit((tx) => tx.cancel({}))).rejects.toThrow(/filter is empty/);
    await expect(commit((tx) => tx.cancel({ job: note, tag: undefined }))).rejects.toThrow(/tag/);
    await expect(commit((tx) => tx.cancel(undefined))).rejects.toThrow(/cancel: the id/);
  });

  test.runIf(place === 'store')(
    'no job starts between the commit and the workers hearing of it',
    async () => {
      const ran: unknown[] = [];
      const handle = () => void ran.push(1);
      const limited = defineJob({ name: 'limited', rateLimit: { max: 9, per: '1s' }, handle });
      const plain = defineJob({ name: 'plain', handle });
      const { queue, commit } = await withJobs(limited, plain);
      await Promise.all([queue.push(limited), queue.push(plain)]);
      await commit((tx) => tx.cancel({ queue: 'default' }));
      // Without its row in the outbox, only the job's own row can stop it.
      const { store } = (queue as any).backend;
      const [job] = await store.list({ queue: '$outbox', state: 'pending', limit: 1, maxData: 0 });
      await store.exchange({ writes: [{ jobs: [{ job, set: null }] }] });
      await queue.work({ stopWhenEmpty: true });
      expect(ran).toEqual([]);
      expect((await queue.counts()).default).toMatchObject({ cancelled: 2, pending: 0 });
    },
  );
});

test('the test queue cancels at once', async () => {
  const queue = createTestQueue({ jobs: [note] });
  const id = await queue.push(note, 1);
  await queue.within({}).cancel(id);
  expect(await queue.find(id)).toMatchObject({ state: 'cancelled' });
});
