import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { drayq, project, temporaryFolder } from '../support/processes.ts';

const CONFIG = `
import { defineConfig, defineJob, PermanentError, schedule, unchecked } from 'drayq';
const fail = defineJob({ name: 'fail', data: unchecked(), handle({ why }) { throw new PermanentError(why); } });
const child = defineJob({ name: 'child', queue: 'later', retry: { tries: 7 }, handle() {} });
const parent = defineJob({
  name: 'parent',
  async handle(_, { step }) {
    await step.run('first', () => 41);
    await Promise.all([step.waitFor('approval'), step.call('second', child)]);
  },
});
export default defineConfig({
  jobs: [fail, child, parent],
  timeout: '1m',
  schedule: [schedule(child, {}, { cron: '0 8 * * mon-fri', timezone: 'Europe/Paris' })],
});`;

const json = async (cwd: string, ...args: string[]) =>
  JSON.parse((await drayq(cwd, [...args, '--json'])).stdout);

describe('init', () => {
  test('writes a project that greets, from any of its folders, and overwrites nothing', async () => {
    const folder = project({ '.gitignore': 'node_modules\r\ndist' });
    await drayq(folder, ['init']);
    mkdirSync(join(folder, 'src'));
    await drayq(join(folder, 'src'), ['push', 'hello', '{"name":"Ada"}']);
    expect(await drayq(folder, ['work', '--stop-when-empty'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Hello, Ada!'),
      stderr: '',
    });
    expect(existsSync(join(folder, '.drayq/jobs.db'))).toBe(true);
    expect(await json(folder, 'init')).toEqual({
      wrote: [],
      kept: ['drayq.config.ts', 'jobs/hello.ts', '.gitignore'],
    });
    expect(readFileSync(join(folder, '.gitignore'), 'utf8')).toBe('node_modules\r\ndist\r\n.drayq/\r\n');
  });

  test("imports without an extension where TypeScript follows a bundler's rules", async () => {
    const folder = project({ 'tsconfig.json': '{ "compilerOptions": { "moduleResolution": "Bundler" } }' });
    await drayq(folder, ['init']);
    expect(readFileSync(join(folder, 'drayq.config.ts'), 'utf8')).toContain("from './jobs/hello';");
    expect(await drayq(folder, ['push', 'hello', '{"name":"Ada"}'])).toMatchObject({ code: 0 });
  });
});

describe('commands', () => {
  test('list, show, retry and forget failed jobs, whose text stays text', async () => {
    const folder = project({ 'drayq.config.js': CONFIG });
    const why = '\x1b[2Jcleared\x9b\r';
    const { id } = await json(folder, 'push', 'fail', JSON.stringify({ why }));
    await drayq(folder, ['work', '--stop-when-empty']);
    const [listed, shown, failed] = await Promise.all([
      drayq(folder, ['failed']),
      drayq(folder, ['show', id]),
      json(folder, 'failed'),
    ]);
    expect(listed.stdout).toMatch(new RegExp(`${id} +default +fail +\\S+ ago +threw: \\\\u001b\\[2Jcleared`));
    expect(shown.stdout).toContain('PermanentError');
    expect(listed.stdout + shown.stdout).not.toMatch(/[^\P{Cc}\n]/u);
    expect(failed).toMatchObject([{ id, job: 'fail', data: { why }, reason: 'threw' }]);

    expect(await json(folder, 'retry', id)).toMatchObject({ retried: 1 });
    expect(await drayq(folder, ['forget', id])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('is pending'),
    });
    await drayq(folder, ['cancel', id]);
    expect(await json(folder, 'forget', 'all')).toEqual({ forgotten: 0 });
    expect(await json(folder, 'forget', id)).toEqual({ forgotten: 1 });
  });

  test('show steps, queues, the schedule and effective settings', async () => {
    const folder = project({ 'drayq.config.js': CONFIG });
    const { id } = await json(folder, 'push', 'parent');
    await drayq(folder, ['work', '--stop-when-empty']);
    await drayq(folder, ['pause', 'later']);
    const [shown, status, entries, check] = await Promise.all([
      drayq(folder, ['show', id]),
      json(folder, 'status'),
      json(folder, 'schedule'),
      drayq(folder, ['check']),
    ]);
    expect(shown.stdout).toMatch(
      /first \(run\) done: 41\n.*approval \(waitFor\) waits for a signal\n.*second \(call\) waits: 1 job child, 1 open/,
    );
    expect(status).toMatchObject({
      default: { waiting: 1 },
      later: { pending: 1, paused: true, unserved: true, workers: 0, oldestDue: expect.any(Number) },
    });
    expect(entries).toMatchObject([{ job: 'child', nextAt: expect.stringMatching(/T0[67]:00:00/) }]);
    expect(check.stdout).toMatch(/7 tries \(from the job\)[^]*1m for each try \(from the config\)/);
    expect(check).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('No supervisor takes jobs from: later'),
    });
  });

  test('install writes the next migration once', async () => {
    const folder = project({
      'drayq.config.js': "export default { store: 'postgres://127.0.0.1:1/app' };",
      'migrations/0007_users.sql': '',
    });
    expect(await json(folder, 'install')).toEqual({ file: 'migrations/0008_drayq.sql', wrote: true });
    expect(await json(folder, 'install')).toMatchObject({ wrote: false });
    expect(readdirSync(join(folder, 'migrations'))).toHaveLength(2);
    expect(readFileSync(join(folder, 'migrations/0008_drayq.sql'), 'utf8')).toContain('drayq_jobs');
  });

  test('install writes only the upgrade for a project that has the migration of 0.1', async () => {
    const dump = readFileSync('test/fixtures/formats/1/postgres.sql', 'utf8').replaceAll('fixture', 'drayq');
    const folder = project({
      'drayq.config.js': "export default { store: 'postgres://127.0.0.1:1/app' };",
      'migrations/0007_drayq.sql': dump.split('DELETE FROM drayq_meta')[0].replaceAll('\n', '\r\n'),
    });
    expect(await json(folder, 'install')).toEqual({ file: 'migrations/0008_drayq.sql', wrote: true });
    expect(await json(folder, 'install')).toEqual({ file: 'migrations/0008_drayq.sql', wrote: false });
    const upgrade = readFileSync(join(folder, 'migrations/0008_drayq.sql'), 'utf8');
    expect(upgrade).toContain(`SET value = '2'`);
    expect(upgrade).not.toMatch(/CREATE TABLE[^(]*drayq_jobs/);
  });

  test('a TypeScript config follows the paths of tsconfig.json, and imports JSX', async () => {
    const folder = project({
      'tsconfig.json': '{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }',
      'node_modules/react/jsx-runtime.js': 'exports.jsx = (tag, { children }) => `${tag}:${children}`;',
      'src/mail.tsx': 'export const mail = <p>Hello</p>;',
      'drayq.config.ts': "import { mail } from '@/mail'; console.log(<string>mail); export default {};",
    });
    expect(await drayq(folder, ['migrate'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('p:Hello'),
    });
  });

  test("a TypeScript config imports modules that are marked 'server-only'", async () => {
    const folder = project({
      'db.ts': "import 'server-only';",
      'drayq.config.ts': "import './db'; export default {};",
    });
    expect(await drayq(folder, ['migrate'])).toMatchObject({ code: 0, stderr: '' });
  });

  test('.env is read as Windows saves it', async () => {
    const folder = project({
      'drayq.config.ts': 'export default { store: process.env.QUEUE_URL! };',
      '.env': '\uFEFFexport QUEUE_URL = "sqlite:data/q.db" # here\r\n',
    });
    expect((await drayq(folder, ['migrate'])).code).toBe(0);
    expect(existsSync(join(folder, 'data/q.db'))).toBe(true);
  });

  test('a SQLite path may start with ~, as in a .env that no shell has read', async () => {
    const folder = project({ 'drayq.config.js': "export default { store: 'sqlite:~/q.db' };" });
    const HOME = temporaryFolder();
    expect((await drayq(folder, ['migrate'], { HOME })).code).toBe(0);
    expect([existsSync(join(HOME, 'q.db')), existsSync(join(folder, '~'))]).toEqual([true, false]);
  });

  test.each(['~/q.db', 'q.db?cache=shared'])(
    'a SQLite file that is named %s keeps its jobs',
    async (name) => {
      const folder = project({
        'drayq.config.js': `import { defineJob } from 'drayq';
        export default { store: process.env.STORE, jobs: [defineJob({ name: 'job', handle() {} })] };`,
      });
      const file = join(folder, name);
      const HOME = temporaryFolder();
      const pushed = await drayq(folder, ['push', 'job'], { STORE: pathToFileURL(file).href });
      const shown = await drayq(folder, ['show', pushed.stdout.trim(), '--json'], {
        STORE: `sqlite:${name}`,
        HOME,
      });
      expect(JSON.parse(shown.stdout)).toMatchObject({ job: 'job', state: 'pending' });
    },
  );
});

