// Times the dashboard's requests with a million jobs stored, a tenth of them failed.
// Usage: node scripts/measure-dashboard.js STORE_URL. It leaves the jobs there, so give it a throwaway store.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, Worker, workerData } from 'node:worker_threads';
import { createQueue, defineJob, PermanentError, unchecked } from 'drayq';
import { createDashboard } from 'drayq/dashboard';

const QUEUES = ['default', 'mail', 'reports', 'webhooks'];
const BATCH = 5000;
const ROUNDS = 20;

async function fill(queue, job, jobs) {
  for (let pushed = 0; pushed < jobs; pushed += BATCH) {
    const rows = Array.from({ length: BATCH }, (_, index) => ({ orderId: pushed + index, locale: 'en' }));
    await queue.on(QUEUES[(pushed / BATCH) % QUEUES.length]).pushMany(job, rows);
  }
}

async function serve(store) {
  const job = defineJob({
    name: 'confirm-order',
    data: unchecked(),
    handle({ orderId }) {
      throw new PermanentError(`Order ${orderId} has no address.`);
    },
  });
  const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };
  const queue = createQueue({ store, prefix: 'measure', jobs: [job], logger });
  await queue.backend.store.migrate?.();
  await fill(queue, job, 100_000);
  await queue.work({ queues: QUEUES, concurrency: 500, stopWhenEmpty: true });
  await fill(queue, job, 900_000);

  const [{ id }] = await queue.jobs({ state: 'failed', limit: 1 });
  const server = createServer(createDashboard(queue, { authorize: () => true }));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  // Requests come from another thread, so that their times include any wait for this one.
  await once(
    new Worker(new URL(import.meta.url), { workerData: { port: server.address().port, id } }),
    'exit',
  );
  server.close();
  await queue.close();
}

async function measure({ port, id }) {
  const requests = {
    status: 'status',
    'charts of a day': 'timeline&minutes=1440',
    'pending jobs': 'jobs&state=pending',
    'running jobs': 'jobs&state=running',
    'failed jobs': 'jobs&state=failed',
    'search without a match': 'jobs&state=pending&search=absent',
    failures: 'failures',
    'one job': `job&id=${id}`,
    workers: 'workers',
  };
  const times = new Map(Object.keys(requests).map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, route] of Object.entries(requests)) {
      const start = performance.now();
      const response = await fetch(`http://127.0.0.1:${port}/?route=api/${route}`);
      const text = await response.text();
      if (!response.ok) throw new Error(text);
      times.get(name).push(Math.round(performance.now() - start));
    }
    await sleep(1000);
  }
  for (const [name, taken] of times) {
    const sorted = taken.toSorted((a, b) => a - b);
    console.log(
      `${name}: first ${taken[0]} ms, median ${sorted[ROUNDS / 2]} ms, slowest ${sorted.at(-1)} ms`,
    );
  }
}

await (isMainThread ? serve(process.argv[2]) : measure(workerData));
