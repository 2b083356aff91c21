import type { Backend } from '../queue/backend.js';
import { withNotices, type PreparedJob } from '../queue/prepare.js';
import type { Destination } from '../queue/pusher.js';
import { idsOf } from '../queue/shared-writes.js';
import type { NewJob } from '../store/jobs.js';
import { sqlAccessOf, type SqlAccess } from '../store/sql/access.js';
import { andThen, settlesWithin, type MaybePromise } from '../support/async.js';
import { DrayqError } from '../support/errors.js';
import { AfterCommit } from './after-commit.js';
import { isInDatabaseOf } from './locate.js';
import { outboxOf, toOutboxRow } from './outbox/rows.js';
import { recognise } from './recognise.js';
import { inTurn, runIn, whileOpen } from './statements.js';
import type { Transaction } from './transaction.js';
import { WakeUps } from './wake-ups.js';

/** Whose database a transaction is in. */
type Place = 'store' | 'outbox' | 'elsewhere';

/** The longest that a transaction waits to hear whether the outbox is the store itself. */
const STORE_PATIENCE = 1000;

/** Pushes that commit or roll back with the application's own transactions. */
export class Transactions {
  readonly afterCommit: AfterCommit;
  readonly #backend: Backend;
  readonly #places = new WeakMap<object, Place>();
  readonly #wakeUps = { store: new WakeUps(), outbox: new WakeUps() };
  #isOutboxTheStore: Promise<boolean> | undefined;

  constructor(backend: Backend, destination: Destination) {
    this.#backend = backend;
    this.afterCommit = new AfterCommit(destination, () => backend.logger());
  }

  destinationFor(candidate: unknown): Destination {
    const transaction = recognise(candidate);
    // A connection may have changed its database or search path since an earlier transaction.
    const key = transaction.isConnection ? transaction : transaction.handle;
    const write = (jobs: readonly PreparedJob[]): MaybePromise<string[]> =>
      andThen(this.#places.get(key) ?? this.#locate(transaction), (place) => {
        // SQLite's tables may have been made inside the transaction, and go with a rollback.
        if (transaction.dialect !== 'sqlite') this.#places.set(key, place);
        return andThen(this.#write(transaction, place, jobs), (duplicates) =>
          idsOf(jobs, duplicates ?? new Map()),
        );
      });
    return {
      synchronous: transaction.synchronous === true,
      write: (jobs) => inTurn(transaction, () => write(jobs)),
    };
  }

  flush(): void {
    for (const wakeUps of Object.values(this.#wakeUps)) wakeUps.flush();
  }

  #locate(transaction: Transaction): MaybePromise<Place> {
    const store = sqlAccessOf(this.#backend.store);
    const outbox = outboxOf(this.#backend)?.sql;
    const storeOr = (other: Place): MaybePromise<Place> =>
      andThen(isInDatabaseOf(transaction, store), (isThere) => (isThere ? 'store' : other));
    // The outbox first, since it has to work while the store is down.
    return andThen(isInDatabaseOf(transaction, outbox), (isInOutbox) => {
      if (!isInOutbox) return storeOr('elsewhere');
      if (store?.dialect !== outbox!.dialect || store.dialect === 'sqlite') return storeOr('outbox');
      return (this.#isOutboxTheStore ??= areSame(store, outbox!)).then((isSame) =>
        isSame ? 'store' : 'outbox',
      );
    });
  }

  #write(
    transaction: Transaction,
    place: Place,
    jobs: readonly PreparedJob[],
  ): MaybePromise<ReadonlyMap<string, string> | void> {
    if (place === 'elsewhere') return whileOpen(transaction, () => this.#hold(transaction, jobs));
    const tables = sqlAccessOf(this.#backend[place]!)!;
    const rows: NewJob[] = place === 'store' ? withNotices(jobs) : jobs.map(toOutboxRow);
    return andThen(runIn(transaction, tables.add(rows)), (duplicates) => {
      this.#wakeUps[place].expect(tables, rows);
      return duplicates;
    });
  }

  #hold(transaction: Transaction, jobs: readonly PreparedJob[]): MaybePromise<void> {
    const { store, outbox } = this.#backend;
    // Whoever sets up an outbox counts on it, and has to ask for anything weaker.
    if (this.afterCommit.isWrapping || (transaction.onCommit && !outbox))
      return this.afterCommit.hold(transaction, jobs);
    const problem = outbox
      ? `is in the database of neither the store, ${store.description}, nor the outbox, ${outbox.description}. Point outbox at its database`
      : `is not in the database of the store, ${store.description}, and its driver does not announce its commit. Set outbox in the config to its database`;
    throw new DrayqError(
      `${jobs[0]!.name}: the transaction ${problem}, or wrap the whole transaction in queue.afterCommit(() => …).`,
    );
  }
}

/** False if the store does not answer, which is safe: the outbox delivers either way. */
async function areSame(store: SqlAccess, outbox: SqlAccess): Promise<boolean> {
  const isSame = Promise.all([store.identity(), outbox.identity()]).then(
    ([a, b]) => a === b,
    () => false,
  );
  return (await settlesWithin(STORE_PATIENCE, isSame)) && isSame;
}
