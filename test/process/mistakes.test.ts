import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createQueue, defineJob, unchecked } from 'drayq';
import { expect, onTestFinished, test } from 'vitest';
import { CLI, project, startNode } from '../support/processes.ts';

const CONFIG = `
import { execFile, execSync } from 'node:child_process';
import { defineJob, supervise, unchecked } from 'drayq';
const handlers = {
  talk: (_, { log }) => new Promise((resolve) => (log.info('out'), process.stderr.write('err', () => setImmediate(resolve)))),
  float: (data) => new Promise(() => void Promise.reject(Object.assign(new Error('Refused.'), { config: data }))),
  exit: () => process.exit(3),
  pass() {},
  spawn: () => new Promise((resolve) => console.log('Sleeper', execFile('sleep', ['600'], resolve).pid)),
  shell: () => execSync('sleep 600 & echo $! > sleeper; wait'),
};
const config = {
  jobs: Object.entries(handlers).map(([name, handle]) => defineJob({ name, data: unchecked(), handle, keep: '1h' })),
  ...JSON.parse(process.env.SETTINGS),
};
export default config;`;

function open(settings: object, setUp = '') {
  const cwd = project({ 'drayq.config.js': `${CONFIG}\n${setUp}` });
  const queue = createQueue({ store: `sqlite:${join(cwd, '.drayq/jobs.db')}` });
  onTestFinished(() => queue.close());
  const env = { SETTINGS: JSON.stringify(settings) };
  return {
    cwd,
    env,
    push: (name) => queue.push(defineJob({ name, data: unchecked() }), { token: 'SECRET' }),
    work: (...args) => startNode([CLI, 'work', ...args], { cwd, env }),
    becomes: (id, fields) => expect.poll(() => queue.find(id), { timeout: 50_000 }).toMatchObject(fields),
  };
}

test('jobs go on when nobody reads the output any more', async () => {
  const { cwd, env, push, becomes } = open({ tries: 1 });
  const parent = spawn(process.execPath, [CLI, 'work'], { cwd, env: { ...process.env, ...env } });
  const exited = once(parent, 'exit');
  onTestFinished(async () => void (parent.kill(), await exited));
  await once(parent.stdout, 'data');
  parent.stdout.destroy();
  parent.stderr.destroy();
  for (const id of [await push('talk'), await push('talk')]) await becomes(id, { state: 'completed' });
});

test('an uncaught rejection is named as the cause of death, without its properties', async () => {
  const { push, work, becomes } = open({ tries: 1 });
  const { output } = work();
  await becomes(await push('float'), {
    reason: 'worker-died',
    error: { message: expect.stringMatching(/uncaught error.*Refused\./) },
  });
  expect(output.stderr).toMatch(/uncaught Error: Refused\.\n +at /);
  expect(output.stdout + output.stderr).not.toContain('SECRET');
});

test('without a parent it ends the process too, unless the application listens for it', async () => {
  const alone = open({});
  await alone.push('float');
  const { code, stderr } = await alone.work('--single').ended;
  expect([code, stderr.includes('Refused.'), stderr.includes('SECRET')]).toEqual([1, true, false]);

  const listening = open({ concurrency: 2 }, `process.on('uncaughtException', () => console.log('Heard.'));`);
  await listening.push('float');
  await listening.work('--single').prints('Heard.');
  await listening.becomes(await listening.push('pass'), { state: 'completed' });
});

test('a program that a handler has started ends with its worker', async () => {
  const { cwd, push, work, becomes } = open({ tries: 1, timeout: '2s', grace: 0 });
  work();
  await becomes(await push('shell'), { reason: 'timed-out' });
  const sleeper = Number(readFileSync(join(cwd, 'sleeper'), 'utf8'));
  await expect.poll(() => isRunning(sleeper)).toBe(false);
});

test.each([[[]], [['--single']]])('so does one that outlasts the grace of work %j', async (args) => {
  const { push, work } = open({ grace: 0 });
  await push('spawn');
  const tree = work(...args);
  await tree.prints('Sleeper');
  tree.signal('SIGTERM');
  const sleeper = Number(/Sleeper (\d+)/.exec((await tree.ended).stdout)![1]);
  await expect.poll(() => isRunning(sleeper)).toBe(false);
});

