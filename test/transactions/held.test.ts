// With the store elsewhere and no outbox, a job is stored held until its transaction's outcome is known.
import { join } from 'node:path';
import { inspect } from 'node:util';
import { adaptTransaction, defineJob, unchecked, UnsentJobsError } from 'drayq';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';
import { HOLD } from '../../src/transactions/held/held-jobs.ts';
import { startNode } from '../support/processes.ts';
import { complaints, latch, openQueue, recordingLogger } from '../support/queues.ts';
import { freshStore, storeKinds } from '../support/stores.ts';
import { drivers, libraries, runIn } from './libraries.ts';
import { application, fail, note, noteQueue, stored, undo } from './support.ts';

const followed = libraries.filter(({ needs }) => needs !== 'outbox');
const on = (kind: string, ...names: string[]) =>
  followed.filter((library) => library.kind === kind && (names.length === 0 || names.includes(library.name)));

function orderedJob() {
  const ran: number[] = [];
  const job = defineJob({
    name: 'ordered',
    data: unchecked<number>(),
    concurrency: { max: 1, ordered: true },
    handle: (n) => void ran.push(n),
  });
  return { job, ran };
}

/** A transaction whose end the test announces. */
function byHand() {
  const listeners = { commit: [] as (() => unknown)[], rollback: [] as (() => unknown)[] };
  const tx = adaptTransaction({
    dialect: 'mysql',
    run: async () => [],
    onCommit: (listener) => void listeners.commit.push(listener),
    onRollback: (listener) => void listeners.rollback.push(listener),
  });
  const end = (how: 'commit' | 'rollback') => Promise.all(listeners[how].map((listener) => listener()));
  return { tx, end };
}

function storeWithClock() {
  const clock = { ahead: 0 };
  return { clock, store: new MemoryStore(() => Date.now() + clock.ahead) };
}

test('a job that is held for its transaction is not shown as waiting for a limit', async () => {
  const { queue } = await openQueue('memory');
  const { tx, end } = byHand();
  const id = await queue.within(tx).push(note, 1);
  expect(await queue.find(id)).toMatchObject({ state: 'waiting', waitingOn: null });
  await end('rollback');
});

describe.each(followed)('$name on $kind', (library) => {
  test('a rollback that is caught sends nothing, and a throw after a commit loses nothing', async () => {
    const { queue, session, ignoringUndo } = await application(library, 'elsewhere');
    const pushing = queue.afterCommit(async () => {
      await ignoringUndo(() => session.transaction((tx) => queue.within(tx).push(note, 1).then(fail)));
      await session.transaction((tx) => queue.within(tx).push(note, 2));
      fail();
    });
    await expect(pushing).rejects.toBe(undo);
    expect(await queue.jobs()).toMatchObject([{ data: 2, state: 'pending' }]);
  });

  test.skipIf(library.needs)(
    'plain calls right after the commit come after its pushes and cancels',
    async () => {
      const job = { data: unchecked<string>(), handle() {} };
      const unique = defineJob({ ...job, name: 'unique', unique: { until: 'finished', key: () => 'k' } });
      const debounced = defineJob({ ...job, name: 'debounced', debounce: { wait: '1h' } });
      const { queue, session } = await application(library, 'elsewhere');

      await session.transaction((tx) => queue.within(tx).push(debounced, 'old'));
      await queue.push(debounced, 'new');

      const old = await queue.push(unique, 'old');
      await session.transaction((tx) => queue.within(tx).cancel(old));
      expect.soft(await queue.tryPush(unique, 'new')).toMatchObject({ isDuplicate: false });

      const id = await session.transaction((tx) => queue.within(tx).push(note, 1));
      expect.soft(await queue.reschedule(id, '1h')).toBe(1);
      expect(await queue.jobs({ job: debounced })).toMatchObject([{ data: 'new' }]);
    },
  );

  test.skipIf(library.needs)('a plain push right after the commit keeps the order of its key', async () => {
    const { job, ran } = orderedJob();
    const { queue, session } = await application(library, 'elsewhere', { jobs: [job] });
    await session.transaction((tx) => queue.within(tx).push(job, 1));
    await queue.push(job, 2);
    void queue.work();
    await expect.poll(() => ran).toEqual([1, 2]);
  });

  test.runIf(library.kind === 'postgres')(
    'a COMMIT that the server turns into a rollback sends nothing',
    async () => {
      const { queue, session } = await application(library, 'elsewhere');
      const committing = queue.afterCommit(() =>
        session.transaction(async (tx) => {
          await queue.within(tx).push(note, 1);
          await expect(runIn(tx, 'SELECT 1 / 0')).rejects.toThrow();
        }),
      );
      // The others take it for a commit.
      const isTold = /postgres\.js|Kysely/.test(library.name);
      await (isTold ? expect(committing).rejects.toThrow(/division|aborted/) : committing);
      expect(await queue.jobs()).toEqual([]);
    },
  );

  test.runIf(library.kind !== 'sqlite')('transactions at the same time keep their pushes apart', async () => {
    const { queue, session } = await application(library, 'elsewhere');
    const run = (data: number) =>
      queue.afterCommit(() =>
        session.transaction(async (tx) => {
          await queue.within(tx).push(note, data);
          if (data % 2) fail();
        }),
      );
    await Promise.allSettled([0, 1, 2, 3, 4, 5].map(run));
    expect((await queue.jobs()).map(({ data, state }) => `${data} ${state}`).sort()).toEqual(
      [0, 2, 4].map((data) => `${data} pending`),
    );
  });
});