describe('bad input gets one message with the fix', () => {
  const config = (text: string) => ({ 'drayq.config.js': text });
  const IN_MEMORY = `import { defineJob, schedule } from 'drayq';
    const job = defineJob({ name: 'job', handle() {} });
    export default { store: 'memory:', jobs: [job], schedule: [schedule(job, {}, { every: '1d' })] };`;
  test.each<[string[], Record<string, string | Buffer>, RegExp, object?]>([
    [['work'], {}, /no drayq.config.ts.*drayq init/],
    [['work'], config('export const config = {};'), /no default export/],
    [['work'], { 'drayq.config.ts': 'export const config = {};' }, /no default export/],
    [['work'], { 'drayq.config.ts': 'const config = {};' }, /no default export/],
    [['status'], { 'drayq.config.cjs': `const config = { store: 'memory:' };` }, /no default export/],
    [['work'], config('export default { supervisors: new Map() };'), /supervisors is .*Give an object/],
    [['work'], config('export default { carry: new Map() };'), /carry is .*Give each/],
    [['work'], { 'drayq.config.ts': 'export default {' }, /drayq.config.ts did not load/],
    [
      ['work'],
      { 'drayq.config.ts': '', 'tsconfig.json': '{ "extends": "@example/tsconfig" }' },
      /If tsconfig.json extends it/,
    ],
    [['work'], config('export default { worker: 2 };'), /worker is not a known key. Did you mean workers\?/],
    [['work'], config("export default { store: 'memory:' };"), /cannot share/],
    [
      ['work'],
      config(
        "import { sqliteStore } from 'drayq/sqlite'; export default { store: sqliteStore({ path: ':memory:' }) };",
      ),
      /cannot share/,
    ],
    [['push', 'job'], config(IN_MEMORY), /the job would be lost/],
    [['schedule', 'run', 'daily'], config(IN_MEMORY), /the job would be lost/],
    [['failed'], config("export default { store: 'file:./dev.db?connection_limit=1' };"), /Remove the \?/],
    [['failed'], config('export default { store: process.env.NO_SUCH_URL };'), /store is undefined/],
    [['failed'], config('export default {};'), /in production/, { NODE_ENV: 'production' }],
    [
      ['failed'],
      config("export default { store: 'mongodb://u:hunter2@127.0.0.1' };"),
      /^(?!.*hunter2).*unknown scheme mongodb/,
    ],
    [
      ['failed'],
      { ...config('export default {};'), '.env': Buffer.from('\uFEFFA=1', 'utf16le') },
      /Save it as UTF-8/,
    ],
    [['work', '--workers', '4x'], config(CONFIG), /--workers is '4x'/],
    [['work', '--queue', 'a,,b'], config(CONFIG), /a name at every comma/],
    [['work', '--supervisor', 'mail'], config(CONFIG), /no supervisor named 'mail'/],
    [['work', '--supervisor', 'a', '--supervisor', 'b'], config(CONFIG), /--supervisor is given twice/],
    [['check'], config('export default { jobs: () => new Promise(() => {}) };'), /can never settle/],
    [['push', 'fial'], config(CONFIG), /Did you mean fail\?/],
    [['push', 'fail', '{why:1}'], config(CONFIG), /not JSON.*Quote it/],
    [['push', 'child', '{"a":1}'], config(CONFIG), /takes no data/],
    [['retry', "'; --"], config(CONFIG), /There is no job/],
    [['reload'], config(CONFIG), /nothing to reload/],
  ])('%j %#', async (args, files, message, env) => {
    const { code, stdout, stderr } = await drayq(project(files), args, env);
    expect([code, stdout]).toEqual([1, '']);
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(/^\s+at /m);
  });
});

