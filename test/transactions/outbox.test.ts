import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { defineJob, unchecked } from 'drayq';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { readSettings } from '../../src/config/settings.ts';
import { Backend } from '../../src/enqueue/backend.ts';
import { Statistics } from '../../src/features/monitoring/statistics.ts';
import { serveHealth } from '../../src/monitor/health.ts';
import { ALL_CAPABILITIES, type Exchange } from '../../src/store/contract.ts';
import type { NewJob } from '../../src/store/jobs.ts';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';
import { andThen } from '../../src/support/async.ts';
import { StoreUnavailableError } from '../../src/support/errors.ts';
import { Relay } from '../../src/transactions/outbox/relay.ts';
import { CLI, drayq, project } from '../support/processes.ts';
import { complaints, latch, recordingLogger } from '../support/queues.ts';
import { freePort } from '../support/servers.ts';
import { freshStore, leftovers, openTestStore, storeKinds } from '../support/stores.ts';
import { drivers } from './libraries.ts';
import { application, fail, note, noteQueue, stored } from './support.ts';

const range = (length: number) => Array.from({ length }, (_, index) => index);

const noInbox: any = { leaves: () => false };

describe.each(drivers)('an outbox on $kind', (library) => {
  async function withOutbox(config: object = {}, store = new MemoryStore()) {
    const app = await application(library, 'outbox', { store, ...config });
    const outbox = openTestStore(app.address);
    onTestFinished(() => outbox.close());
    const commit = (push: (pusher: any) => unknown) =>
      app.session.transaction((tx) => app.inOrder(() => push(app.queue.within(tx))));
    return { ...app, store, outbox, commit };
  }

  test('a wait that looks in it ends with its signal, and with its queue', async () => {
    const { queue, commit } = await withOutbox();
    let id!: string;
    await commit((pusher) => andThen(pusher.push(note, 1), (pushed: string) => (id = pushed)));
    const answered = latch();
    const { catchUp } = Relay.prototype;
    const slow = vi.spyOn(Relay.prototype, 'catchUp').mockImplementation(async function (this: Relay) {
      await answered.opened;
      return catchUp.call(this);
    });
    onTestFinished(() => (answered.open(), slow.mockRestore()));
    const left = new AbortController();
    const outcomes: unknown[] = [];
    const keep = (outcome: unknown) => outcomes.push(outcome);
    for (const signal of [left.signal, undefined]) queue.watch(id, { signal }).next().then(keep, keep);
    await expect.poll(() => slow.mock.calls.length).toBe(1);

    left.abort();
    await expect.poll(() => outcomes).toMatchObject([{ done: true }]);
    const closed = queue.close();
    await expect.poll(() => String(outcomes[1])).toContain('The queue was closed');
    answered.open();
    await closed;
  });

  test('a wait that looks in it goes on through an outage', async () => {
    const { queue, commit } = await withOutbox();
    let id!: string;
    await commit((pusher) => andThen(pusher.push(note, 1), (pushed: string) => (id = pushed)));
    const down = vi
      .spyOn(Relay.prototype, 'catchUp')
      .mockRejectedValueOnce(new StoreUnavailableError('Down.'));
    onTestFinished(() => down.mockRestore());

    const changes = queue.watch(id);
    expect((await changes.next()).value).toMatchObject({ id, state: 'pending' });
    expect(down).toHaveBeenCalledTimes(2);
    await changes.return(undefined);
  });

  test('loses no job when the pusher is killed right after its commit', async () => {
    const { store: outbox, prefix } = await freshStore(library.kind);
    const store = storeKinds.includes('redis')
      ? (await freshStore('redis')).store
      : `sqlite:${join(process.env.DRAYQ_TEST_FOLDER!, prefix)}.store`;
    const config = { store, outbox, prefix };
    const pusher = spawn(
      process.execPath,
      ['--no-warnings', join(import.meta.dirname, 'killed-pusher.js'), JSON.stringify(config)],
      { stdio: 'inherit' },
    );
    expect(await once(pusher, 'exit')).toEqual([null, 'SIGKILL']);

    const ran: unknown[] = [];
    const queue = noteQueue({
      ...config,
      jobs: [defineJob({ name: 'note', data: unchecked(), handle: (data) => void ran.push(data) })],
    });
    expect(await queue.jobs()).toEqual([]);
    await queue.work({ stopWhenEmpty: true });
    expect(ran).toEqual([1, 2, 3]);
    expect(await leftovers({ store: outbox, prefix })).toEqual([]);
  });

  test('jobs that wait in it show in the status and the metrics, until they are moved', async () => {
    const { commit, address, outbox, store } = await withOutbox();
    const config = { outbox: address.store, prefix: address.prefix };
    const folder = project({ 'drayq.config.js': `export default ${JSON.stringify(config)};` });
    const backend = new Backend(readSettings({ ...config, store }));
    onTestFinished(() => backend.close());
    const port = await serveHealth(
      { backend, statistics: new Statistics(), isWorking: () => true },
      0,
      '127.0.0.1',
    );
    const waited = async () => {
      const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
      return Number(/^drayq_outbox_oldest_seconds (.+)/m.exec(metrics)![1]);
    };

    await commit((tx) => tx.push(note, 1));
    expect((await drayq(folder, ['status', '--json'])).stderr).toMatch(
      /^Jobs wait in the outbox.*the oldest for \d/,
    );
    expect(await waited()).toBeGreaterThan(0);
    await new Relay(outbox, store, noInbox).moveBatch();
    expect((await drayq(folder, ['status'])).stdout).toBe('No jobs and no workers.\n');
    expect(await waited()).toBe(0);
  });

  test("the CLI's purge counts the jobs that wait in it", async () => {
    const { commit, address } = await withOutbox();
    const config = { outbox: address.store, prefix: address.prefix };
    const folder = project({ 'drayq.config.js': `export default ${JSON.stringify(config)};` });
    await commit((tx) => tx.push(note, 1));
    const options = { cwd: folder, input: 'y\n', encoding: 'utf8' } as const;
    const { stdout } = spawnSync(process.execPath, [CLI, 'purge', '--job', 'note'], options);
    expect(stdout).toBe('Purged 1 job.\n');
  });

  test.runIf(library.kind !== 'sqlite')('takes pushes while the store is down', async () => {
    const store = `${library.kind}://drayq@127.0.0.1:${await freePort()}/down`;
    const { commit, address } = await withOutbox({ store });
    await commit((tx) => tx.push(note, 1));
    expect(
      await stored(noteQueue({ store: 'memory:', outbox: address.store, prefix: address.prefix })),
    ).toEqual([1]);
  });

  test('a job does not run again when its relay died before deleting the row', async () => {
    const { commit, queue, store, outbox, address } = await withOutbox();
    await commit((tx) => tx.pushMany(note, [1, 2]));
    vi.spyOn(outbox, 'exchange').mockRejectedValueOnce(new Error('Died.'));
    await expect(new Relay(outbox, store, noInbox).moveBatch()).rejects.toThrow('Died.');
    expect(await leftovers(address)).toHaveLength(2);

    expect(await noteQueue({ store }).work({ stopWhenEmpty: true })).toEqual({ ran: 2 });
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 0 });
    expect(await leftovers(address)).toEqual([]);
  });

  test('several relays add each job once and in order, large or small', async () => {
    const store = new MemoryStore();
    const ran: number[] = [];
    const job = defineJob({
      name: 'ordered',
      data: unchecked<[number, string]>(),
      concurrency: { max: 1, ordered: true },
      handle: ([index]) => void ran.push(index),
    });
    const { commit, address } = await withOutbox({}, store);
    const workers = range(3).map(() =>
      noteQueue({ store, outbox: address.store, prefix: address.prefix, jobs: [job] }),
    );
    const items = range(700).map((index) => [index, index % 20 ? '' : 'x'.repeat(10_000)]);
    await commit((tx) => tx.pushMany(job, items.slice(0, 600)));
    for (const worker of workers) void worker.work();
    for (let start = 600; start < 700; start += 10)
      await commit((tx) => tx.pushMany(job, items.slice(start, start + 10)));
    await expect.poll(() => ran.at(-1)).toBe(699);
    await Promise.all(workers.map((worker) => worker.close()));
    expect(ran).toEqual(range(700));
    expect(await workers[0].jobs()).toEqual([]);
  });

  test.each([-1, 1])('a delay holds on a store whose clock is %i hour off', async (hours) => {
    const now = () => Date.now() + hours * 3_600_000;
    const { commit, queue } = await withOutbox({}, new MemoryStore(now));
    const before = now();
    await commit((tx) => Promise.all([tx.push(note, 'now'), tx.later('10m', note, 'later')]));
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 1 });
    const [{ dueAt }] = await queue.jobs();
    expect(Number(dueAt) - 600_000).toBeGreaterThanOrEqual(before - 1);
    expect(Number(dueAt) - 600_000).toBeLessThanOrEqual(now());
  });

  test.each([
    ['for its limit', ALL_CAPABILITIES, (job: NewJob) => job.isLimited, 'x'],
    ['for its size', ALL_CAPABILITIES, (job: NewJob) => job.data.includes('x"'), '(kept in the outbox)'],
    [
      'and keeps no records',
      ['inspect', 'lanes'],
      (job: NewJob) => job.data.includes('x"'),
      '(kept in the outbox)',
    ],
  ])(
    'a job that the store refuses %s fails, and the others go on',
    async (_, capabilities, isRefused, data) => {
      class FussyStore extends MemoryStore {
        capabilities: any = capabilities;
        check = (jobs: readonly NewJob[] = []) => jobs.some(isRefused) && fail();
        async add(jobs: readonly NewJob[]) {
          this.check(jobs);
          return super.add(jobs);
        }
        async exchange(exchange: Exchange) {
          for (const { add } of exchange.writes) this.check(add);
          return super.exchange(exchange);
        }
      }
      const limited = defineJob({ name: 'limited', data: unchecked<string>(), concurrency: { max: 1 } });
      const { commit, queue, address } = await withOutbox({}, new FussyStore());
      await commit((tx) =>
        Promise.all([tx.pushMany(note, range(5)), tx.push(limited, 'x'), tx.pushMany(note, range(5))]),
      );
      expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 10 });
      expect(await queue.jobs()).toMatchObject([
        {
          job: 'limited',
          data,
          state: 'failed',
          error: { message: expect.stringMatching(/store refused.*Roll back/) },
        },
      ]);
      expect(await leftovers(address)).toEqual(data === 'x' ? [] : [expect.stringContaining('"x"')]);
    },
  );

  test('a store that keeps no records gets its jobs too', async () => {
    const store = Object.assign(new MemoryStore(), { capabilities: ['inspect'] });
    const { commit, queue, address } = await withOutbox({}, store);
    await commit((tx) => tx.pushMany(note, range(30)));
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 30 });
    expect(await leftovers(address)).toEqual([]);
  });
});

test('an outbox that is no SQL database is refused', async () => {
  await expect(noteQueue({ store: 'memory:', outbox: 'memory:' }).work()).rejects.toThrow(
    /outbox.*not a SQL database/,
  );
});

describe.runIf(storeKinds.includes('postgres'))('an outbox without tables', () => {
  const config = async () => ({
    store: 'memory:',
    outbox: (await freshStore('postgres')).store,
    prefix: 'never_migrated',
  });

  test('is logged once, and jobs go on', async () => {
    const logger = recordingLogger();
    const queue = noteQueue({ ...(await config()), logger });
    void queue.work();
    await expect
      .poll(() => complaints(logger.lines))
      .toEqual([{ message: expect.stringMatching(/outbox.*drayq migrate/) }]);
    await queue.push(note, 1);
    await expect.poll(() => queue.jobs()).toEqual([]);
    expect(complaints(logger.lines)).toHaveLength(1);
  });

  test('fails a run that is to empty it', async () => {
    await expect(noteQueue(await config()).work({ stopWhenEmpty: true })).rejects.toThrow(/drayq migrate/);
  });
});
