// Runs the shop and its workers on a temporary SQLite file, places three orders, and reports.
// With --dashboard it stays up and keeps ordering.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';

import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { createQueue, supervise } from 'drayq';
import { createShop } from './server.js';

const folder = mkdtempSync(join(tmpdir(), 'drayq-shop-'));
process.env.SHOP_STORE = `sqlite:${join(folder, 'jobs.db')}`;
const { default: config } = await import('./drayq.config.js');

const queue = createQueue(config);
const configPath = fileURLToPath(new URL('drayq.config.js', import.meta.url));
const workers = await supervise({ config: configPath });
const shop = await listen(createShop(queue));

for (const card of ['good', 'flaky', 'declined'])
  console.log(`POST /orders with a ${card} card:`, await order(card));
while (
  Object.values(await queue.counts()).some(
    (jobs) => jobs.pending + jobs.delayed + jobs.waiting + jobs.running > 0,
  )
)
  await sleep(50);

console.log('\nFailed jobs:');
for (const { id, job, reason, error } of await queue.jobs({ state: 'failed' }))
  console.log(`  ${id}  ${job}  ${reason}: ${error.message}`);

if (process.argv.includes('--dashboard')) await showDashboard();

shop.close();
await workers.stop();
await queue.close();
rmSync(folder, { recursive: true });

/** Runs `drayq dashboard` and places an order each second, until Ctrl+C. */
async function showDashboard() {
  const cli = fileURLToPath(new URL('dist/esm/cli.js', import.meta.resolve('drayq/package.json')));
  const dashboard = fork(cli, ['dashboard', '--config', configPath, '--port', '0']);
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => dashboard.kill());
  const cards = ['good', 'good', 'good', 'flaky', 'good', 'declined'];
  const ordering = setInterval(() => order(cards[Math.floor(Math.random() * cards.length)]), 1000);
  await once(dashboard, 'exit');
  clearInterval(ordering);
}

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(server, { url: `http://127.0.0.1:${server.address().port}` });
}

async function order(card) {
  const body = JSON.stringify({ email: 'customer@example.com', card });
  const response = await fetch(`${shop.url}/orders`, { method: 'POST', body });
  return `${response.status} ${await response.text()}`;
}
