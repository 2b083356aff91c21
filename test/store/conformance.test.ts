import { AssertionError } from 'node:assert';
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

describe('a store that breaks the contract fails the suite', () => {
  const faults: [fault: string, caughtBy: string, method: string, spoil: (argument) => unknown][] = [
    ['ignores delays', 'a delayed job is taken', 'add', (jobs) => jobs.map((job) => ({ ...job, delay: 0 }))],
    [
      'trims data',
      'data and meta come back',
      'add',
      (jobs) => jobs.map((job) => ({ ...job, data: job.data.trim() })),
    ],
    ['keeps finished jobs', 'done is done', 'exchange', (exchange) => ({ ...exchange, done: [] })],
    ['does not renew', 'a job stays with its worker', 'renew', (renewal) => ({ ...renewal, lease: 0 })],
    [
      'pages from the start',
      'failed jobs are listed',
      'list',
      (listing) => ({ ...listing, after: undefined }),
    ],
  ];

  test.each(faults)('one that %s', async (_, caughtBy, method, spoil) => {
    const store = new MemoryStore();
    const original = store[method].bind(store);
    store[method] = (argument) => original(spoil(argument));
    const cases = conformanceCases({ setUp: () => () => store, capabilities: ALL_CAPABILITIES });
    await expect(cases.find(({ name }) => name.includes(caughtBy))!.run()).rejects.toThrow(AssertionError);
  });
});
