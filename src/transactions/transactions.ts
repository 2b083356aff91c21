import type { Backend } from '../enqueue/backend.js';
import { JobPusher } from '../enqueue/pusher.js';
import { idsOf } from '../enqueue/shared-writes.js';
import type { TransactionPusher } from '../job/queue.js';
import type { NewJob } from '../store/jobs.js';
import { andThen, type MaybePromise } from '../support/async.js';
import { DrayqError } from '../support/errors.js';
import { cancelJobsFor, readCancelTarget, type CancelTarget } from './cancel/cancel-job.js';
import { idsIn } from './cancel/find-targets.js';
import { addInDatabase, cancelInDatabase, type Tables } from './cancel/in-database.js';
import { inboxCancelsFor } from './cancel/unread-rows.js';
import { completeInDatabase, type Completion } from './complete.js';
import { AfterCommit } from './held/after-commit.js';
import { Holds } from './held/holds.js';
import { findTablesOf } from './identity.js';
import { OUTBOX_QUEUE, toOutboxRow } from './outbox/rows.js';
import { Places, type InDatabase, type Place } from './places.js';
import { recognise } from './recognise.js';
import { asPromise, inTurn, runIn, whileOpen } from './statements.js';
import type { Transaction } from './transaction.js';
import { WakeUps } from './wake-ups.js';

/** Pushes, cancels and completions that commit or roll back with the application's own transactions. */
export class Transactions {
  readonly afterCommit: AfterCommit;
  readonly #backend: Backend;
  readonly #places: Places;
  readonly #holds: Holds;
  readonly #wakeUps = { store: new WakeUps(), outbox: new WakeUps() };

