import { ALL_CAPABILITIES, conformanceCases } from 'drayq/store';
import { describe, test } from 'vitest';
import { freshStore, openTestStore, storeKinds } from '../support/stores.ts';

describe.each(storeKinds)('%s', (kind) => {
  async function setUp() {
    const address = await freshStore(kind);
    return () => openTestStore(address);
  }
  for (const { name, run } of conformanceCases({ setUp, capabilities: ALL_CAPABILITIES })) test(name, run);
});
