// A cancel or a push that is on its way through the outbox must never cost a later push its job or its data.
import { defineJob, unchecked, type Queue } from 'drayq';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../support/leftovers.ts';
import { latch } from '../support/queues.ts';
import { drivers } from './libraries.ts';
import { application, note, noteQueue, stored } from './support.ts';

const tagged = { data: unchecked<string>(), tags: (data: string) => [data.split(' ')[0]], handle() {} };
const unique = defineJob({ name: 'unique', ...tagged, unique: { until: 'finished', key: () => 'k' } });
const debounced = defineJob({ name: 'debounced', ...tagged, debounce: { wait: '1h' } });

async function states(queue: Queue) {
  await stored(queue);
  return (await queue.jobs()).map(({ data, state }) => `${data} ${state}`).sort();
}

/** Holds up the first call that passes the test, until `goOn` opens. */
function stall(store: any, method: string, isMeant: (request: any) => unknown = () => true) {
  const [reached, goOn] = [latch(), latch()];
  const original = store[method].bind(store);
  const spy = vi.spyOn(store, method).mockImplementation(async (request) => {
    if (!isMeant(request)) return original(request);
    spy.mockRestore();
    reached.open();
    await goOn.opened;
    return original(request);
  });
  return { reached: reached.opened, goOn: goOn.open };
}

describe.each(drivers)('$name', (library) => {
  async function setUp(place: 'store' | 'outbox') {
    const jobs = [note, unique, debounced];
    const { queue, session, inOrder, address } = await application(library, place, { jobs });
    await stored(queue);
    const database = await connect(address.store as string);
    onTestFinished(async () => void (await database.close()));
    const insert = (job: string, data: string) =>
      database.exec(`INSERT INTO ${address.prefix}_inbox (job, data) VALUES ('${job}', '"${data}"')`);
    const commit = (...calls: ((within: any) => unknown)[]) =>
      session.transaction((tx) => inOrder(...calls.map((call) => () => call(queue.within(tx)))));
    return { queue, insert, commit, address, worker: () => noteQueue({ ...address, jobs }) };
  }

  // SQLite has one writer at a time.
  describe.runIf(library.kind !== 'sqlite')('a unique row that is read during its cancel', () => {
    const cancel = (tx: any) => tx.cancel({ tag: 'a' });
    const push = (pusher: any) => pusher.push(unique, 'a new');

    test.each(['that transaction', 'the next transaction', 'a plain call'])(
      'leaves its key to a push in %s',
      async (pusher) => {
        const { queue, insert, commit, worker } = await setUp('store');
        await insert('unique', 'a old');
        await commit(cancel, () => stored(worker()), ...(pusher === 'that transaction' ? [push] : []));
        if (pusher === 'the next transaction') await commit(push);
        if (pusher === 'a plain call') await push(queue);
        expect(await states(queue)).toEqual(['a new pending', 'a old cancelled']);
      },
    );

    test('leaves its key to a transaction that had begun to read before the commit', async () => {
      const { queue, insert, commit, worker, address } = await setUp('store');
      await insert('unique', 'a old');
      const other = await library.open(address.store as string);
      onTestFinished(async () => void (await other.close()));
      await other.transaction(async (tx) => {
        await queue.within(tx).push(note, 'first');
        await commit(cancel, () => stored(worker()));
        await push(queue.within(tx));
      });
      expect(await states(queue)).toEqual(['a new pending', 'a old cancelled', 'first pending']);
    });

    test.each(['store', 'outbox'] as const)(
      'is cancelled although it came to the %s after the transaction had begun to read',
      async (place) => {
        const { queue, insert, commit, worker } = await setUp(place);
        const read = () => stored(place === 'store' ? worker() : queue);
        await commit(
          (tx) => tx.push(note, 'first'),
          () => insert('unique', 'a old'),
          cancel,
          read,
          push,
        );
        expect(await states(queue)).toEqual(['a new pending', 'a old cancelled', 'first pending']);
      },
    );

    test('keeps its key if the cancel is for others', async () => {
      const { queue, insert, commit, worker } = await setUp('store');
      await insert('unique', 'b old');
      await commit(cancel, () => stored(worker()), push);
      expect(await queue.tryPush(unique, 'a new')).toMatchObject({ isDuplicate: true });
      expect(await states(queue)).toEqual(['b old pending']);
    });
  });

  test.runIf(library.kind !== 'sqlite')(
    'a cancel takes a job that was committed after its transaction had begun to read',
    async () => {
      const { queue, commit } = await setUp('store');
      await commit(
        (tx) => tx.push(note, 'first'),
        () => queue.push(unique, 'a old'),
        (tx) => tx.cancel({ tag: 'a' }),
        (tx) => tx.push(unique, 'a new'),
      );
      expect(await states(queue)).toEqual(['a new pending', 'a old cancelled', 'first pending']);
    },
  );

  test.each([false, true])(
    'a debounced row that was read before its cancel leaves the next push alone (the key was held: %s)',
    async (isHeld) => {
      const { queue, insert, commit, worker } = await setUp('store');
      if (isHeld) await queue.push(debounced, 'b first');
      await insert('debounced', 'a old');
      const relay = worker();
      const write = stall((relay as any).backend.store, 'exchange', ({ writes }) => writes[0]?.add);
      const relaying = stored(relay);
      await write.reached;
      await commit(
        (tx) => tx.cancel({ tag: 'a' }),
        (tx) => tx.push(debounced, 'a new'),
      );
      write.goOn();
      await relaying;
      expect(await states(queue)).toEqual(['a new delayed', 'a old cancelled']);
    },
  );

  test('debounced rows replace each other, and the push before them', async () => {
    const { queue, insert } = await setUp('store');
    for (const data of ['a 1', 'a 2']) await insert('debounced', data);
    expect(await states(queue)).toEqual(['a 2 delayed']);
    for (const data of ['a 3', 'a 4']) await insert('debounced', data);
    expect(await states(queue)).toEqual(['a 4 delayed']);
  });

  test('the cancel of unread rows leaves an older job that a later push has given its tag', async () => {
    const { queue, insert, commit } = await setUp('store');
    await queue.push(debounced, 'b old');
    await insert('note', 'unread');
    await commit(
      (tx) => tx.cancel({ tag: 'a' }),
      (tx) => tx.push(debounced, 'a new'),
    );
    expect(await states(queue)).toEqual(['a new delayed', 'unread pending']);
  });

  test('of two debounced pushes that overlap, the later wins, whatever the outbox has', async () => {
    const { queue, commit } = await setUp('outbox');
    await queue.push(debounced, 'a first');
    await commit((tx) => tx.push(note, 'unrelated'));
    const look = stall((queue as any).backend.outbox, 'list');
    const earlier = queue.push(debounced, 'a earlier');
    await look.reached;
    const later = queue.push(debounced, 'a later');
    await new Promise(setImmediate);
    look.goOn();
    await Promise.all([earlier, later]);
    expect(await states(queue)).toEqual(['a later delayed', 'unrelated pending']);
  });

  test('a debounced push wins over one that was committed before it', async () => {
    const { queue, commit } = await setUp('outbox');
    await commit((tx) => tx.push(debounced, 'a earlier'));
    await queue.push(debounced, 'a later');
    expect(await states(queue)).toEqual(['a later delayed']);
  });
});
