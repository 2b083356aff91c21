import { inspect } from 'node:util';
import { UnsentJobsError } from 'drayq';
import { describe, expect, test, vi } from 'vitest';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';
import { complaints, recordingLogger } from '../support/queues.ts';
import { drivers, libraries } from './libraries.ts';
import { application, fail, note, stored, undo } from './support.ts';

const named = (kind: string, ...names: string[]) =>
  libraries.filter((library) => library.kind === kind && names.includes(library.name));

function brokenStore() {
  const store = new MemoryStore();
  vi.spyOn(store, 'add').mockRejectedValue(new Error('The store is down.'));
  return store;
}

describe.each(drivers)('$name', (library) => {
  test('a push that fails after the commit is reported with the unsent jobs', async () => {
    const { queue, session, inOrder } = await application(library, 'elsewhere', { store: brokenStore() });
    const error = await queue
      .afterCommit(async () => {
        await session.transaction((tx) => inOrder(() => queue.within(tx).push(note, 'secret')));
        return 'order 1';
      })
      .catch((error) => error);
    expect(error).toBeInstanceOf(UnsentJobsError);
    expect(error.jobs).toEqual([{ id: expect.any(String), job: 'note', queue: 'default', data: 'secret' }]);
    expect(error.result).toBe('order 1');
    expect(inspect(error)).toMatch(/note \w+\)\. The store is down/);
    expect(inspect(error)).not.toContain('secret');
  });

  test('data is checked at the push', async () => {
    const { queue, session } = await application(library, 'elsewhere');
    const pushing = queue.afterCommit(() =>
      session.transaction((tx) => queue.within(tx).push(note, new Map())),
    );
    await expect(pushing).rejects.toThrow(/note: data.*Map/);
  });

  describe.runIf(library.showsSavepoints)('where the connection shows what happened', () => {
    test('a rollback that is caught sends nothing, and a throw after a commit loses nothing', async () => {
      const { queue, session, inOrder, ignoringUndo } = await application(library, 'elsewhere');
      const pushing = queue.afterCommit(async () => {
        await ignoringUndo(() =>
          session.transaction((tx) => inOrder(() => queue.within(tx).push(note, 1), fail)),
        );
        await session.transaction((tx) => inOrder(() => queue.within(tx).push(note, 2)));
        fail();
      });
      await expect(pushing).rejects.toBe(undo);
      expect(await stored(queue)).toEqual([2]);
    });

    test('afterCommit inside the transaction does not push early', async () => {
      const { queue, session } = await application(library, 'elsewhere');
      const pushing = (tx: object) => queue.afterCommit(() => queue.within(tx).push(note, 1));
      session.database?.exec('BEGIN');
      await expect(
        session.database ? pushing(session.database) : session.transaction(pushing),
      ).rejects.toThrow(/still open/);
      expect(await stored(queue)).toEqual([]);
    });
  });
});

describe.each(named('postgres', 'pg', 'Knex', 'Sequelize', 'TypeORM'))('$name on PostgreSQL', (library) => {
  test('a COMMIT that the server turns into a rollback sends nothing', async () => {
    const { queue, session } = await application(library, 'elsewhere');
    await queue.afterCommit(() =>
      session.transaction(async (transaction) => {
        await queue.within(transaction).push(note, 1);
        const run =
          transaction.raw ??
          transaction.query ??
          ((sql) => transaction.sequelize.query(sql, { transaction }));
        await expect(run.call(transaction, 'SELECT 1 / 0')).rejects.toThrow(/division/);
      }),
    );
    expect(await stored(queue)).toEqual([]);
  });
});

describe.each(named('mysql', 'Knex', 'Sequelize', 'TypeORM'))(
  '$name, which announces its commit',
  (library) => {
    test('unsent jobs are logged without their data', async () => {
      const logger = recordingLogger();
      const { queue, session } = await application(library, 'elsewhere', { store: brokenStore(), logger });
      const id = await session.transaction((tx) => queue.within(tx).push(note, 'secret'));
      await expect
        .poll(() => complaints(logger.lines))
        .toEqual([{ unsent: [{ id, job: 'note', queue: 'default' }], message: expect.stringContaining(id) }]);
      expect(inspect(logger.lines, { depth: null })).not.toContain('secret');
    });

    test('inside afterCommit they are thrown', async () => {
      const { queue, session } = await application(library, 'elsewhere', { store: brokenStore() });
      const pushing = queue.afterCommit(() => session.transaction((tx) => queue.within(tx).push(note, 1)));
      await expect(pushing).rejects.toThrow(UnsentJobsError);
    });

    test('an outbox in another database is not passed over silently', async () => {
      const { queue, session } = await application(library, 'elsewhere', {
        outbox: `sqlite:${process.env.DRAYQ_TEST_FOLDER}/other.db`,
      });
      await expect(session.transaction((tx) => queue.within(tx).push(note, 1))).rejects.toThrow(
        /nor the outbox/,
      );
    });

    test('a transaction that is ended by hand is followed too', async () => {
      const { queue, session } = await application(library, 'elsewhere');
      const root: any = session.root;
      for (const end of ['rollback', 'commit']) {
        const tx = root.createQueryRunner?.() ?? (await root.transaction());
        await tx.startTransaction?.();
        await queue.within(tx).push(note, end);
        await (tx[`${end}Transaction`] ?? tx[end]).call(tx);
        await tx.release?.();
      }
      await queue.close();
      expect(await stored(queue)).toEqual(['commit']);
    });
  },
);

test.each(named('mysql', 'Sequelize'))('a COMMIT of Sequelize that fails sends nothing', async (library) => {
  const { queue, session } = await application(library, 'elsewhere');
  vi.spyOn(console, 'warn').mockImplementationOnce(() => {});
  const committing = session.transaction(async (tx) => {
    await queue.within(tx).push(note, 1);
    tx.connection.destroy();
  });
  await expect(committing).rejects.toThrow(/closed/);
  expect(await stored(queue)).toEqual([]);
});

test.each(named('postgres', 'Kysely'))(
  'transactions at the same time keep their pushes apart',
  async (library) => {
    const { queue, session } = await application(library, 'elsewhere');
    const run = (data: number) =>
      queue.afterCommit(() =>
        (session.root as any).transaction().execute(async (trx: object) => {
          await queue.within(trx).push(note, data);
          if (data % 2) fail();
        }),
      );
    await Promise.allSettled([0, 1, 2, 3, 4, 5].map(run));
    expect((await stored(queue)).sort()).toEqual([0, 2, 4]);
  },
);
