import { expect, test, vi } from 'vitest';
import { readSettings } from '../../src/config/settings.ts';
import { serveHealth } from '../../src/monitor/health.ts';
import { Backend } from '../../src/queue/backend.ts';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';

test('a store with only the core is up for as long as it answers', async () => {
  const store = Object.assign(new MemoryStore(), { capabilities: [] });
  const backend = new Backend(readSettings({ store }));
  const port = await serveHealth({ backend, activity: new Map(), isWorking: () => true }, 0, '127.0.0.1');
  const metrics = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  expect(await metrics()).toContain('\ndrayq_store_up 1\n');
  vi.spyOn(store, 'read').mockRejectedValue(new Error('The store is down.'));
  expect(await metrics()).toContain('\ndrayq_store_up 0\n');
});