describe.each(storeKinds)('held on %s', (kind) => {
  test('a job waits for its commit, then is pushed with its key, limit and time', async () => {
    const ran: unknown[] = [];
    const handle = (data: unknown) => void ran.push(data);
    const data = unchecked<unknown>();
    const ordered = defineJob({ name: 'ordered', data, concurrency: { max: 1, ordered: true }, handle });
    const once = defineJob({ name: 'once', data, unique: { until: 'finished' }, handle });
    const { queue, drain, residue } = await openQueue(kind, { jobs: [ordered, once] });
    const [kept, undone] = [byHand(), byHand()];
    await queue.within(undone.tx).push(once, 'once');
    await queue.within(kept.tx).pushMany(ordered, [1, 2, 3]);
    await queue.within(kept.tx).pushMany(once, ['once', 'once']);
    const later = await queue.within(kept.tx).later('1h', once, 'later');
    expect(await drain()).toEqual({ ran: 0 });
    expect((await queue.counts()).default).toMatchObject({ waiting: 7 });

    await Promise.all([undone.end('rollback'), kept.end('commit')]);
    await drain(4);
    expect(ran.filter(Number)).toEqual([1, 2, 3]);
    expect(ran).toHaveLength(4);
    expect(await queue.jobs()).toMatchObject([{ id: later, state: 'delayed' }]);
    await queue.purge(later);
    expect(await residue()).toEqual([]);
  });
});

test.for(drivers.map(({ kind }) => kind))(
  'the jobs of a pusher that is killed right after its commit on %s fail as unconfirmed, and can be retried',
  async (kind) => {
    const { queue, store, address, drain } = await openQueue(
      storeKinds.includes('redis') ? 'redis' : 'sqlite',
      {
        jobs: [note],
      },
    );
    const database = (await freshStore(kind)).store as string;
    await startNode([join(import.meta.dirname, 'killed-pusher.js'), JSON.stringify(address), database]).ended;
    const held = await store.list({ queue: 'default', state: 'parked', limit: 10, maxData: 0 });
    expect(held.map((job) => job.expiresAt! - job.createdAt)).toEqual([HOLD, HOLD, HOLD]);
    expect(await drain()).toEqual({ ran: 0 });

    // The server's clock cannot be moved, so the holds are.
    await store.exchange({
      writes: held.map((job) => ({ jobs: [{ job, set: { expiresAt: job.createdAt } }] })),
    });
    expect(await drain()).toEqual({ ran: 0 });
    expect(await queue.jobs()).toMatchObject([1, 2, 3].map((data) => ({ data, reason: 'unconfirmed' })));
    expect(await queue.retry('all')).toBe(3);
    expect(await drain()).toEqual({ ran: 3 });
  },
);

