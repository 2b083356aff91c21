import { defineJob, schedule } from 'drayq';
import { createDashboard } from 'drayq/dashboard';
import { expect, test } from 'vitest';
import { latch, openQueue, range } from '../support/queues.ts';
import { inChromium, visit } from './chromium.ts';
import { clientOf, failing, listen } from './support.ts';

const saying = (amount: number, message: string) => range(amount).map(() => ({ message }));

async function openDashboard() {
  const opened = await openQueue('memory', { jobs: [failing] });
  return { ...opened, url: await listen(createDashboard(opened.queue, { authorize: () => true })) };
}

inChromium(() => {
  test("forgetting a group on a queue's page touches only the jobs that the dialog counted", async () => {
    const { queue, drain, url } = await openDashboard();
    await queue.pushMany(failing, [...saying(200, 'HTTP error 503'), ...saying(10, 'HTTP error 404')]);
    await queue.on('mail').pushMany(failing, saying(7, 'HTTP error 503'));
    await queue.work({ queues: ['default', 'mail'], stopWhenEmpty: true });
    const { page, problems, sees, press } = await visit(`${url}#/overview?queue=default`);

    const group = page.getByRole('listitem').filter({ hasText: 'HTTP error 503' });
    expect(await group.locator('.amount').textContent()).toBe('200');
    await group.getByRole('button', { name: 'Forget' }).click();
    await sees('Forget 200 failed jobs in default with this error?');
    await queue.pushMany(failing, saying(3, 'HTTP error 503'));
    await drain();
    await press('Yes, forget');
    await sees('Forgot 200 jobs.');
    expect(await queue.counts()).toMatchObject({ default: { failed: 13 }, mail: { failed: 7 } });
    expect(problems).toEqual([]);
  });

  test('a dialog closes when its page is left', async () => {
    const { queue, drain, url } = await openDashboard();
    const [first, second] = await queue.pushMany(failing, saying(2, 'No'));
    await drain();
    const { page, sees, press } = await visit(`${url}#/job?id=${first}`);
    await page.goto(`${url}#/job?id=${second}`);
    await sees(second);
    await press('Forget');
    await sees('Forget this failing job?');
    await page.goBack();
    await page.locator('dialog').waitFor({ state: 'detached' });
    expect(await queue.count({ state: 'failed' })).toBe(2);
  });

  test('a delayed job is run now', async () => {
    const { queue, url, stateOf } = await openDashboard();
    const ids = await queue.pushMany(failing, saying(2, 'Later'));
    for (const id of ids) await queue.reschedule(id, '1h');
    const { sees, press } = await visit(`${url}#/job?id=${ids[0]}`);
    await press('Run now');
    await press('Yes, run');
    await sees('Brought forward 1 job.');
    expect(await Promise.all(ids.map(stateOf))).toEqual(['pending', 'delayed']);
  });

  test('Run now says when another job has the key of an entry', async () => {
    const once = defineJob({ name: 'once', unique: { until: 'finished' }, handle() {} });
    const { queue } = await openQueue('memory', {
      jobs: [once],
      schedule: [schedule(once, {}, { cron: '0 8 29 2 *' })],
    });
    const id = await queue.push(once);
    const url = await listen(createDashboard(queue, { authorize: () => true }));
    const { sees, press } = await visit(`${url}#/schedule`);
    await press('Run now');
    await press('Yes, run');
    await sees(`No job was added: job ${id} has the same unique or debounce key.`);
  });

  test('an entry of the schedule is paused, run and resumed, and links to its last run', async () => {
    const report = defineJob({
      name: 'report',
      handle: () => Promise.reject(new Error('No paper')),
    });
    const { queue, work } = await openQueue('memory', {
      jobs: [report],
      tries: 1,
      schedule: [schedule(report, {}, { cron: '0 8 29 2 *' })],
    });
    work();
    const url = await listen(createDashboard(queue, { authorize: () => true }));
    const { page, problems, sees, press } = await visit(`${url}#/schedule`);
    for (const [button, verb, result, isPaused] of [
      ['Pause', 'pause', 'Paused', true],
      ['Run now', 'run', 'Pushed', true],
      ['Resume', 'resume', 'Resumed', false],
    ] as const) {
      await press(button);
      await press(`Yes, ${verb}`);
      await sees(`${result} report`);
      expect(await queue.schedules.list()).toMatchObject([{ isPaused }]);
    }
    await page.locator('[data-label="Last outcome"]', { hasText: 'failed' }).waitFor();
    await page.locator('[data-label="Last run"] a').click();
    await sees('Error: No paper');
    expect(problems).toEqual([]);
    await expect(clientOf(queue).act('schedule/pause', { id: 'gone' })).rejects.toThrow('no schedule');
    const viewer = clientOf(queue, { authorize: () => 'read-only' });
    await expect(viewer.act('schedule/run', { id: 'any' })).rejects.toThrow('403');
  });

  test('Stop leaves the remaining queues alone', async () => {
    const { queue, url } = await openDashboard();
    for (const name of ['a', 'b', 'c']) await queue.on(name).push(failing, { message: '' });
    const { page, sees, press } = await visit(url);
    const slow = latch();
    await page.route(/api%2Fpause/, (route) => slow.opened.then(() => route.continue()));
    await press('Pause all');
    await press('Yes, pause');
    await press('Stop');
    slow.open();
    await sees('Paused 1 of 3 queues.');
    await expect.poll(() => page.getByRole('button', { name: 'Resume', exact: true }).count()).toBe(1);
  });
});