test('push and schedule run say when another job has the key', async () => {
  const folder = project({
    'drayq.config.js': `import { defineJob, schedule } from 'drayq';
      const once = defineJob({ name: 'once', unique: { until: 'finished' }, handle() {} });
      export default { jobs: [once], schedule: [schedule(once, {}, { every: '1d' })] };`,
  });
  const { id, ...first } = await json(folder, 'push', 'once');
  expect(first).toEqual({ isDuplicate: false });
  const notice = `No job was added: job ${id} has the same unique or debounce key.\n`;
  const [again, delayed, [entry]] = await Promise.all([
    drayq(folder, ['push', 'once']),
    json(folder, 'push', 'once', '--delay', '1h'),
    json(folder, 'schedule'),
  ]);
  expect(again).toMatchObject({ code: 0, stdout: `${id}\n`, stderr: notice });
  expect(delayed).toEqual({ id, isDuplicate: true });
  expect(await drayq(folder, ['schedule', 'run', entry.id])).toMatchObject({ code: 0, stdout: notice });
});

test.each(['export =', 'module.exports =', 'export default'])(
  'a .cts config can end in %s',
  async (exporting) => {
    const config = `const queue: string = 'mail'; ${exporting} { store: 'memory:', queue, jobs: [job] };`;
    const job = "const job = require('drayq').defineJob({ name: 'send', handle() {} });";
    const ended = await drayq(project({ 'drayq.config.cts': `${job}\n${config}` }), ['check']);
    expect(ended).toMatchObject({ code: 0, stdout: expect.stringContaining('mail') });
  },
);