  constructor(backend: Backend) {
    this.#backend = backend;
    this.#places = new Places(backend);
    this.#holds = new Holds(backend);
    this.afterCommit = new AfterCommit(this.#holds);
  }

  within(candidate: unknown): TransactionPusher {
    const transaction = recognise(candidate);
    const synchronous = transaction.synchronous === true;
    const write = (jobs: readonly NewJob[]): MaybePromise<string[]> =>
      this.#at(transaction, (place) => this.#push(transaction, place, jobs));
    const tryWrite = (job: NewJob): MaybePromise<string> =>
      this.#at(transaction, (place) => {
        if (place.name === 'store') return andThen(this.#push(transaction, place, [job]), ([id]) => id!);
        throw new DrayqError(
          "tryPush: this job would reach the store after the transaction's commit, too late to tell a duplicate. Use push.",
        );
      });
    const cancel = (idOrFilter: unknown): Promise<void> =>
      asPromise(transaction, () => {
        const target = readCancelTarget(idOrFilter);
        this.#backend.storeFor('cancel', 'records');
        return this.#at(transaction, (place) => this.#cancel(transaction, place, target));
      });
    return Object.assign(new JobPusher(this.#backend, { synchronous, write, tryWrite }), { cancel });
  }

  /** `check` may refuse, and is called here so that it does that in the way that the transaction needs. */
  complete(candidate: unknown, check: () => Completion): Promise<void> {
    const transaction = recognise(candidate, 'completeWithin');
    const { store } = this.#backend;
    return asPromise(transaction, () => {
      const completion = check();
      const complete = (place: Place): MaybePromise<void> =>
        // The outbox may be the store itself, without that having been found out.
        andThen(place.name === 'store' ? place : findTablesOf(transaction, store.sql), (tables) => {
          if (tables) return runIn(transaction, completeInDatabase(store.sql!, tables.schema, completion));
          throw new DrayqError(
            `${completion.job.name}: completeWithin: the transaction is not in the database of the store, ${store.description}, so the two cannot commit together. Keep the jobs in that database, or make the handler safe to repeat.`,
          );
        });
      return this.#at(transaction, complete);
    });
  }

  async flush(): Promise<void> {
    for (const wakeUps of Object.values(this.#wakeUps)) wakeUps.flush();
    await this.#holds.flush();
  }

  #at<Result>(transaction: Transaction, work: (place: Place) => MaybePromise<Result>): MaybePromise<Result> {
    return inTurn(transaction, () =>
      whileOpen(transaction, () => andThen(this.#places.of(transaction), work)),
    );
  }

  #push(transaction: Transaction, place: Place, jobs: readonly NewJob[]): MaybePromise<string[]> {
    if (place.name === 'elsewhere') {
      this.#checkHolding(transaction, jobs[0]!.name);
      return this.#hold(transaction, jobs, jobs[0]!.name).then(() => jobs.map(({ id }) => id));
    }
    const rows = place.name === 'store' ? jobs : jobs.map(toOutboxRow);
    return andThen(this.#add(transaction, place, rows), (duplicates) => idsOf(jobs, duplicates));
  }

  #cancel(transaction: Transaction, place: Place, target: CancelTarget): MaybePromise<void> {
    const { store, queue } = this.#backend;
    if (place.name === 'elsewhere') {
      this.#checkHolding(transaction, 'cancel');
      return idsIn(store, target).then((ids) =>
        this.#hold(transaction, cancelJobsFor({ ids }, queue), 'cancel'),
      );
    }
    // By default, MySQL hides from a search what others have committed since the transaction's first read.
    const looksOutside = transaction.dialect === 'mysql' && 'filter' in target;
    // The inbox comes first, so that a row which is read meanwhile is found as a job.
    const lastUnread = looksOutside ? place.sql.lastUnread(OUTBOX_QUEUE) : undefined;
    if (place.name === 'store')
      return andThen(lastUnread, (last) =>
        andThen(looksOutside ? idsIn(store, target) : [], (ids) =>
          runIn(transaction, cancelInDatabase(this.#tablesAt(place), target, ids, last)),
        ),
      );
    const ofInbox = andThen(lastUnread, (last) =>
      runIn(transaction, inboxCancelsFor(place.sql, place.schema, target, OUTBOX_QUEUE, last)),
    );
    return andThen(ofInbox, (rows) =>
      andThen(this.#add(transaction, place, [...rows, ...cancelJobsFor(target, OUTBOX_QUEUE)]), () => {}),
    );
  }

  #add(
    transaction: Transaction,
    place: InDatabase,
    jobs: readonly NewJob[],
  ): MaybePromise<ReadonlyMap<string, string>> {
    return andThen(addInDatabase(transaction, this.#tablesAt(place), jobs), (duplicates) => {
      this.#wakeUps[place.name].expect(place.sql, jobs);
      return duplicates;
    });
  }

  #tablesAt({ name, schema }: InDatabase): Tables {
    return { store: this.#backend[name]!, schema, outboxQueue: OUTBOX_QUEUE };
  }

  async #hold(transaction: Transaction, jobs: readonly NewJob[], what: string): Promise<void> {
    const hold = await this.#holds.hold(transaction, jobs);
    if (!hold) throw this.#needsOutbox(what, 'nothing could tell afterwards whether it committed');
    this.afterCommit.holds?.push(hold);
  }

  #checkHolding(transaction: Transaction, what: string): void {
    const backend = this.#backend;
    if (transaction.synchronous) throw this.#needsOutbox(what, 'its driver cannot wait for the store');
    if (!transaction.follow)
      throw this.#needsOutbox(what, 'nothing could tell afterwards whether it committed');
    if (!(['inspect', 'records', 'lanes'] as const).every((capability) => backend.has(capability)))
      throw this.#needsOutbox(what, 'the store cannot hold jobs until a commit');
    // Whoever sets up an outbox counts on it, and has to ask for anything else.
    if (this.afterCommit.holds || (transaction.announcesEnd && !backend.outbox)) return;
    const or = ', or wrap the whole transaction in queue.afterCommit(() => …)';
    throw this.#needsOutbox(what, 'its library does not announce its commit', or);
  }

  #needsOutbox(what: string, why: string, or = ''): DrayqError {
    const { store, outbox } = this.#backend;
    const problem = outbox
      ? `is in the database of neither the store, ${store.description}, nor the outbox, ${outbox.description}. Point outbox at its database`
      : `is not in the database of the store, ${store.description}, and ${why}. Set outbox in the config to its database`;
    return new DrayqError(`${what}: the transaction ${problem}${or}.`);
  }
}
