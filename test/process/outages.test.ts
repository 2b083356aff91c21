import { describe, expect, onTestFinished, test } from 'vitest';
import { openApp } from '../support/processes.ts';
import { startServer } from '../support/servers.ts';
import { sharedStoreKinds } from '../support/stores.ts';

const serverKinds = sharedStoreKinds.filter((kind) => kind !== 'sqlite');

test.runIf(serverKinds.includes('redis'))(
  'a worker is not ended for a timeout that passes while its writes wait for the store',
  async () => {
    const server = await startServer('redis', { config: ['appendonly yes', 'appendfsync always'] });
    onTestFinished(() => server.stop());
    const app = await openApp('redis', { concurrency: 3, grace: '200ms' }, server.url);
    const tree = await app.work();
    const [longer] = await Promise.all([
      app.push('quick', { ms: 3500 }),
      app.push('reporting'),
      app.push('saving'),
    ]);
    await expect.poll(() => app.ledger('start')).toHaveLength(3);
    await server.kill();
    app.open();
    await app.sees('end', longer);
    await server.restart();
    await expect.poll(() => app.queue.counts().catch(() => 'down')).toEqual({});
    expect(app.ledger('start')).toHaveLength(3);
    expect(tree.output.stdout).not.toContain('its worker is ended');
  },
);

describe.each(serverKinds)('workers on %s', (kind) => {
  test('lose no job through a restart under load, tell of the outage, and exit on time without the store', async () => {
    const server = await startServer(
      kind,
      kind === 'redis' ? { config: ['appendonly yes', 'appendfsync always'] } : {},
    );
    onTestFinished(() => server.stop());
    const app = await openApp(kind, { concurrency: 10, grace: '200ms' }, server.url);
    const tree = await app.work('--health-port', '0', '--health-host', '127.0.0.1');
    const get = (path: string) =>
      fetch(`http://127.0.0.1:${/"port":(\d+)/.exec(tree.output.stdout)![1]}${path}`);
    const statusOf = async (path: string) => (await get(path)).status;

    const accepted: string[] = [];
    const pushUntil = async (isOver: () => boolean) => {
      while (!isOver())
        accepted.push(
          ...(await app.pushMany('quick', 10, { ms: 2 }).catch(() => statusOf('/live').then(() => []))),
        );
    };
    let isDown = false;
    const pushing = pushUntil(() => isDown || accepted.length >= 20_000);
    await expect.poll(() => app.ledger('end').length).toBeGreaterThan(100);
    expect(await statusOf('/ready')).toBe(200);
    await server.kill();
    await expect.poll(() => statusOf('/ready')).toBe(503);
    expect(await statusOf('/live')).toBe(200);
    // An idle worker would sleep through a quick restart.
    await tree.prints('Waiting for the store');
    isDown = true;
    await pushing;
    const before = accepted.length;
    await Promise.all([server.restart(), pushUntil(() => accepted.length > before + 100)]);

    await app.isEmpty();
    const ended = app.ledger('end').map(({ id }) => id);
    expect(ended).toEqual(expect.arrayContaining(accepted));
    expect(new Set(ended).size).toBe(ended.length);
    expect(tree.output.stdout.match(/Waiting for the store/g)!.length).toBeLessThanOrEqual(2);
    expect(tree.output.stdout.match(/"level":/g)!.length).toBeLessThanOrEqual(8);
    await expect
      .poll(async () => (await get('/metrics')).text())
      .toContain(`drayq_outcomes_total{queue="default",outcome="completed"} ${ended.length}\n`);

    await app.sees('start', await app.push('heedful'));
    await server.kill();
    await expect(app.push('quick')).rejects.toMatchObject({ name: 'StoreUnavailableError' });
    const stoppedAt = performance.now();
    tree.signal('SIGTERM');
    expect((await tree.ended).code).toBe(0);
    // The docs promise the grace and 9 seconds.
    expect(performance.now() - stoppedAt).toBeLessThan(200 + 9000);
  }, 120_000);

  test('with clocks that are ten minutes slow and fast steal no lease and run nothing early', async () => {
    const app = await openApp(kind, { sleep: '50ms', skew: -600_000 });
    const startedAt = Date.now();
    const [retried, held] = [await app.push('postponing'), await app.push('held')];
    await app.work('--single');
    await app.sees('start', held);
    const delayed = await app.later('5m', 'quick');
    app.configure({ skew: 600_000 });
    expect((await app.start(['work', '--stop-when-empty']).ended).stdout).toContain('Ran 0 jobs.');
    expect(await app.queue.jobs({ state: 'running' })).toMatchObject([{ id: held, attempts: 1 }]);
    const waiting = await app.queue.jobs({ state: 'delayed' });
    expect(waiting.map(({ id }) => id)).toEqual(expect.arrayContaining([retried, delayed]));
    // The third is what the slow worker pushed.
    expect(waiting).toHaveLength(3);
    for (const { dueAt } of waiting) expect(Number(dueAt)).toBeGreaterThanOrEqual(startedAt + 300_000);
  });
});
