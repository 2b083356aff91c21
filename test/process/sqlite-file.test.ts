import { spawnSync } from 'node:child_process';
import { renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openProject } from '../support/app/project.ts';
import { CLI, startNode, temporaryFolder } from '../support/processes.ts';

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
  const app = openProject({});
  const tree = app.work();
  await app.becomes(await app.push('pass'), { state: 'completed' });
  await goOnWithout(app, tree, ['.drayq']);
});

test('they refuse to while the log of the deleted SQLite file is left', async () => {
  const app = openProject({});
  const tree = app.work();
  await app.becomes(await app.push('pass'), { state: 'completed' });
  rmSync(join(app.cwd, '.drayq/jobs.db'));
  await expect(app.push('pass')).rejects.toThrow('delete the -wal and -shm files');
  await tree.prints('delete the -wal and -shm files');
  await goOnWithout(app, tree, ['.drayq/jobs.db-wal', '.drayq/jobs.db-shm']);
});

test("a backup that is put beside the old SQLite file's log is left whole", async () => {
  const { cwd, push, becomes } = openProject({});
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

test('a SQLite file that was read-only is written once it no longer is', async () => {
  const script = `
    import { chmodSync, readdirSync } from 'node:fs';
    import { createQueue, defineJob } from 'drayq';
    const folder = process.argv[1];
    const queue = createQueue({ store: 'sqlite:' + folder + '/jobs.db' });
    const push = () => queue.push(defineJob({ name: 'job', handle() {} })).then(() => 'pushed', String);
    await push();
    await queue.close();
    // Root may write any file.
    const becomeNobody = () => process.getuid() === 0 && process.seteuid(65534);
    chmodSync(folder, 0o777);
    chmodSync(folder + '/jobs.db', 0o444);
    becomeNobody();
    console.log(await push());
    process.seteuid(process.getuid());
    for (const file of readdirSync(folder)) chmodSync(folder + '/' + file, 0o666);
    becomeNobody();
    console.log(await push());`;
  const { stdout } = await startNode(['--input-type=module', '-e', script, temporaryFolder()]).ended;
  expect(stdout).toMatch(/readonly database.*\npushed\n$/);
});
