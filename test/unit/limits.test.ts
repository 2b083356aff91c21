import { defineJob, unchecked } from 'drayq';
import { expect, test } from 'vitest';
import { RateWindow } from '../../src/features/limits/rate-window.ts';
import { Room } from '../../src/features/limits/room.ts';
import { Turns } from '../../src/features/limits/turns.ts';
import { Usage } from '../../src/features/limits/usage.ts';
import { waiterFor } from '../../src/features/limits/waiter.ts';
import { openQueue } from '../support/queues.ts';

test('a rate holds in a round that goes on for longer than its span', async () => {
  const job = defineJob({ name: 'job', rateLimit: { max: 1, per: '50ms' } });
  const { queue, store } = await openQueue('memory');
  const { headers } = await store.read({ headers: [await queue.push(job)] });
  const waiter = waiterFor(headers[0]!, undefined);
  const [{ key }] = waiter.rules;
  const usage = new Usage(new Turns(false));
  usage.windows.set(key, new RateWindow(key, null, 0));

  const room = new Room(usage, 1000, 0);
  expect(room.refusalOf(waiter, waiter.rules)).toBeUndefined();
  room.use(waiter, waiter.rules, 'worker', 'grant');
  expect(room.refusalOf(waiter, waiter.rules)).toMatchObject({ until: 1050 });
});

test('a window that is full of unconfirmed grants opens a period after the oldest', () => {
  const rule = { option: 'rateLimit', key: 'r:key', max: 1, per: 500 } as const;
  const window = new RateWindow(rule.key, null, 1000);
  window.grant('grant', rule);
  expect(window.opening(rule, 0, 1200)).toBe(1500);
  expect(window.opening(rule, 0, 1600)).toBe(2100);
});

test('a debounced job that is pushed again to another queue does not join the lane there', async () => {
  const debounce = { wait: '1h', key: (n: number) => n } as const;
  const job = defineJob({ name: 'job', data: unchecked<number>(), fair: { key: () => 'a' }, debounce });
  const { queue, store } = await openQueue('memory');
  await queue.on('other').push(job, 1);
  const { headers } = await store.read({ headers: await queue.pushMany(job, [1, 2]) });
  expect(headers.map((header) => header!.queue)).toEqual(['other', 'default']);
  expect(new Set(headers.map((header) => waiterFor(header!, undefined).lane)).size).toBe(2);
});
