import Database from 'better-sqlite3';
import { describe, expect, test } from 'vitest';
import { openApp } from '../support/processes.ts';
import { onAllAtOnce, sharedStoreKinds } from '../support/stores.ts';

test('the pause before a new worker does not grow while workers complete jobs between their deaths', async () => {
  const app = await openApp('sqlite', { tries: 1 });
  for (let crashes = 0; crashes < 14; crashes++) for (const name of ['quick', 'poison']) await app.push(name);
  await app.work();
  await expect.poll(() => app.ledger('start').length, { timeout: 45_000 }).toBe(28);
});

describe.each(sharedStoreKinds)('crashes on %s', (kind) => {
  test('a killed worker is replaced, and its job runs again long before its lease ends, with its slot', async () => {
    const app = await openApp(kind);
    const [first, second] = [await app.push('exclusive'), await app.push('exclusive')];
    await app.work('--concurrency', '5');
    const { pid } = await app.sees('start', first);
    process.kill(pid, 'SIGKILL');
    await expect.poll(() => app.ledger('start').length).toBe(2);
    app.open();
    await app.isEmpty();
    expect(app.ledger('start', first).map(({ attempt }) => attempt)).toEqual([1, 2]);
    expect(
      app
        .ledger('end')
        .map(({ id }) => id)
        .sort(),
    ).toEqual([first, second]);
  });

  test('workers end with their parent, even a blocked one, and no job is lost', async () => {
    const app = await openApp(kind, { workers: 2, retryAfter: '1s', sleep: '100ms' });
    const ids = [await app.push('blocking'), await app.push('held')];
    const tree = await app.work();
    for (const id of ids) await app.sees('start', id);
    tree.signal('SIGKILL');
    await tree.ended;
    app.open();
    await app.work('--single');
    await app.isEmpty();
    expect(app.ledger('end').map(({ attempt }) => attempt)).toEqual([2, 2]);
  });

  test('a frozen tree loses its job and its slot, and what it says after the thaw is ignored', async () => {
    const app = await openApp(kind, { retryAfter: '1s', sleep: '50ms' });
    const id = await app.push('heedful-alone');
    const frozen = await app.work();
    const first = await app.sees('start', id);
    // Frozen in the middle of a write, it would keep SQLite's lock from everyone, so the test holds that meanwhile.
    const file =
      kind === 'sqlite' ? new Database(String(app.address.store).slice('sqlite:'.length)) : undefined;
    file?.exec('BEGIN IMMEDIATE');
    frozen.signalAll('SIGSTOP');
    file?.close();
    app.configure({ retryAfter: '90s' });
    await app.work('--single', '--concurrency', '2');
    await app.sees('start', id, 2);
    const next = await app.push('heedful-alone');
    // The pusher does not know its limit, so a worker has to put it in line.
    await expect.poll(() => app.queue.find(next)).toMatchObject({ state: 'waiting' });
    frozen.signalAll('SIGCONT');
    expect(await app.sees('abort', id)).toMatchObject({ pid: first.pid });
    frozen.signal('SIGTERM');
    await frozen.ended;
    expect(await app.queue.find(id)).toMatchObject({
      state: 'running',
      attempts: 2,
      errors: [{ reason: 'worker-died' }],
    });
    expect(await app.queue.find(next)).toMatchObject({ state: 'waiting', attempts: 0 });
    app.open();
    await app.isEmpty();
    expect(app.ledger('end').map(({ id }) => id)).toEqual([id, next]);
  });

  test('a handler that ignores its timeout is ended before its retry starts', async () => {
    const app = await openApp(kind, { timeout: '100ms', grace: '100ms', tries: 2, concurrency: 2 });
    const id = await app.push('held');
    await app.work();
    const [first, second] = [await app.sees('start', id), await app.sees('start', id, 2)];
    expect(() => process.kill(first.pid, 0)).toThrow(/ESRCH/);
    expect(second.pid).not.toBe(first.pid);
    await expect
      .poll(() => app.queue.find(id))
      .toMatchObject({ state: 'failed', reason: 'timed-out', attempts: 2 });
  });

  test.each([
    ['waits', {}],
    ['blocks', { blocks: true }],
  ])('all jobs of a batch that %s past its timeout time out, and wait out their backoff', async (_, data) => {
    const app = await openApp(kind, { timeout: '100ms', grace: '100ms', backoff: '1h' });
    const ids = await app.pushMany('held-batch', 3, data);
    await app.work();
    const timedOut = { state: 'delayed', attempts: 1, errors: [{ reason: 'timed-out' }] };
    for (const id of ids) await expect.poll(() => app.queue.find(id)).toMatchObject(timedOut);
  });

  test('a job that ignores its timeout times out, also beside another', async () => {
    const app = await openApp(kind, { grace: '100ms', tries: 1, concurrency: 2 });
    const ids = [await app.push('impatient'), await app.push('held')];
    await app.work();
    await expect
      .poll(() => Promise.all(ids.map((id) => app.queue.find(id))))
      .toMatchObject([{ reason: 'timed-out' }, { reason: 'worker-died' }]);
  });

  test('a job does not time out for a block by another that has no timeout', async () => {
    const app = await openApp(kind, { grace: '100ms', tries: 1, concurrency: 2 });
    const id = await app.push('impatient');
    await app.push('blocking');
    await app.work();
    await expect.poll(() => app.queue.find(id)).toMatchObject({ state: 'failed', reason: 'worker-died' });
  });

  test('only the job that blocks the event loop times out, and not those that it has held up', async () => {
    const app = await openApp(kind, { timeout: '2s', grace: '100ms', tries: 2, concurrency: 4 });
    const neighbours = await app.pushMany('quick', 3, { ms: 10 });
    const id = await app.push('blocking');
    await app.work();
    await expect
      .poll(async () => (await app.queue.jobs()).map(({ id, reason }) => [id, reason]))
      .toEqual([[id, 'timed-out']]);
    for (const neighbour of neighbours) expect(app.ledger('end', neighbour)).toHaveLength(1);
  });

  test('only the job that kills its process fails, among 200 healthy ones', async () => {
    const app = await openApp(kind, { concurrency: 10 });
    await app.pushMany('quick', 5, { ms: 15 });
    const id = await app.push('poison');
    await app.pushMany('quick', 195, { ms: 15 });
    await app.work();
    await expect
      .poll(async () => (await app.queue.jobs()).map(({ id, reason }) => [id, reason]))
      .toEqual([[id, 'worker-died']]);
    expect(app.ledger('start', id)).toHaveLength(3);
    expect(new Set(app.ledger('end').map(({ id }) => id)).size).toBe(200);
  });

  test('only the job that exhausts memory fails, among 200 healthy ones', async () => {
    const app = await openApp(kind, { concurrency: 10 });
    const id = await app.push('glutton');
    await app.pushMany('quick', 200);
    app.start(['work'], { NODE_OPTIONS: '--max-old-space-size=64' });
    await expect
      .poll(async () => (await app.queue.jobs()).map(({ id, reason }) => [id, reason]), {
        timeout: 50_000,
        interval: 100,
      })
      .toEqual([[id, 'worker-died']]);
    expect(new Set(app.ledger('end').map(({ id }) => id)).size).toBe(200);
  });

  test('a job that is killed before, during and after each kind of step ends with the right result', async () => {
    const app = await openApp(kind, { workers: 3, sleep: '100ms' });
    const id = await app.push('stepped');
    await app.queue.signal(id, 'go', 'went');
    await app.work();
    expect(await app.queue.result(id, { timeout: '50s' })).toEqual([1, 'went', 11, [21, 31]]);
    expect(app.ledger('step')).toHaveLength(1);
    expect(new Set(app.ledger('start').map(({ id }) => id)).size).toBe(3);
  });
});

describe('crashes', () => {
  test('a job that blocks for three leases runs once, beside an idle worker, on every store', () =>
    onAllAtOnce(sharedStoreKinds, async (kind) => {
      // The watchdog's start, two missed beats and the parent's renewal all have to fit in one lease.
      const app = await openApp(kind, { workers: 2, retryAfter: '4s', sleep: '250ms' });
      const tree = await app.work();
      const id = await app.push('blocking', { ms: 12_000 });
      await app.isEmpty();
      expect(app.ledger('start')).toHaveLength(1);
      expect(tree.output.stdout).toMatch(new RegExp(`"job":"blocking","id":"${id}".*blocking its worker`));
    }));

  test('a worker that is blocked for longer than maxBlocked is ended', async () => {
    const app = await openApp('sqlite', { maxBlocked: '300ms', tries: 1 });
    const id = await app.push('blocking');
    await app.work();
    await expect
      .poll(() => app.queue.find(id))
      .toMatchObject({
        reason: 'worker-died',
        error: { message: expect.stringContaining('had not turned') },
      });
  });
});
