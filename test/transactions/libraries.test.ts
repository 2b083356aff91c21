import { defineJob, unchecked } from 'drayq';
import { describe, expect, test } from 'vitest';
import { libraries } from './libraries.ts';
import { application, fail, note, stored } from './support.ts';

const AWKWARD = `'"\\ ? $1 $$ :name @x -- 😀 é \n`;
const once = defineJob({ name: 'once', data: unchecked<unknown>(), unique: { until: 'started' } });
const settled = defineJob({ name: 'settled', data: unchecked<unknown>(), debounce: { wait: '1h' } });

describe.each(libraries)('$name on $kind', (library) => {
  test.each(['store', 'outbox', 'elsewhere'] as const)(
    'pushes share the fate of transactions and savepoints: %s',
    async (place) => {
      const { queue, session, inOrder, ignoringUndo } = await application(library, place);
      const wrap = (isNeeded: boolean, work: () => unknown) =>
        place === 'elsewhere' && isNeeded ? queue.afterCommit(work) : work();
      const transaction = (work: (tx: object) => unknown) =>
        wrap(!library.announcesCommit, () => session.transaction(work));
      const savepoint = (tx: object, work: (tx: object) => unknown) =>
        wrap(!library.showsSavepoints, () => session.savepoint(tx, work));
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
            expect(queue.jobs()).resolves.toEqual([]),
        ),
      );
      await expect.poll(() => stored(queue)).toEqual([AWKWARD, 'released', 1, AWKWARD, 'once', 'latest']);
    },
  );

  test('refuses what is no transaction, and a commit that it would not hear of', async () => {
    const { queue, session } = await application(library, 'elsewhere');
    await expect(async () =>
      queue.afterCommit(() => queue.within(session.root).push(note, 1)),
    ).rejects.toThrow(/is not a transaction|no transaction is open/);
    if (!library.announcesCommit) {
      await expect(async () => session.transaction((tx) => queue.within(tx).push(note, 1))).rejects.toThrow(
        /note: .*outbox.*afterCommit/,
      );
    }
    expect(await stored(queue)).toEqual([]);
  });

  test.skipIf(library.name === 'adaptTransaction')('refuses a transaction that has ended', async () => {
    const { queue, session } = await application(library, 'store');
    let ended: any;
    await session.transaction((tx) =>
      library.synchronous ? void (ended = tx) : Promise.resolve(void (ended = tx)),
    );
    await expect(async () => queue.within(ended).push(note, 1)).rejects.toThrow(/transaction/i);
    expect(await stored(queue)).toEqual([]);
  });
});