test('a worker that blocks while it loads does not outlive its parent', async () => {
  const tree = open({}, `if (process.send) { console.log('Loading.'); for (;;); }`).work();
  await tree.prints('Loading.');
  tree.signal('SIGKILL');
  expect(await tree.ended).toMatchObject({ code: null });
});

test('a crash while the code loads does not show the properties of its error', async () => {
  const crash = `if (process.send) Promise.reject(Object.assign(new Error('Refused.'), { token: 'SECRET' }));`;
  const { code, stderr } = await open({}, crash).work().ended;
  expect([code, stderr.includes('Refused.'), stderr.includes('SECRET')]).toEqual([1, true, false]);
});

test('supervise is refused inside a worker', async () => {
  const nested = `if (process.send && !process.env.IS_NESTED) { process.env.IS_NESTED = 1; supervise(); }`;
  await open({}, nested).work().prints('supervise was called inside a worker');
});

test('a logger that throws ends neither a worker nor its parent', async () => {
  const breaking = `
    const fail = () => { throw new Error('The transport has exited.'); };
    config.logger = { debug: fail, info: fail, warn: fail, error: fail, child: () => config.logger };`;
  const { push, work, becomes } = open({ tries: 1 }, breaking);
  const tree = work();
  await becomes(await push('talk'), { reason: 'threw' });
  await becomes(await push('exit'), { reason: 'worker-died' });
  await becomes(await push('pass'), { state: 'completed' });
  await tree.prints("The config's logger threw");
});

/** Deletes these paths while the worker is frozen, and expects it and the pusher to go on with a new file. */
async function goOnWithout({ cwd, push, becomes }, tree, paths: string[]) {
  tree.signalAll('SIGSTOP');
  for (const path of paths) rmSync(join(cwd, path), { recursive: true });
  const id = await push('pass');
  tree.signalAll('SIGCONT');
  await becomes(id, { state: 'completed' });
  await tree.prints('was deleted or replaced, with its jobs. It is opened afresh');
  expect((await startNode([CLI, 'show', id], { cwd, env: { SETTINGS: '{}' } }).ended).stdout).toContain(
    'completed',
  );
}

test('a pusher and a worker go on with a new SQLite file once theirs is deleted', async () => {
  const app = open({});
  const tree = app.work();
  await app.becomes(await app.push('pass'), { state: 'completed' });
  await goOnWithout(app, tree, ['.drayq']);
});

test('they refuse to while the log of the deleted SQLite file is left', async () => {
  const app = open({});
  const tree = app.work();
  await app.becomes(await app.push('pass'), { state: 'completed' });
  rmSync(join(app.cwd, '.drayq/jobs.db'));
  await expect(app.push('pass')).rejects.toThrow('delete the -wal and -shm files');
  await tree.prints('delete the -wal and -shm files');
  await goOnWithout(app, tree, ['.drayq/jobs.db-wal', '.drayq/jobs.db-shm']);
});

test("a backup that is put beside the old SQLite file's log is left whole", async () => {
  const { cwd, push, becomes } = open({});
  const [file, backup] = [join(cwd, '.drayq/jobs.db'), join(cwd, 'backup.db')];
  const saved = await push('pass');
  const copy = `new (require('better-sqlite3'))(process.argv[1]).prepare('VACUUM INTO ?').run(process.argv[2])`;
  expect(spawnSync(process.execPath, ['-e', copy, file, backup]).status).toBe(0);
  const later = await push('pass');
  renameSync(backup, file);
  await expect(push('pass')).rejects.toThrow('delete the -wal and -shm files');
  for (const suffix of ['-wal', '-shm']) rmSync(file + suffix);
  await becomes(saved, { state: 'pending' });
  expect((await startNode([CLI, 'show', later], { cwd, env: { SETTINGS: '{}' } }).ended).code).toBe(1);
});

/** An orphan that has ended stays a zombie until something reaps it. */
function isRunning(pid: number) {
  return /^[^Z\s]/.test(spawnSync('ps', ['-o', 'state=', '-p', `${pid}`], { encoding: 'utf8' }).stdout);
}
