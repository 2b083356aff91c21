import { renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { APP_CONFIG, CLI, isAlive, openApp, project, ROOT, startNode } from '../support/processes.ts';
import { range } from '../support/queues.ts';
import { startServer } from '../support/servers.ts';
import { sharedStoreKinds } from '../support/stores.ts';

describe.each(sharedStoreKinds)('operating on %s', (kind) => {
  test('two process trees run 20,000 jobs exactly once each', async () => {
    const app = await openApp(kind, { concurrency: 50 });
    await Promise.all([app.work(), app.work()]);
    const ids = await app.pushMany('quick', 20_000);
    await app.isEmpty();
    expect(
      app
        .ledger('start')
        .map(({ id }) => id)
        .sort(),
    ).toEqual(ids);
    expect(new Set(app.ledger('start').map(({ pid }) => pid)).size).toBe(2);
  });

  test('drayq reload replaces the workers, and fails if the new code does not load', async () => {
    const app = await openApp(kind);
    await app.work();
    const pidOfWorker = async () => (await app.sees('end', await app.push('quick'))).pid;
    const first = await pidOfWorker();
    app.breakRelease();
    expect(await app.start(['reload']).ended).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('This release is broken'),
    });
    expect(await pidOfWorker()).toBe(first);
    rmSync(join(app.folder, 'broken'));
    expect((await app.start(['reload']).ended).code).toBe(0);
    await expect.poll(() => isAlive(first)).toBe(false);
    expect(await pidOfWorker()).not.toBe(first);
  });
});

describe('operating', () => {
  test('ten reloads under load lose and repeat no job, while a long one runs through them', async () => {
    const app = await openApp('sqlite', { concurrency: 5, grace: '10ms' });
    const ids = [await app.push('held')];
    const tree = await app.work();
    for (const reloads of range(10)) {
      ids.push(...(await app.pushMany('quick', 150, { ms: 10 })));
      tree.signal('SIGHUP');
      await expect.poll(() => tree.output.stdout.match(/Reloaded/g)?.length).toBe(reloads + 1);
    }
    app.open();
    await app.isEmpty();
    expect(
      app
        .ledger('start')
        .map(({ id }) => id)
        .sort(),
    ).toEqual(ids);
  });

  test('a reload follows a swapped release folder, and reads its .env', async () => {
    const app = await openApp('sqlite');
    const config = `export { default } from ${JSON.stringify(APP_CONFIG)};`;
    const folder = project({
      'one/drayq.config.js': config,
      'one/.env': 'RELEASE=one',
      'two/drayq.config.js': config,
      'two/.env': 'RELEASE=two',
    });
    symlinkSync('one', join(folder, 'current'));
    const tree = startNode([CLI, 'work'], { cwd: join(folder, 'current'), env: app.env });
    const { release, pid } = await app.sees('start', await app.push('quick'));
    symlinkSync('two', join(folder, 'next'));
    renameSync(join(folder, 'next'), join(folder, 'current'));
    tree.signal('SIGHUP');
    await expect.poll(() => isAlive(pid)).toBe(false);
    expect([release, (await app.sees('start', await app.push('quick'))).release]).toEqual(['one', 'two']);
  });

  test('a stop during a reload gives the reload up, and does not say that the old workers stay', async () => {
    const app = await openApp('sqlite');
    const config = `export { default } from ${JSON.stringify(APP_CONFIG)};`;
    const folder = project({ 'drayq.config.js': config });
    const tree = startNode([CLI, 'work'], { cwd: folder, env: app.env });
    const id = await app.push('held');
    await app.sees('start', id);
    const neverLoads = `${config} console.log('loading'); await new Promise(() => {});`;
    writeFileSync(join(folder, 'drayq.config.js'), neverLoads);
    const reload = app.start(['reload']);
    await tree.prints('loading');
    tree.signal('SIGTERM');
    const asked = await reload.ended;
    app.open();
    const { code, stdout } = await tree.ended;
    expect(stdout).toContain('The reload is given up, because the workers are stopping.');
    expect(stdout + asked.stderr).not.toContain('old workers stay');
    expect([code, asked.code, app.ledger('end', id).length]).toEqual([0, 1, 1]);
  });

  test("a dead worker's replacement does not work on another store than its parent's", async () => {
    const app = await openApp('sqlite');
    const tree = await app.work();
    const { pid } = await app.sees('end', await app.push('quick'));
    app.configure({ prefix: 'other' });
    process.kill(pid, 'SIGKILL');
    await tree.prints(/could not start.*another store/);
    app.configure({});
    await app.sees('end', await app.push('quick'));
  });

  test('a burst scales the workers up, and they go back down', async () => {
    const app = await openApp('sqlite', { workers: { min: 1, max: 3 } });
    const ids = await app.pushMany('held', 9);
    await app.work();
    await app.sees('start', ids[2]);
    const pids = app.ledger('start').map(({ pid }) => pid);
    expect(new Set(pids).size).toBe(3);
    app.open();
    await app.isEmpty();
    await expect.poll(() => pids.filter(isAlive).length).toBe(1);
  });

  test('a worker over maxMemory is replaced between jobs', async () => {
    const app = await openApp('sqlite', { maxMemory: '300MB' });
    await app.pushMany('leaky', 2);
    await app.work();
    await app.isEmpty();
    const [first, second] = app.ledger('end');
    expect([first.attempt, second.attempt, first.pid === second.pid]).toEqual([1, 1, false]);
  });

  test('each supervisor says what it runs, and options say what they leave unserved', async () => {
    const supervisors = { mail: { queues: ['mail'], workers: 2 }, main: { queues: ['high', 'default'] } };
    const app = await openApp('sqlite', { supervisors });
    await (
      await app.work()
    ).prints(
      'mail: running jobs from mail with 2 workers\nmain: running jobs from high, default with 1 worker\n',
    );
    await (await app.work('--queue', 'high')).prints('Left unserved: mail, default');
  });

  test('supervise() runs beside an application, which ends by itself after stop()', async () => {
    const app = await openApp('sqlite');
    const id = await app.push('quick');
    const script = `
      import { supervise } from 'drayq';
      const workers = await supervise({ config: ${JSON.stringify(APP_CONFIG)} });
      await workers.reload();
      process.once('SIGUSR2', () => workers.stop());
      console.log('started');`;
    const application = startNode(['--input-type=module', '-e', script], { cwd: ROOT, env: app.env });
    await application.prints('started');
    await app.sees('end', id);
    application.signal('SIGUSR2');
    expect(await application.ended).toMatchObject({ code: 0, stderr: '' });
  });
});