describe('a transaction that takes long', () => {
  test('keeps its jobs held for as long as its pusher lives', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const store = new MemoryStore(() => Date.now());
    const queue = noteQueue({ store });
    const id = await queue.within(byHand().tx).push(note, 1);
    const left = async () => (await store.read({ headers: [id] })).headers[0]!.expiresAt! - Date.now();
    await vi.advanceTimersByTimeAsync(10 * HOLD);
    expect(await left()).toBeGreaterThan(HOLD / 2);
    expect(await left()).toBeLessThanOrEqual(HOLD);
  });

  test.each([
    ['commit', 1],
    ['rollback', 0],
  ] as const)('has its %s count after its job has failed as unconfirmed', async (how, ran) => {
    const onFailed = vi.fn();
    const job = defineJob({ name: 'job', handle() {}, onFailed });
    const { clock, store } = storeWithClock();
    const queue = noteQueue({ store, jobs: [job] });
    const { tx, end } = byHand();
    const id = await queue.within(tx).push(job);
    clock.ahead = HOLD;
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.find(id)).toMatchObject({ state: 'failed', reason: 'unconfirmed' });
    await end(how);
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran });
    expect(await queue.jobs()).toEqual([]);
    expect(onFailed).not.toHaveBeenCalled();
  });

  test('does not repeat a job that a person has retried, which keeps its time', async () => {
    const { clock, store } = storeWithClock();
    const queue = noteQueue({ store });
    const { tx, end } = byHand();
    await queue.within(tx).push(note, 'now');
    await queue.within(tx).later('1h', note, 'later');
    clock.ahead = HOLD;
    await queue.work({ stopWhenEmpty: true });
    await queue.retry('all');
    await end('commit');
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 1 });
    expect(await queue.jobs()).toMatchObject([
      { data: 'later', state: 'delayed' },
      { data: 'now', state: 'completed' },
    ]);
  });

  test('leaves a cancel that nobody confirmed for a person to retry', async () => {
    const { clock, store } = storeWithClock();
    const queue = noteQueue({ store });
    const id = await queue.later('1h', note, 1);
    await queue.within(byHand().tx).cancel(id);
    clock.ahead = HOLD;
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.jobs()).toMatchObject([
      { state: 'delayed' },
      { job: '$cancel', reason: 'unconfirmed' },
    ]);
    await queue.retry('all');
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.find(id)).toMatchObject({ state: 'cancelled' });
  });
});

describe('a store that is down', () => {
  test('refuses the push, inside its transaction', async () => {
    const store = new MemoryStore();
    vi.spyOn(store, 'add').mockRejectedValue(new Error('The store is down.'));
    await expect(noteQueue({ store }).within(byHand().tx).push(note, 1)).rejects.toThrow(
      'The store is down.',
    );
  });

  test('at the commit is reported without the data, and gets the jobs when it is back', async () => {
    const [store, logger] = [new MemoryStore(), recordingLogger()];
    const queue = noteQueue({ store, logger });
    const { tx, end } = byHand();
    const read = vi.spyOn(store, 'read');
    const error = await queue
      .afterCommit(async () => {
        await queue.within(tx).push(note, 'secret');
        read.mockRejectedValue(new Error('The store is down.'));
        await end('commit');
        return 'order 1';
      })
      .catch((error) => error);
    expect(error).toBeInstanceOf(UnsentJobsError);
    expect(error.jobs).toEqual([{ id: expect.any(String), job: 'note', queue: 'default', data: 'secret' }]);
    expect(error.result).toBe('order 1');
    expect(inspect(error)).toMatch(/note \w+\)\. The store is down/);
    expect(complaints(logger.lines)).toMatchObject([{ unsent: [{ id: error.jobs[0].id, job: 'note' }] }]);
    expect(inspect([error, logger.lines], { depth: null })).not.toContain('secret');
    read.mockRestore();
    await expect.poll(() => queue.jobs()).toMatchObject([{ state: 'pending' }]);
  });
});

test('an outbox in another database is not passed over silently', async () => {
  const queue = noteQueue({ store: 'memory:', outbox: `sqlite:${process.env.DRAYQ_TEST_FOLDER}/other.db` });
  await expect(queue.within(byHand().tx).push(note, 1)).rejects.toThrow(/nor the outbox/);
});

test.each(followed.filter(({ name }) => /Knex|Sequelize|TypeORM/.test(name)))(
  'a transaction of $name on $kind that is ended by hand is followed too',
  async (library) => {
    const { queue, session } = await application(library, 'elsewhere');
    const root: any = session.root;
    for (const end of ['rollback', 'commit']) {
      const tx =
        root.createQueryRunner?.() ?? (await (root.startUnmanagedTransaction ?? root.transaction).call(root));
      await tx.startTransaction?.();
      await queue.within(tx).push(note, end);
      await (tx[`${end}Transaction`] ?? tx[end]).call(tx);
      await tx.release?.();
    }
    await queue.close();
    expect(await queue.jobs()).toMatchObject([{ data: 'commit', state: 'pending' }]);
  },
);

test.each(on('mysql', 'Sequelize', 'Sequelize 7'))(
  'a COMMIT of $name that fails sends nothing',
  async (library) => {
    const { queue, session } = await application(library, 'elsewhere');
    vi.spyOn(console, 'warn').mockImplementationOnce(() => {});
    const committing = session.transaction(async (tx) => {
      await queue.within(tx).push(note, 1);
      (tx.connection ?? tx.getConnection()).destroy();
    });
    await expect(committing).rejects.toThrow(/closed/);
    await queue.close();
    expect(await queue.jobs()).toMatchObject([{ state: 'waiting' }]);
  },
);

