import { defineJob, unchecked } from 'drayq';
import { ParseJSONResultsPlugin } from 'kysely';
import { describe, expect, test } from 'vitest';
import { libraries, runIn } from './libraries.ts';
import { application, fail, note, stored, undo } from './support.ts';

const AWKWARD = `'"\\ ? $1 $$ :name @x -- 😀 é \n`;
const once = defineJob({ name: 'once', data: unchecked<unknown>(), unique: { until: 'started' } });
const settled = defineJob({ name: 'settled', data: unchecked<unknown>(), debounce: { wait: '1h' } });

const remind = defineJob({
  name: 'remind',
  data: unchecked<string>(),
  tags: () => ['visit:1'],
  unique: { until: 'finished', key: () => '1' },
});
const PLACES = ['store', 'outbox', 'elsewhere'] as const;

describe.each(libraries)('$name on $kind', (library) => {
  const places = PLACES.filter((place) =>
    place === 'elsewhere' ? library.needs !== 'outbox' : !library.hasOwnSqlite,
  );

  test.each(places)('pushes share the outcome of transactions and savepoints: %s', async (place) => {
    const { queue, session, inOrder, ignoringUndo } = await application(library, place);
    const transaction = (work: (tx: object) => unknown) =>
      place === 'elsewhere' && library.needs
        ? queue.afterCommit(() => session.transaction(work))
        : session.transaction(work);
    const { savepoint } = session;
    const push = (tx: object, data: unknown) => () => queue.within(tx).push(note, data);

    await ignoringUndo(() =>
      transaction((tx) =>
        inOrder(
          push(tx, 'rolled back'),
          () => savepoint(tx, (inner) => inOrder(push(inner, 'released, then rolled back'))),
          fail,
        ),
      ),
    );
    await transaction((tx) =>
      inOrder(
        push(tx, AWKWARD),
        () => savepoint(tx, (inner) => inOrder(push(inner, 'released'))),
        () =>
          ignoringUndo(() => savepoint(tx, (inner) => inOrder(push(inner, 'savepoint rolled back'), fail))),
        () => queue.within(tx).pushMany(note, [1, AWKWARD]),
        () => queue.within(tx).pushMany(once, ['once', 'once']),
        () => queue.within(tx).push(settled, 'replaced'),
        () => queue.within(tx).push(settled, 'latest'),
        // A store that shares the application's SQLite connection would wait for the transaction.
        () =>
          (session.database && place === 'store') ||
          library.synchronous ||
          expect(queue.jobs({ state: 'pending' })).resolves.toEqual([]),
      ),
    );
    await expect.poll(() => stored(queue)).toEqual([AWKWARD, 'released', 1, AWKWARD, 'once', 'latest']);
  });

  // The others are tested with held jobs.
  test.runIf(library.needs === 'outbox')(
    'with the outbox, a rollback that is caught sends nothing, and a throw after a commit loses nothing',
    async () => {
      const { queue, session, inOrder, ignoringUndo } = await application(library, 'outbox');
      const push = (data: number, ...last: (() => unknown)[]) =>
        session.transaction((tx) => inOrder(() => queue.within(tx).push(note, data), ...last));
      const pushing = queue.afterCommit(async () => {
        await ignoringUndo(() => push(1, fail));
        await push(2);
        fail();
      });
      await expect(pushing).rejects.toBe(undo);
      expect(await stored(queue)).toEqual([2]);
    },
  );

  test('refuses what is no transaction, and a commit that it would not hear of', async () => {
    const { queue, session } = await application(library, 'elsewhere');
    await expect(async () =>
      queue.afterCommit(() => queue.within(session.root).push(note, 1)),
    ).rejects.toThrow(/is not a transaction|no transaction is open/);
    const pushing = async () => session.transaction((tx) => queue.within(tx).push(note, 1));
    if (library.needs === 'afterCommit') await expect(pushing).rejects.toThrow(/note: .*outbox.*afterCommit/);
    if (library.needs === 'outbox')
      await expect(queue.afterCommit(pushing)).rejects.toThrow(
        /note: .*Set outbox in the config to its database\.$/,
      );
    expect(await stored(queue)).toEqual([]);
  });

  test.skipIf(library.synchronous || library.hasOwnSqlite || library.name === 'adaptTransaction')(
    'a push that is still under way when its transaction rolls back stores nothing',
    async () => {
      const { queue, session, ignoringUndo } = await application(library, 'store');
      await stored(queue);
      // Kysely has two kinds of transaction.
      const root: any = session.root;
      const kinds = [session.transaction];
      if (library.name === 'Kysely') kinds.push((work) => root.transaction().execute(work));
      for (const transaction of kinds)
        for (const statements of [0, 1, 2, 3]) {
          let pushing;
          await ignoringUndo(() =>
            transaction(async (tx) => {
              pushing = Promise.allSettled([1, 2].map(() => queue.within(tx).push(note, statements)));
              for (let sent = 0; sent < statements; sent++) await runIn(tx, 'SELECT 1');
              fail();
            }),
          );
          await pushing;
        }
      expect(await stored(queue)).toEqual([]);
    },
  );

  test.skipIf(library.name === 'adaptTransaction')('refuses a transaction that has ended', async () => {
    const { queue, session } = await application(library, 'store');
    let ended: any;
    await session.transaction((tx) =>
      library.synchronous ? void (ended = tx) : Promise.resolve(void (ended = tx)),
    );
    await expect(async () => queue.within(ended).push(note, 1)).rejects.toThrow(/transaction/i);
    expect(await stored(queue)).toEqual([]);
  });

  test.each(places)('a cancel shares the outcome too, and leaves later pushes alone: %s', async (place) => {
    const { queue, session, inOrder, ignoringUndo } = await application(library, place);
    const move = (to: string, ...last: (() => unknown)[]) =>
      queue.afterCommit(() =>
        session.transaction((tx) =>
          inOrder(
            () => queue.within(tx).cancel({ tag: 'visit:1' }),
            () => queue.within(tx).later('1h', remind, to),
            ...last,
          ),
        ),
      );
    await queue.later('1h', remind, 'Monday');
    await move('Tuesday');
    await ignoringUndo(() => move('Wednesday', fail));
    await stored(queue);
    expect(await queue.jobs()).toMatchObject([
      { data: 'Tuesday', state: 'delayed' },
      { data: 'Monday', state: 'cancelled' },
    ]);
  });

  test.runIf(library.hasOwnSqlite)("refuses a transaction in the store's file", async () => {
    const { queue, session } = await application(library, 'store');
    await stored(queue);
    await expect(session.transaction((tx) => queue.within(tx).push(note, 1))).rejects.toThrow(/Two copies/);
  });

  test.skipIf(library.hasOwnSqlite)('completeWithin commits or rolls back with the handler', async () => {
    const tries: string[] = [];
    const job = defineJob({
      name: 'job',
      data: unchecked<string>(),
      retry: { tries: 2, backoff: [0] },
      async handle(end, { completeWithin }) {
        tries.push(end);
        await session.transaction((tx) =>
          inOrder(
            () => completeWithin(tx),
            () => end === 'commit' || fail(),
          ),
        );
        fail();
      },
    });
    const { queue, session, inOrder } = await application(library, 'store', { jobs: [job] });
    await queue.pushMany(job, ['commit', 'rollback']);
    await queue.work({ stopWhenEmpty: true, concurrency: 1 });
    expect(tries).toEqual(['commit', 'rollback', 'rollback']);
    expect(await queue.jobs()).toMatchObject([
      { data: 'rollback', state: 'failed', error: { message: 'Roll back.' } },
    ]);
  });
});

