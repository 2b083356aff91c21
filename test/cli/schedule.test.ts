import { expect, test } from 'vitest';
import { drayq, project } from '../support/processes.ts';

const CONFIG = `
import { defineConfig, defineJob, schedule } from 'drayq';
const report = defineJob({ name: 'report', handle() {} });
const signUp = defineJob({
  name: 'sign-up',
  handle: (_, { queue }) => queue.schedules.set('report:acme', schedule(report, {}, { cron: '0 8 29 2 *' })),
});
export default defineConfig({ jobs: [report, signUp], schedule: [schedule(signUp, {}, { cron: '0 0 29 2 *' })] });`;

test('schedule lists, runs, pauses, resumes and removes entries', async () => {
  const folder = project({ 'drayq.config.js': CONFIG });
  const schedule = (...args: string[]) => drayq(folder, ['schedule', ...args]);
  const listed = async (...args: string[]) => JSON.parse((await schedule('--json', ...args)).stdout);

  const [{ id }] = await listed();
  expect((await schedule('run', id)).stdout).toMatch(/^Pushed job \w+\.\n$/);
  await drayq(folder, ['work', '--stop-when-empty']);
  expect((await schedule('pause', 'report:acme')).stdout).toBe('Paused report:acme.\n');
  expect((await schedule()).stdout).toMatch(
    /\nconfig:sign-up:.*-02-29T00:00.* ago +completed\nreport:acme +report +default +0 8 29 2 \* \(UTC\) +paused +none +none\n$/,
  );

  await schedule('resume', 'report:acme');
  expect(await listed('--after', id, '--limit', '1')).toMatchObject([{ id: 'report:acme', isPaused: false }]);
  expect((await schedule('remove', 'report:acme')).stdout).toBe('Removed report:acme.\n');
  expect(
    await Promise.all([schedule('pause', 'report:acme'), schedule('remove', id), schedule('puase', id)]),
  ).toMatchObject([
    { code: 1, stderr: expect.stringContaining("no schedule with the id 'report:acme'") },
    { code: 1, stderr: expect.stringContaining('Remove it there, or pause it') },
    { code: 1, stderr: expect.stringContaining('Did you mean pause?') },
  ]);
});
