import { DrayqError, messageOf, StoreFullError, StoreUnavailableError } from '../../support/errors.js';
import { nextTurn, sleep } from '../../support/timers.js';
import type { Dialect } from '../sql/dialect.js';
import type { Engine, Mode } from '../sql/engine.js';
import { checkFormat, migrate, readFormat } from '../sql/format.js';
import { runSync, type Program } from '../sql/statement.js';
import type { Watcher } from '../watcher.js';
import { isDurable, isInTransaction, isLocked, type Connection } from './connection.js';
import { watchChanges } from './watch.js';

const MAX_LOCK_WAIT = 10_000;
/** Calls that resolve at once would otherwise starve timers and signals for as long as there are jobs. */
const MAX_TURN = 10;
/** Besides before each push. */
const CHECK_FILE_EVERY = 500;

export class SqliteEngine implements Engine {
  readonly #dialect: Dialect;
  readonly #description: string;
  readonly #connect: () => Connection;
  readonly #waiting = new Set<Promise<unknown>>();
  #openConnection: Connection | undefined;
  #identity: string | undefined;
  #turnedAt = 0;
  #fileSeenAt = 0;

  constructor(dialect: Dialect, description: string, connect: () => Connection) {
    this.#dialect = dialect;
    this.#description = description;
    this.#connect = connect;
  }

  async run<Result>(mode: Mode, program: () => Program<Result>): Promise<Result> {
    const attempt = (): Result => {
      if (isDurable(mode) || performance.now() - this.#fileSeenAt > CHECK_FILE_EVERY) this.#followFile();
      if (this.#identity === undefined && mode !== 'migration') this.#prepareTables();
      return this.#connection.transaction(mode, program());
    };
    if (performance.now() - this.#turnedAt < MAX_TURN) {
      try {
        return attempt();
      } catch (error) {
        this.#throwUnlessBusy(error);
      }
    }
    const result = this.#keepTrying(attempt);
    this.#waiting.add(result);
    return result.finally(() => this.#waiting.delete(result));
  }

  identity(): string | null {
    try {
      return this.#identity ?? this.#prepareTables();
    } catch (error) {
      this.#throwUnlessBusy(error);
      if (!isInTransaction(error)) return null;
      // Tables made here go if the application rolls back, so their identity is not remembered.
      const { query } = this.#connection;
      runSync(migrate(this.#dialect, this.#description), query);
      return checkFormat(this.#dialect, runSync(readFormat(this.#dialect), query), this.#description);
    }
  }

  /** Other processes see the write itself. */
  announce(): void {}

  listen({ wake }: Watcher): () => void {
    return watchChanges(() => {
      if (this.#identity === undefined) this.#prepareTables();
      return this.#connection;
    }, wake);
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#waiting);
    this.#openConnection?.close();
  }

  get #connection(): Connection {
    return (this.#openConnection ??= this.#connect());
  }

  #followFile(): void {
    if (this.#openConnection?.hasLostFile()) this.#leaveFile(this.#openConnection);
    this.#fileSeenAt = performance.now();
  }

  #leaveFile(connection: Connection): void {
    if (connection.hasLeftLog()) {
      // So that every call is refused, and not only the next push.
      this.#fileSeenAt = -Infinity;
      throw new StoreUnavailableError(
        `${this.#description} was moved, deleted or replaced without its log, which would corrupt a new file. Start nothing on it before you move or delete the -wal and -shm files too.`,
      );
    }
    process.emitWarning(`${this.#description} was deleted or replaced, with its jobs. It is opened afresh.`);
    this.#disconnect();
  }

  #disconnect(): void {
    this.#openConnection?.close();
    this.#openConnection = this.#identity = undefined;
  }

  #prepareTables(): string {
    let format = this.#connection.transaction('read', readFormat(this.#dialect));
    if (!format || format.version < this.#dialect.migrations.length) {
      this.#connection.transaction('migration', migrate(this.#dialect, this.#description));
      format = this.#connection.transaction('read', readFormat(this.#dialect));
    }
    return (this.#identity = checkFormat(this.#dialect, format, this.#description));
  }

  /** SQLite's own wait for a lock would block the event loop. */
  async #keepTrying<Result>(attempt: () => Result): Promise<Result> {
    await nextTurn();
    this.#turnedAt = performance.now();
    // Pauses are added up, and not timed, so that a job that blocks the loop does not use up the wait.
    for (let waited = 0; waited < MAX_LOCK_WAIT;) {
      try {
        return attempt();
      } catch (error) {
        this.#throwUnlessBusy(error);
      }
      // Short, since the lock goes to whoever asks while it is free, however long others have waited.
      const pause = waited < 250 ? 1 : 10;
      await sleep(pause);
      waited += pause;
    }
    throw new StoreUnavailableError(
      `${this.#description} has been locked for ${MAX_LOCK_WAIT / 1000} s. End the transaction that is open on it; to push inside one, use queue.within(tx).`,
    );
  }

  #throwUnlessBusy(error: unknown): void {
    if (isLocked(error) || isInTransaction(error)) return;
    if (error instanceof DrayqError) throw error;
    const message = messageOf(error);
    if (/disk is full|disk I\/O/.test(message)) {
      const Outage = message.includes('full') ? StoreFullError : StoreUnavailableError;
      throw new Outage(`Cannot write to ${this.#description}: ${message}. Check the disk.`, { cause: error });
    }
    // SQLite opens a file that it may not write for reading only, and never looks at its permissions again.
    if (message.includes('readonly')) this.#disconnect();
    const isAboutFile = /unable to open|not a database|readonly|^E[A-Z]+:/.test(message);
    const fix = isAboutFile
      ? ' Check that the path names a SQLite file, or a new one, and that it and its folder can be written.'
      : '';
    throw new DrayqError(`Cannot use ${this.#description}: ${message}.${fix}`, { cause: error });
  }
}