describe('a library that parses JSON in its results', () => {
  const named = (name: string) => libraries.filter((each) => each.name === name);

  test.each(named('Kysely'))('Kysely on $kind cancels by tag, and completes a child', async (library) => {
    const transaction = (work: (tx: any) => unknown) =>
      (session.root as any).withPlugin(new ParseJSONResultsPlugin()).transaction().execute(work);
    const child = defineJob({
      name: 'child',
      handle: (_, { completeWithin }) => transaction(completeWithin),
    });
    const parent = defineJob({ name: 'parent', handle: (_, { step }) => step.call('child', child) });
    const { queue, session } = await application(library, 'store', { jobs: [parent, child] });
    await queue.later('1h', remind, 'old');
    await queue.push(parent);
    await transaction((tx) => queue.within(tx).cancel({ tag: 'visit:1' }));
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.jobs()).toMatchObject([{ data: 'old', state: 'cancelled' }]);
  });

  test.each(named('Knex').filter(({ kind }) => kind === 'sqlite'))('Knex is refused', async (library) => {
    const { queue, session } = await application(library, 'store');
    const id = await queue.push(remind, 'old');
    (session.root as any).client.config.postProcessResponse = (rows: any) =>
      rows.map?.((row: any) => (row.meta ? { ...row, meta: JSON.parse(row.meta) } : row)) ?? rows;
    await expect(session.transaction((tx) => queue.within(tx).cancel(id))).rejects.toThrow(
      /parses its results/,
    );
    expect(await queue.find(id)).toMatchObject({ state: 'pending', tags: ['visit:1'] });
  });
});
