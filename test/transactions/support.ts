import { defineJob, unchecked, type Config, type Queue } from 'drayq';
import { sqliteStore } from 'drayq/sqlite';
import { onTestFinished } from 'vitest';
import { queueWith } from '../support/queues.ts';
import { freshStore, type StoreKind } from '../support/stores.ts';
import type { Library } from './libraries.ts';

export type Place = 'store' | 'outbox' | 'elsewhere';

export const note = defineJob({ name: 'note', data: unchecked<unknown>(), handle() {} });
export const undo = new Error('Roll back.');

export function fail(): never {
  throw undo;
}

export const noteQueue = (config: Config) => queueWith({ jobs: [note], ...config });

/** An application on `library`, whose database is the store's, the outbox's or neither. */
export async function application(
  library: Library,
  place: Place,
  config: Config = {},
  other: StoreKind = 'memory',
) {
  const address = await freshStore(library.kind);
  const session = await library.open(address.store as string);
  onTestFinished(async () => void (await session.close()));
  const own = session.database ? sqliteStore({ database: session.database }) : address.store;
  const store = place === 'store' ? own : (await freshStore(other)).store;
  const queue = noteQueue({
    store,
    prefix: address.prefix,
    ...(place === 'outbox' && { outbox: own }),
    ...config,
  });

  /** Runs steps in order, and synchronously where the library needs that. */
  const inOrder = (...steps: (() => unknown)[]): any =>
    library.synchronous
      ? steps.map((step) => step()).length
      : steps.reduce((done: Promise<unknown>, step) => done.then(step), Promise.resolve());
  const ignoringUndo = (work: () => any) => {
    const ignore = (error: unknown) => {
      if (error !== undo) throw error;
    };
    try {
      return work()?.catch?.(ignore);
    } catch (error) {
      return ignore(error);
    }
  };
  return { address, session, queue, inOrder, ignoringUndo };
}

/** The data of the waiting jobs, once the outbox has been emptied. */
export async function stored(queue: Queue) {
  await queue.work({ queues: ['unused'], stopWhenEmpty: true });
  return (await queue.jobs()).map(({ data }) => data);
}
