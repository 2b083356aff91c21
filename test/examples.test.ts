import { createTestQueue } from 'drayq/testing';
import { expect, test, vi } from 'vitest';
import config from '../examples/shop/drayq.config.js';
import { teamOrder } from '../examples/shop/jobs.js';
import { startNode } from './support/processes.ts';

test('the demo charges two orders, one after a retry, lists the third as failed, and ends by itself', async () => {
  const { code, stdout, stderr } = await startNode(['examples/shop/demo.js']).ended;
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/"attempt":2,"msg":"Charged order 2"/);
  expect(stdout.match(/Sent the receipt/g)).toHaveLength(2);
  expect(stdout).toMatch(/Failed jobs:\n.*charge-order +threw: The card of order 3 was declined\n$/);
});

test('the demo stays up with the dashboard until Ctrl+C', async () => {
  const demo = startNode(['examples/shop/demo.js', '--dashboard']);
  await demo.prints(/The dashboard is at \S+\n/);
  expect((await fetch(/is at (\S+)/.exec(demo.output.stdout)![1])).status).toBe(200);
  demo.signalAll('SIGINT');
  expect(await demo.ended).toMatchObject({ code: 0, stderr: '' });
});

test.each([true, false])(
  'a team order is charged once, waits for approval (%s), then notifies or refunds',
  async (isApproved) => {
    const services = {
      payments: { charge: vi.fn(() => ({ id: 'c1' })), refund: vi.fn() },
      mailer: { send: vi.fn() },
    };
    const queue = createTestQueue({ ...config, services: () => services });
    const id = await queue.push(teamOrder, {
      orderId: 1,
      card: 'good',
      team: ['a@example.com', 'b@example.com'],
    });
    await queue.drain();
    expect(await queue.find(id)).toMatchObject({ state: 'waiting' });

    if (isApproved) await queue.signal(id, 'approval');
    else await queue.advance('7d');
    await queue.drain();
    expect(await queue.result(id)).toEqual({ notified: isApproved ? 2 : 0 });
    expect(services.payments.charge).toHaveBeenCalledOnce();
    expect(services.payments.refund.mock.calls).toEqual(isApproved ? [] : [['c1']]);
  },
);
