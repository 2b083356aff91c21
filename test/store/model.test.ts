// Seeded random calls, made on each store and on the memory store, which must answer alike.
// DRAYQ_MODEL_RUNS=500 runs more sequences.
import { describe, expect, test } from 'vitest';
import { freshStore, leftovers, openTestStore, sharedStoreKinds } from '../support/stores.ts';
import { randomCalls } from './model/calls.ts';
import { Twins } from './model/twins.ts';

const seeds = Array.from({ length: Number(process.env.DRAYQ_MODEL_RUNS ?? 4) }, (_, index) => index + 1);

describe.each(sharedStoreKinds)('%s', (kind) => {
  test.each(seeds)('behaves as the memory store does, with seed %i', async (seed) => {
    const address = await freshStore(kind);
    const twins = new Twins(openTestStore(address));
    const calls = randomCalls(twins, seed);
    try {
      for (let step = 0; step < 200; step++) await calls.next();
      await calls.deleteEverything();
      expect(await leftovers(address)).toEqual([]);
    } finally {
      await twins.real.close();
    }
  });
});
