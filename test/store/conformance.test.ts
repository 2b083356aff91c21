import { AssertionError } from 'node:assert';
import { createQueue } from 'drayq';
import { ALL_CAPABILITIES, conformanceCases, MemoryStore } from 'drayq/store';
import { describe, expect, test } from 'vitest';
import { freshStore, openTestStore, storeKinds } from '../support/stores.ts';

describe.each(storeKinds)('%s', (kind) => {
  async function setUp() {
    const address = await freshStore(kind);
    return () => openTestStore(address);
  }
  for (const { name, run } of conformanceCases({ setUp, capabilities: ALL_CAPABILITIES })) test(name, run);
});

test.each([
  [['unique'], 'capabilities has unique, which also needs inspect.'],
  [['inspect', 'lanes'], 'capabilities has lanes, which also needs order.'],
  [['inspct'], "capabilities[0] is 'inspct'."],
])('the suite refuses the capabilities %j, whose cases it would leave out', (capabilities, message) => {
  const setUp = () => () => new MemoryStore();
  expect(() => conformanceCases({ setUp, capabilities: capabilities as never })).toThrow(message);
});

test.each([
  [{ renew: undefined }, 'config: store has no method renew. Every store needs it.'],
  [
    { locked: undefined },
    'config: store has no method locked. Add it, or remove records from its capabilities.',
  ],
  [{ capabilities: undefined }, 'config: store.capabilities'],
  [{ capabilities: ['inspekt'] }, 'inspekt'],
])('a store with %o is refused before it is used', async (members, message) => {
  const queue = createQueue({ store: Object.assign(new MemoryStore(), members) });
  await expect(queue.counts()).rejects.toThrow(message);
});

describe('a store that breaks the contract fails the suite', () => {
  function runCase(store: MemoryStore, title: string) {
    const cases = conformanceCases({ setUp: () => () => store, capabilities: ALL_CAPABILITIES });
    return cases.find(({ name }) => name.includes(title))!.run();
  }

  const faults: [fault: string, caughtBy: string, method: string, spoil: (argument) => unknown][] = [
    ['ignores delays', 'a delayed job is taken', 'add', (jobs) => jobs.map((job) => ({ ...job, delay: 0 }))],
    [
      'trims data',
      'data and meta come back',
      'add',
      (jobs) => jobs.map((job) => ({ ...job, data: job.data.trim() })),
    ],
    [
      'drops writes',
      'a completion under an old token',
      'exchange',
      (exchange) => ({ ...exchange, writes: [] }),
    ],
    [
      'joins the writes of an exchange',
      'each write of an exchange',
      'exchange',
      ({ writes, take }) => ({ take, writes: [{ jobs: writes.flatMap((write) => write.jobs ?? []) }] }),
    ],
    [
      'passes limited jobs',
      'a take stops where',
      'exchange',
      ({ writes, take }) => ({ writes, take: take && { admitted: [], ...take } }),
    ],
    [
      'never loosens a key',
      'firm until taken',
      'add',
      (jobs) => jobs.map((job) => ({ ...job, key: job.key && { ...job.key, hold: 'firm' } })),
    ],
    ['does not renew', 'a job stays with its worker', 'renew', (renewal) => ({ ...renewal, lease: 0 })],
    [
      'pages from the start',
      'failed jobs are listed',
      'list',
      (listing) => ({ ...listing, after: undefined }),
    ],
  ];

  test('one whose locks exclude nobody', async () => {
    const store = new MemoryStore();
    store.locked = async (_, plan) => {
      const steps = plan();
      let step = steps.next();
      while (!step.done) step = steps.next(await store.read(step.value));
      return store.exchange(step.value);
    };
    await expect(runCase(store, 'plans under one lock')).rejects.toThrow(AssertionError);
  });

  test.each(faults)('one that %s', async (_, caughtBy, method, spoil) => {
    const store = new MemoryStore();
    const original = store[method].bind(store);
    store[method] = (argument) => original(spoil(argument));
    await expect(runCase(store, caughtBy)).rejects.toThrow(AssertionError);
  });
});