test.runIf(storeKinds.includes('sqlite')).each([
  ['stays open', 'PRAGMA defer_foreign_keys = ON', 'INSERT INTO children VALUES (1)'],
  ['has been rolled back', 'INSERT INTO parents VALUES (1)', 'INSERT OR ROLLBACK INTO parents VALUES (1)'],
])(
  'a COMMIT of Sequelize on SQLite that fails sends nothing: the transaction %s',
  async (_, ...statements) => {
    const { queue, session } = await application(on('sqlite', 'Sequelize')[0], 'elsewhere');
    vi.spyOn(console, 'warn').mockImplementationOnce(() => {});
    const committing = session.transaction(async (tx) => {
      await runIn(tx, 'CREATE TABLE parents (id PRIMARY KEY)');
      await runIn(tx, 'CREATE TABLE children (parent REFERENCES parents)');
      await queue.within(tx).push(note, 1);
      for (const statement of statements) await runIn(tx, statement).catch(() => {});
    });
    await expect(committing).rejects.toThrow(/FOREIGN KEY|no transaction is active/);
    await queue.close();
    expect(await queue.jobs()).toMatchObject([{ state: 'waiting' }]);
  },
);

test.each(on('mysql'))(
  'a deadlock that $name on MySQL lets the caller swallow sends nothing',
  async (library) => {
    const { queue, session, address } = await application(library, 'elsewhere');
    vi.spyOn(console, 'warn').mockImplementation(() => {});
    const lock = (tx: object, name: string) =>
      runIn(tx, `SELECT value FROM ${address.prefix}_meta WHERE name = '${name}' FOR UPDATE`);
    const locked = { version: latch(), identity: latch() };
    const survivors: string[] = [];
    const run = (own: keyof typeof locked, other: keyof typeof locked) =>
      session.transaction(async (tx) => {
        await queue.within(tx).push(note, own);
        await lock(tx, own).then(locked[own].open);
        await locked[other].opened;
        await lock(tx, other).then(
          () => survivors.push(own),
          () => {},
        );
      });
    await Promise.allSettled([run('version', 'identity'), run('identity', 'version')]);
    await queue.close();
    expect(survivors).toHaveLength(1);
    expect(await stored(queue)).toEqual(survivors);
  },
);

describe.runIf(storeKinds.includes('postgres'))('pg', () => {
  async function inTransaction(mode = '') {
    const client = new pg.Client((await freshStore('postgres')).store as string);
    await client.connect();
    onTestFinished(() => client.end());
    await client.query(`BEGIN ${mode}`);
    return { client, queue: noteQueue({ store: new MemoryStore() }) };
  }

  test.each([
    ['COMMIT', [{ state: 'pending' }]],
    ['SELECT 1', []],
  ])('a client that is closed right after %s is asked about over another', async (last, jobs) => {
    const { client, queue } = await inTransaction();
    await queue.within(client).push(note, 1);
    await client.query(last);
    await client.end();
    await expect.poll(() => queue.close().then(() => queue.jobs())).toMatchObject(jobs);
  });

  test('a commit whose outcome is slow to come is not passed by the next', async () => {
    const { job, ran } = orderedJob();
    const [{ client: first }, { client: second }] = [await inTransaction(), await inTransaction()];
    const queue = noteQueue({ store: new MemoryStore(), jobs: [job] });
    await queue.within(first).push(job, 1);
    await first.query('COMMIT');
    first.connection.stream.pause();
    await queue.within(second).push(job, 2);
    await second.query('COMMIT');
    // The first of these comes after the question, and a release would be over before the second.
    await second.query('SELECT 1');
    await second.query('SELECT 1');
    first.connection.stream.resume();
    void queue.work();
    await expect.poll(() => ran).toEqual([1, 2]);
  });

  test('a transaction that cannot be marked is refused and unharmed', async () => {
    const { client, queue } = await inTransaction('READ ONLY');
    await expect(queue.within(client).push(note, 1)).rejects.toThrow(/Set outbox/);
    await client.query('SELECT 1');
  });
});

test.each(on('postgres', 'Kysely', 'Prisma'))(
  'afterCommit inside a transaction of $name is refused',
  async (library) => {
    const { queue, session } = await application(library, 'elsewhere');
    const pushing = (tx: object) => queue.afterCommit(() => queue.within(tx).push(note, 1));
    await expect(session.transaction(pushing)).rejects.toThrow(/still open/);
    await queue.close();
    expect(await queue.jobs()).toEqual([]);
  },
);
