import { redisStore, type RedisStoreOptions } from 'drayq/redis';
import type { Store } from 'drayq/store';
import { expect, onTestFinished } from 'vitest';
import { Trial } from '../../src/store/conformance/trial.js';
import { connect } from './leftovers.ts';
import { openTestStore, type StoreAddress } from './stores.ts';

export function trialOn(source: StoreAddress | RedisStoreOptions | (() => Store)): Trial {
  const open =
    typeof source === 'function'
      ? source
      : () => ('store' in source ? openTestStore(source) : redisStore(source));
  const trial = new Trial(open, 100);
  onTestFinished(() => trial.close());
  return trial;
}

/** A watch that is known to listen: a store wakes its watcher once it does. */
export async function watching(store: Store) {
  const watcher = { wakes: 0 };
  store.watch!(['q'], () => watcher.wakes++);
  await expect.poll(() => watcher.wakes).toBeGreaterThan(0);
  return watcher;
}

/** A connection such as an application has, until the test ends. */
export async function connectTo({ store }: StoreAddress) {
  const database = await connect(store as string);
  onTestFinished(async () => void (await database.close()));
  return database.query;
}
