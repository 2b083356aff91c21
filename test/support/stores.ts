import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { openStore } from '../../src/config/open-store.js';
import type { Store } from '../../src/store/contract.js';
import { MemoryStore } from '../../src/store/memory/memory-store.js';

export { leftovers } from './leftovers.ts';

const ALL_KINDS = ['memory', 'sqlite', 'postgres', 'mysql', 'redis'] as const;
export type StoreKind = (typeof ALL_KINDS)[number];

/** To spread into a config. The memory store has no address, so it is given as the store itself. */
export interface StoreAddress {
  store: string | Store;
  prefix: string;
}

const serverUrl = (kind: StoreKind) => process.env[`DRAYQ_TEST_${kind.toUpperCase()}_URL`];

export const storeKinds: StoreKind[] = ALL_KINDS.filter(
  (kind) =>
    (process.env.DRAYQ_TEST_STORES?.split(',').includes(kind) ?? true) &&
    (kind === 'memory' || kind === 'sqlite' || serverUrl(kind)),
);

/** Those that several processes can share. */
export const sharedStoreKinds = storeKinds.filter((kind) => kind !== 'memory');

/** An empty, migrated store: on the shared server of its kind, or on the one at `url`. */
export async function freshStore(kind: StoreKind, url = serverUrl(kind)): Promise<StoreAddress> {
  const prefix = `t${randomBytes(5).toString('hex')}`;
  if (kind === 'memory') return { store: new MemoryStore(), prefix };
  const address = { store: url ?? `sqlite:${join(process.env.DRAYQ_TEST_FOLDER!, prefix)}.db`, prefix };
  const store = openTestStore(address);
  await store.migrate?.();
  await store.close();
  return address;
}

export function openTestStore(address: StoreAddress): Store {
  return openStore(address, 'store', process.cwd);
}

/** For a case that mostly waits, for a clock or a disk: the stores share the wait, and a failure names its store. */
export async function onAllAtOnce(kinds: StoreKind[], run: (kind: StoreKind) => Promise<void>) {
  const outcomes = await Promise.allSettled(kinds.map(run));
  for (const [index, outcome] of outcomes.entries())
    if (outcome.status === 'rejected')
      throw new Error(`Failed on ${kinds[index]}.`, { cause: outcome.reason });
}
