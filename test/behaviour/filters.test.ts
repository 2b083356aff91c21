import { defineJob, PermanentError, unchecked, type JobFilter } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import { describe, expect, test, vi } from 'vitest';
import { aborted, latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

type Order = { order: number; fails?: boolean };
const options = { data: unchecked<Order>(), tags: ({ order }: Order) => [`order:${order}`] };
const handle = ({ fails }: Order) => (fails ? Promise.reject(new PermanentError('no')) : 'done');
const remind = defineJob({ name: 'remind', ...options, handle });
const charge = defineJob({ name: 'charge', ...options, keep: '1h', handle });
const idsOf = (jobs: { id: string }[]) => jobs.map(({ id }) => id);

describe.each(storeKinds)('%s', (kind) => {
  test('one filter finds, counts and steers jobs in every state and queue', async () => {
    const { queue, drain, stateOf, residue } = await openQueue(kind, { jobs: [remind, charge] });
    const failed = await queue.push(charge, { order: 1, fails: true });
    const completed = await queue.push(charge, { order: 1 });
    await drain();
    const delayed = await queue.later('1h', remind, { order: 1 }, { tags: ['campaign:7', 'order:1'] });
    const pending = await queue.on('mail').push(remind, { order: 1 });
    const other = await queue.later('1h', remind, { order: 12 });
    const tag = 'order:1';

    expect(idsOf(await queue.jobs({ tag }))).toEqual([pending, delayed, failed, completed]);
    expect(await queue.jobs({ tag: 'campaign:7' })).toMatchObject([
      { data: { order: 1 }, tags: [tag, 'campaign:7'] },
    ]);
    const filters: JobFilter[] = [
      {},
      { job: remind },
      { job: 'remind', state: 'delayed' },
      { tag, queue: 'mail' },
      { tag, job: charge },
      { tag: 'Order:1' },
    ];
    expect(await Promise.all(filters.map((filter) => queue.count(filter)))).toEqual([5, 3, 2, 1, 2, 0]);

    const at = new Date(Date.now() + 7_200_000);
    expect([await queue.reschedule({ tag }, at), await queue.reschedule({ tag }, at)]).toEqual([2, 2]);
    expect(await queue.find(pending)).toMatchObject({ state: 'delayed', dueAt: at });
    expect(await queue.cancel({ tag })).toBe(2);
    expect(await queue.retry({ job: remind })).toBe(0);
    expect(await queue.retry({ tag, state: 'cancelled', queue: 'mail' })).toBe(1);
    expect(await queue.find(pending)).toMatchObject({ state: 'delayed', dueAt: at });
    expect(await queue.forget({ tag })).toBe(3);
    expect(await queue.purge({ queue: 'mail' })).toBe(1);
    expect(idsOf(await queue.jobs())).toEqual([other]);
    expect([await queue.reschedule(other, 0), await stateOf(other)]).toEqual([1, 'pending']);
    await drain();
    expect(await residue()).toEqual([]);
  });

  test('more jobs than one read holds are paged in order, and each is steered once', async () => {
    const { queue, residue } = await openQueue(kind);
    const pushed = await queue.pushMany(
      remind,
      range(620).map((order) => ({ order })),
      { tags: ['all'] },
    );
    await queue.push(charge, { order: 0 }, { priority: -1 });
    const urgent = await queue.push(remind, { order: 0 }, { priority: 1, tags: ['all'] });
    for (const filter of [{ tag: 'all' }, { job: remind }]) {
      const first = await queue.jobs({ ...filter, limit: 400 });
      const rest = await queue.jobs({ ...filter, limit: 400, after: first.at(-1)!.cursor });
      expect(idsOf([...first, ...rest])).toEqual([urgent, ...pushed]);
    }
    expect(await queue.reschedule({ queue: 'default' }, '1h')).toBe(622);
    let late: Promise<string> | undefined;
    const onProgress = () => void (late ??= queue.push(remind, { order: 0 }, { tags: ['all'] }));
    expect(await queue.cancel({ tag: 'all' }, { onProgress })).toBe(621);
    expect(await queue.find(await late!)).toMatchObject({ state: 'pending' });
    expect(await queue.purge({ queue: 'default' })).toBe(623);
    expect(await residue()).toEqual([]);
  });

  test('children and onFailed inherit tags, and purge stops a family that runs', async () => {
    let stopped = false;
    const purged = latch();
    const child = defineJob({
      name: 'child',
      data: unchecked<number>(),
      onFailed() {},
      async handle(n, { signal }) {
        if (n === 0) throw new PermanentError('no');
        await aborted(signal).catch(() => (stopped = true));
        // With a free slot, onFailed could run before the purge reaches it.
        await purged.opened;
      },
    });
    const parent = defineJob({
      name: 'parent',
      handle: (_, { step }) => step.all('parts', child, [0, 1, 2], { tags: ['part'] }),
    });
    const { queue, work, residue } = await openQueue(kind, { jobs: [parent, child] });
    const id = await queue.push(parent, {}, { tags: ['family'] });
    work(1);
    await expect
      .poll(async () => (await queue.jobs({ tag: 'family' })).map(({ job, state }) => `${job} ${state}`))
      .toEqual([
        'child pending',
        'child, onFailed pending',
        'parent waiting',
        'child running',
        'child failed',
      ]);
    expect((await queue.jobs({ job: child }))[0]).toMatchObject({ parent: id, tags: ['part', 'family'] });
    expect(await queue.purge({ tag: 'family' })).toBe(5);
    purged.open();
    await expect.poll(() => stopped).toBe(true);
    await queue.close();
    expect(await residue()).toEqual([]);
  });

  test('a limited key goes on when its first job is moved or purged', async () => {
    const started: number[] = [];
    const { open, opened } = latch();
    const single = defineJob({
      name: 'single',
      ...options,
      concurrency: { max: 1 },
      handle: ({ order }) => started.push(order) && opened,
    });
    const { queue, work } = await openQueue(kind, { jobs: [single] });
    const [first] = await queue.pushMany(
      single,
      range(4).map((order) => ({ order })),
    );
    expect(await queue.reschedule(first, '1h')).toBe(1);
    expect(await queue.purge({ tag: 'order:1' })).toBe(1);
    work(2);
    await expect.poll(() => started).toEqual([2]);
    await queue.reschedule(first, 0);
    open();
    await expect.poll(() => started).toEqual([2, 3, 0]);
  });

  test('a debounced job has the tags of its latest push', async () => {
    const job = defineJob({ name: 'job', ...options, debounce: { wait: '1h' } });
    const { queue } = await openQueue(kind);
    const id = await queue.push(job, { order: 1 });
    expect(await queue.tryPush(job, { order: 2 })).toEqual({ id, isDuplicate: true });
    expect([await queue.count({ tag: 'order:1' }), await queue.count({ tag: 'order:2' })]).toEqual([0, 1]);
  });

  test.each([0, '1h'])(
    'a key outlives its job with keep %s, unseen, unless the job has failed',
    async (keep) => {
      const unique = { until: 'finished', key: ({ order }: Order) => order, for: '1h' } as const;
      const hook = defineJob({ name: 'hook', ...options, unique, keep, handle });
      const { queue, drain } = await openQueue(kind, { jobs: [hook] });
      const failed = await queue.push(hook, { order: 1, fails: true });
      await drain();
      const { id, isDuplicate } = await queue.tryPush(hook, { order: 1 });
      await drain();
      expect([isDuplicate, await queue.tryPush(hook, { order: 1 })]).toEqual([
        false,
        { id, isDuplicate: true },
      ]);
      await expect(queue.retry(failed)).rejects.toThrow(`job ${id} now holds its unique key`);
      expect([Object.keys(await queue.counts()), await queue.count()]).toEqual([['default'], keep ? 2 : 1]);
    },
  );

  test('a held key is freed in time, and leaves nothing', async () => {
    const hook = defineJob({ name: 'hook', unique: { until: 'finished', for: '50ms' }, handle() {} });
    const failed = vi.fn();
    const { queue, drain, residue } = await openQueue(kind, { jobs: [hook], events: { failed } });
    await queue.push(hook);
    await drain();
    await expect.poll(async () => (await queue.tryPush(hook)).isDuplicate).toBe(false);
    await expect.poll(() => drain().then(residue)).toEqual([]);
    expect(failed).not.toHaveBeenCalled();
  });
});

test('a job that is pushed during a call is left alone, though the clock stands still', async () => {
  const queue = createTestQueue({ jobs: [remind] });
  await queue.push(remind, { order: 1 });
  const [cancelled] = await Promise.all([
    queue.cancel({ queue: 'default' }, { onProgress: () => void queue.push(remind, { order: 1 }) }),
    queue.push(remind, { order: 1 }),
  ]);
  expect([cancelled, await queue.drain()]).toEqual([1, { ran: 2 }]);
});

test('reschedule moves a backoff and an expiry, and a purged child wakes its parent', async () => {
  const flaky = defineJob({ name: 'flaky', handle: () => Promise.reject(new Error('no')) });
  const brief = defineJob({ name: 'brief', expires: '1m', handle() {} });
  const parent = defineJob({
    name: 'parent',
    retry: { tries: 1 },
    handle: (_, { step }) => step.call('part', flaky),
  });
  const queue = createTestQueue({ jobs: [flaky, brief, parent], backoff: ['1d'] });
  const id = await queue.push(parent);
  await queue.drain();
  expect([await queue.reschedule({ job: flaky }, 0), await queue.drain()]).toEqual([1, { ran: 1 }]);
  expect([await queue.reschedule(id, 0), await queue.purge({ job: flaky })]).toEqual([0, 1]);
  await queue.drain();
  expect(await queue.find(id)).toMatchObject({
    state: 'failed',
    error: { message: expect.stringMatching(/cancelled/) },
  });

  await queue.reschedule(await queue.push(brief), '1h');
  await queue.advance('1h 59s');
  expect(await queue.drain()).toEqual({ ran: 1 });
});

test('purging a failed parent stops the children that it has left open', async () => {
  const child = defineJob({ name: 'child', handle: (_, { snooze }) => snooze('1h') });
  const parent = defineJob({
    name: 'parent',
    handle: (_, { step }) =>
      Promise.all([
        step.call('part', child),
        step.sleep('a while', '1m').then(() => Promise.reject(new PermanentError('no'))),
      ]),
  });
  const queue = createTestQueue({ jobs: [parent, child] });
  const id = await queue.push(parent);
  await queue.runFor('2m');
  expect([(await queue.find(id))?.state, await queue.count({ job: child })]).toEqual(['failed', 1]);
  expect([await queue.purge(id), await queue.find(id), await queue.count({ job: child })]).toEqual([
    1,
    null,
    0,
  ]);
});

test('the time by which a retry is put off does not count against retry.for', async () => {
  const attempts: number[] = [];
  const flaky = defineJob({
    name: 'flaky',
    retry: { for: '25m', backoff: ['10m'] },
    handle: (_, { job }) => (attempts.push(job.attempt), Promise.reject(new Error('no'))),
  });
  const queue = createTestQueue({ jobs: [flaky] });
  const id = await queue.push(flaky);
  await queue.drain();
  await queue.reschedule(id, '5h');
  await queue.runFor('1d');
  expect([attempts, (await queue.find(id))?.state]).toEqual([[1, 2, 3], 'failed']);
});

test('a tag is found without reading a list, and a large count without reading every job', async () => {
  const { queue, store } = await openQueue('memory');
  await queue.pushMany(
    remind,
    range(7000).map((order) => ({ order })),
  );
  await queue.push(charge, { order: 6999 });
  const list = vi.spyOn(store, 'list');
  expect([(await queue.jobs({ tag: 'order:6999' })).length, await queue.count({ job: charge })]).toEqual([
    2, 1,
  ]);
  expect([await queue.cancel({ tag: 'order:5' }), list.mock.calls.length]).toEqual([1, 0]);
  expect([await queue.count(), await queue.count({ state: 'pending' })]).toEqual([7001, 7000]);
  const search = vi.spyOn(store, 'search');
  expect([(await queue.jobs({ job: remind })).length, await queue.retry({ job: remind })]).toEqual([50, 0]);
  expect(search).toHaveBeenCalledTimes(2);
});

test('a rare name under a common tag is found by its name', async () => {
  const { queue, store } = await openQueue('memory');
  await queue.pushMany(remind, Array(2000).fill({ order: 1 }));
  await queue.pushMany(charge, [{ order: 1 }, { order: 2 }]);
  const search = vi.spyOn(store, 'search');
  expect(await queue.cancel({ tag: 'order:1', job: charge })).toBe(1);
  expect(search).toHaveBeenCalledTimes(2);
});

test('filters work on a store without an index', async () => {
  const { queue, store } = await openQueue('memory');
  store.search = undefined;
  const [, id] = await queue.pushMany(remind, [{ order: 1 }, { order: 2 }]);
  expect([idsOf(await queue.jobs({ tag: 'order:2' })), await queue.purge({ job: remind })]).toEqual([
    [id],
    2,
  ]);
});

test('in a filter that only reads, an undefined value matches every job', async () => {
  const queue = createTestQueue();
  await queue.pushMany(remind, [{ order: 1 }, { order: 2 }]);
  const blank = { tag: undefined, job: undefined, queue: undefined, state: undefined };
  expect(await queue.count(blank)).toBe(2);
  expect(await queue.jobs({ ...blank, tag: 'order:2' })).toMatchObject([{ data: { order: 2 } }]);
});

test('a filter that could touch more than was meant is refused, and so are bad tags', async () => {
  const queue = createTestQueue();
  const id = await queue.push(remind, { order: 1 });
  const reschedule = (filter: JobFilter) => queue.reschedule(filter, '1h');
  for (const call of [queue.cancel, queue.retry, queue.forget, queue.purge, reschedule]) {
    await expect(call.call(queue, {})).rejects.toThrow('the filter is empty');
    await expect(call.call(queue, { queue: 'default', tag: undefined })).rejects.toThrow('tag is missing');
    await expect(call.call(queue, { tags: ['a'] })).rejects.toThrow('Did you mean tag?');
    await expect(call.call(queue, { tag: '' })).rejects.toThrow('Give a tag');
    await expect(call.call(queue, undefined)).rejects.toThrow('the id is missing');
  }
  for (const call of [queue.retry, queue.forget])
    await expect(call.call(queue, 'all', { queue: undefined })).rejects.toThrow('queue is missing');
  await expect(queue.retry({ state: 'pending' })).rejects.toThrow('applies to: failed, cancelled');
  await expect(queue.reschedule(id, 5000 as never)).rejects.toThrow('needs its unit');
  expect(await queue.find(id)).toMatchObject({ state: 'pending' });

  const push = (tags: unknown) => queue.push(remind, { order: 1 }, { tags } as never);
  await push([...range(18).map(String), 'x'.repeat(200)]);
  await expect(push(range(20).map(String))).rejects.toThrow('remind has 21 tags. Give a job at most 20');
  for (const tags of [['x'.repeat(201)], [42], ['a\n'], [' a']])
    await expect(push(tags)).rejects.toThrow('remind: options.tags[0] is');
  await expect(push('a')).rejects.toThrow('Give a list');
  expect(() => defineJob({ name: 'job', unique: { until: 'started', for: '1h' } })).toThrow(
    "needs until: 'finished'",
  );
});
