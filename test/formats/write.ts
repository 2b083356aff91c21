// Writes the fixtures of today's format: npm run build && npx jiti test/formats/write.ts
// Those of a released format are never written again. For a new format, raise FORMAT.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createQueue } from 'drayq';
import { quietLogger } from '../../src/testing/quiet-logger.js';
import { SERVER_KINDS } from '../support/binaries.ts';
import { startServer } from '../support/servers.ts';
import { openTestStore } from '../support/stores.ts';
import { application, AWKWARD, BULKY, FAR_OFF } from './app.ts';
import { dump, dumpName, FIXTURES, PREFIX } from './dump.ts';

const FORMAT = 1;
const WRITTEN_AT = Date.UTC(2024, 5, 1);

async function fill(url: string) {
  const address = { store: url, prefix: PREFIX };
  const store = openTestStore(address);
  await store.migrate?.();
  const { jobs, config } = application('then');
  const queue = createQueue({ ...address, ...config, logger: quietLogger });

  await queue.push(jobs.kept, 'completed');
  await queue.push(jobs.retrying, 'retrying');
  for (const name of ['sleeping', 'waiting', 'timingOut', 'calling', 'fanning', 'settling'] as const)
    await queue.push(jobs[name], name);
  const signalled = await queue.push(jobs.waiting, 'signalled');
  await queue.push(jobs.failing, 'failed');
  await queue.pushMany(jobs.rated, ['rated 1', 'rated 2', 'rated 3', 'rated 4']);
  await queue.later('1m', jobs.ordered, 'ordered 1');
  await queue.push(jobs.ordered, 'ordered 2');
  await queue.work({ stopWhenEmpty: true });

  await queue.push(jobs.plain, 'running');
  const take = { worker: 'gone', queues: ['default'], limit: 1, lease: 60_000 };
  await store.exchange({ done: [], changes: [], take });

  await queue.signal(signalled, 'approval', 'yes then');
  await queue.pushMany(jobs.plain, [AWKWARD, BULKY]);
  await queue.push(jobs.plain, 'urgent', { priority: 5 });
  await queue.later('1m', jobs.plain, 'delayed');
  await queue.later(FAR_OFF, jobs.plain, 'far off');
  await queue.push(jobs.expiring, 'expiring');
  await queue.push(jobs.ordered, 'ordered 3');
  await queue.push(jobs.unique, 'unique');
  await queue.push(jobs.uniqueUntilStarted, 'until started');
  await queue.push(jobs.debounced, 'debounced');
  await queue.pause('mail');
  await queue.on('mail').push(jobs.plain, 'paused');
  await Promise.all([queue.close(), store.close()]);
}

/** Moves the times around now to a fixed day in the past, so that no reader's clock is behind them. */
function backdated(text: string, now: number) {
  const leads = [-1, 0, 1].map((step) => Math.floor(now / 1e6) + step);
  return text.replace(new RegExp(`(${leads.join('|')})\\d{6}`, 'g'), (time) =>
    String(Number(time) - now + WRITTEN_AT),
  );
}

// Stored errors would name the folders of whoever runs this.
Error.stackTraceLimit = 0;

const target = join(FIXTURES, String(FORMAT));
mkdirSync(target, { recursive: true });
const folder = mkdtempSync(join(tmpdir(), 'drayq-formats-'));
for (const kind of ['sqlite', ...SERVER_KINDS] as const) {
  const server = kind === 'sqlite' ? undefined : await startServer(kind);
  const url = server?.url ?? `sqlite:${join(folder, 'jobs.db')}`;
  await fill(url);
  writeFileSync(join(target, dumpName(kind)), backdated(await dump(url), Date.now()));
  await server?.stop();
}
rmSync(folder, { recursive: true });