test('/ready is red while no worker can load the code', async () => {
  const app = await openApp('sqlite');
  const tree = await app.work('--health-port', '0', '--health-host', '127.0.0.1');
  const port = /"port":(\d+)/.exec(tree.output.stdout)![1];
  const ready = async () => (await fetch(`http://127.0.0.1:${port}/ready`)).status;
  const { pid } = await app.sees('end', await app.push('quick'));
  app.breakRelease();
  process.kill(pid, 'SIGKILL');
  await expect.poll(ready).toBe(503);
  rmSync(join(app.folder, 'broken'));
  await expect.poll(ready).toBe(200);
});

test.runIf(sharedStoreKinds.includes('redis'))(
  'drayq check warns of a Redis that keeps nothing on disk',
  async () => {
    const server = await startServer('redis', { config: ['appendonly no'] });
    onTestFinished(() => server.stop());
    const app = await openApp('redis', {}, server.url);
    expect(await app.start(['check']).ended).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Warning: Redis at .* a restart loses .* set appendonly to yes\.$/m),
    });
  },
);

test('the readable log spells out terminal escapes in a message, a field and an error', async () => {
  const app = await openApp('sqlite', { isTerminal: true });
  await app.push('echoing', { text: '\x1b[2J\x9b\r\u202e' });
  const { stdout } = await app.start(['work', '--stop-when-empty'], { FORCE_COLOR: '0' }).ended;
  for (const place of ['message ', 'field=', 'Error: error '])
    expect(stdout).toContain(`${place}\\u001b[2J\\u009b\\u000d\\u202e`);
  expect(stdout).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
});
