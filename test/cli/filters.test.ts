import { spawnSync } from 'node:child_process';
import { defineJob, PermanentError } from 'drayq';
import { expect, test } from 'vitest';
import { CLI, project } from '../support/processes.ts';
import { queueWith } from '../support/queues.ts';

const charge = defineJob({
  name: 'charge',
  keepLog: true,
  handle(_, { log }) {
    log.info({ cents: 5 }, 'Charging');
    throw new PermanentError('declined');
  },
});

function open() {
  const cwd = project({
    'drayq.config.js': `import { defineJob } from 'drayq';
      export default { store: 'sqlite:jobs.db', jobs: [defineJob({ name: 'remind', handle() {} })] };`,
  });
  const run = (line: string, input = '') =>
    spawnSync(process.execPath, [CLI, ...line.split(' ')], { cwd, input, encoding: 'utf8' });
  return { run, queue: queueWith({ store: `sqlite:${cwd}/jobs.db`, jobs: [charge] }) };
}

test('the commands find and steer jobs by a filter', { timeout: 120_000 }, async () => {
  const { run, queue } = open();
  const failed = await queue.push(charge, {}, { tags: ['order:1'] });
  await queue.work({ stopWhenEmpty: true });
  const id = run('push remind --tag order:1 --tag vip').stdout.trim();
  expect(run('jobs --tag order:1').stdout).toMatch(/remind +pending .* order:1 vip\n.*charge +failed/);
  expect(run(`show ${failed}`).stdout).toMatch(
    /tags +order:1\n.*started .*Log\n.*info +Charging {"cents":5}/s,
  );
  expect(run('reschedule --tag vip 2h').stdout).toBe('Rescheduled 1 job.\n');
  expect(await queue.find(id)).toMatchObject({ state: 'delayed' });
  expect(run(`reschedule ${failed} 0`).stderr).toContain(
    'is failed, and only jobs that are pending, delayed',
  );
  expect(JSON.parse(run('retry --job charge --json').stdout)).toEqual({ retried: 1, duplicates: 0 });
  expect(run('cancel --tag order:1 --state delayed').stdout).toBe('Cancelled 1 job.\n');
  expect(await queue.jobs()).toMatchObject([
    { id: failed, state: 'pending' },
    { id, state: 'cancelled' },
  ]);
});

test('now is a time, and a misspelled job or queue is pointed out', { timeout: 120_000 }, async () => {
  const { run, queue } = open();
  const id = run('push remind --delay 1h').stdout.trim();
  expect(run(`reschedule ${id} now`).stdout).toBe('Rescheduled 1 job.\n');
  expect(await queue.find(id)).toMatchObject({ state: 'pending' });
  expect(run('jobs --job remnid')).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/no job named 'remnid'.*remind/),
  });
  expect(run('cancel --queue defualt')).toMatchObject({
    status: 0,
    stdout: 'Cancelled 0 jobs.\n',
    stderr: expect.stringMatching(/No supervisor names defualt.*default/),
  });
  expect(run('retry --job remind --queue default')).toMatchObject({
    stdout: 'Retried 0 jobs.\n',
    stderr: '',
  });
});

test(
  'purge gives the count and asks, and nothing is touched on an unclear command',
  { timeout: 120_000 },
  async () => {
    const { run, queue } = open();
    await queue.pushMany(charge, [{}, {}], { tags: ['a'] });
    await queue.push(charge);
    expect(run('purge --yes')).toMatchObject({ status: 1, stderr: expect.stringContaining('give either') });
    expect(run('cancel all').stderr).toContain('give either');
    expect(run('cancel --tag b --tag a').stderr).toContain('--tag is given twice');
    expect(run('purge --tag a').stderr).toMatch(/deletes 2 jobs for good.*Nothing was purged.*--yes/s);
    expect(await queue.count({ state: 'pending' })).toBe(3);
    expect(run('purge --tag a', 'y\n').stdout).toBe('Purged 2 jobs.\n');
    expect(run('purge --queue default --yes').stdout).toBe('Purged 1 job.\n');
  },
);
