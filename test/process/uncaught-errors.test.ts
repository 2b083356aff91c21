import { describe, expect, test } from 'vitest';
import { openProject } from '../support/app/project.ts';
import { isAlive, openApp } from '../support/processes.ts';
import { sharedStoreKinds } from '../support/stores.ts';

describe.each(sharedStoreKinds)('an unhandled rejection on %s', (kind) => {
  test('is logged with its job, whose neighbours finish while a new worker starts', async () => {
    const app = await openApp(kind, { concurrency: 50, grace: 0 });
    const neighbours = await app.pushMany('held', 10);
    const tree = await app.work();
    const { pid } = await app.sees('start', neighbours[9]);
    const id = await app.push('careless');
    await tree.prints(new RegExp(`"job":"careless","id":"${id}".*Nobody waits.*unhandled rejection`));
    await expect.poll(async () => (await app.sees('end', await app.push('quick'))).pid).not.toBe(pid);

    app.open();
    await app.isEmpty();
    expect(neighbours.map((id) => app.ledger('end', id))).toMatchObject(neighbours.map(() => [{ pid }]));
    await expect.poll(() => isAlive(pid)).toBe(false);
  });

  test('from one job in 200 repeats no job, and starts few processes', async () => {
    const app = await openApp(kind, { concurrency: 50 });
    for (let round = 0; round < 5; round++) {
      await app.pushMany('quick', 199, { ms: 10 });
      await app.push('careless', { ms: 10 });
    }
    const tree = await app.work();
    await app.isEmpty();
    const starts = app.ledger('start');
    expect(starts).toHaveLength(1000);
    await expect.poll(() => tree.output.stdout.match(/"job":"careless".*unhandled/g)).toHaveLength(5);
    const seconds = (starts.at(-1)!.at - starts[0].at) / 1000;
    expect(new Set(starts.map(({ pid }) => pid)).size).toBeLessThanOrEqual(2 + seconds / 5);
  });
});

describe('an unhandled rejection', () => {
  test('leaves its worker at work for as long as no successor loads', async () => {
    const app = await openApp('sqlite');
    const tree = await app.work();
    app.breakRelease();
    const { pid } = await app.sees('end', await app.push('careless'));
    await tree.prints('A new worker could not start');
    expect(await app.sees('end', await app.push('quick'))).toMatchObject({ pid });
  });

  test('ends the job that it has left hanging, and is named without its properties', async () => {
    const { push, work, becomes } = openProject({ tries: 1, grace: '100ms' });
    const { output } = work();
    await becomes(await push('float'), {
      reason: 'interrupted',
      error: { message: expect.stringMatching(/unhandled rejection.*Refused\./) },
    });
    expect(output.stdout + output.stderr).not.toContain('SECRET');
  });

  test('interrupts a hanging job that has tries left, which is not taken for a crash', async () => {
    const { push, work, becomes } = openProject({ tries: 2, grace: '100ms' });
    work();
    await becomes(await push('float'), { errors: [{ reason: 'interrupted' }, { reason: 'interrupted' }] });
  });

  test('ends a hanging job that runs alone, without waiting for those whose turn is next', async () => {
    const app = await openApp('sqlite', { concurrency: 2, grace: '100ms' });
    const ids = await app.pushMany('stranded', 2);
    await app.work();
    await expect
      .poll(() => Promise.all(ids.map((id) => app.queue.find(id))), { timeout: 50_000 })
      .toMatchObject(ids.map(() => ({ state: 'failed', reason: 'interrupted' })));
    const [first, second] = ids.map((id) => app.ledger('start', id).at(-1)!);
    expect(second.pid).not.toBe(first.pid);
  });

  test('without a parent lets the running jobs finish, and exits with 1', async () => {
    const app = await openApp('sqlite', { concurrency: 2 });
    const [held, id] = [await app.push('held'), await app.push('careless')];
    const single = await app.work('--single');
    await single.prints(new RegExp(`"id":"${id}".*unhandled rejection`));
    app.open();
    expect(await single.ended).toMatchObject({ code: 1 });
    expect(app.ledger('end', held)).toHaveLength(1);
    expect(await app.queue.counts()).toEqual({});
  });

  test.each(['uncaughtException', 'unhandledRejection'])('is left to a listener for %s', async (event) => {
    const app = openProject({ concurrency: 2 }, `process.on('${event}', () => console.log('Heard.'));`);
    await app.push('float');
    await app.work('--single').prints('Heard.');
    await app.becomes(await app.push('pass'), { state: 'completed' });
  });
});

describe('an uncaught exception', () => {
  test('ends the worker, and is named with its job and without its properties', async () => {
    const { push, work, becomes } = openProject({ tries: 1 });
    const { output } = work();
    const id = await push('raise');
    await becomes(id, {
      reason: 'worker-died',
      error: { message: expect.stringMatching(/uncaught error.*Refused\./) },
    });
    expect(output.stderr).toMatch(new RegExp(`job raise ${id}: uncaught Error: Refused\\.\\n +at `));
    expect(output.stdout + output.stderr).not.toContain('SECRET');
  });

  test('ends a process without a parent too', async () => {
    const alone = openProject({});
    await alone.push('raise');
    const { code, stderr } = await alone.work('--single').ended;
    expect([code, stderr.includes('Refused.'), stderr.includes('SECRET')]).toEqual([1, true, false]);
  });
});
