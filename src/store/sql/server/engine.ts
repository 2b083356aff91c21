import {
  DrayqError,
  messageOf,
  StoreFullError,
  StoreUnavailableError,
  UnstorableError,
} from '../../../support/errors.js';
import { sleep } from '../../../support/timers.js';
import type { Watcher } from '../../watcher.js';
import type { Dialect } from '../dialect.js';
import type { Engine, Lock, Mode } from '../engine.js';
import { checkFormat, missingTables, readFormat, type Format } from '../format.js';
import { programOf, raw, sql, textOf, type Program, type Row, type Sql } from '../statement.js';
import { Announcer } from './announcer.js';
import type { NewsChannel, Run, ServerConnection, ServerDriver } from './driver.js';
import { LockQueue } from './lock-queue.js';
import { tlsAdvice } from './tls.js';
import { LostLock, Transaction } from './transaction.js';
import { Watchdog, type Call } from './watchdog.js';

const MAX_TRIES = 20;
const MAX_CLOSING_TIME = 1000;

interface Attempt extends Call {
  connection: ServerConnection | undefined;
  isAborted: boolean;
}

/** Runs programs on a database server, through a pool. */
export class ServerEngine implements Engine {
  readonly #dialect: Dialect;
  readonly #description: string;
  readonly #driver: ServerDriver;
  readonly #news: NewsChannel;
  readonly #announcer: Announcer;
  readonly #watchdog = new Watchdog(() => this.#attempt('statement', programOf([raw('SELECT 1')])));
  readonly #runStatements: Run = (program) => this.#run('statement', program);
  readonly #lockQueue = new LockQueue();
  #identity: Promise<string> | undefined;
  #running = 0;
  #onIdle: (() => void) | undefined;

  constructor(dialect: Dialect, description: string, driver: ServerDriver, news: NewsChannel) {
    this.#dialect = dialect;
    this.#description = description;
    this.#driver = driver;
    this.#news = news;
    this.#announcer = new Announcer(
      (queues, jobs) => this.#runStatements(() => programOf([news.send(queues, jobs)])),
      news.pause,
    );
  }

  async run<Result>(mode: Mode, program: () => Program<Result>, lock?: Lock): Promise<Result> {
    this.#running++;
    try {
      if (mode !== 'migration') await this.identity();
      if (!lock) return await this.#run(mode, program);
      return await this.#lockQueue.run(lock.names, () => this.#run(mode, program, lock));
    } finally {
      if (--this.#running === 0) this.#onIdle?.();
    }
  }

  identity(): Promise<string> {
    return (this.#identity ??= this.#runStatements(() => this.#readFormat())
      .then((format) => checkFormat(this.#dialect, format, this.#description))
      .catch((error: unknown) => {
        this.#identity = undefined;
        throw error;
      }));
  }

  announce(queues: Iterable<string>, jobs: number): void {
    this.#announcer.announce(queues, jobs);
  }

  listen(watcher: Watcher): () => void {
    return this.#news.listen(watcher, this.#runStatements);
  }

  async close(): Promise<void> {
    if (this.#running > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
    // A frozen server does not answer a goodbye either.
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, MAX_CLOSING_TIME);
      const done = (): void => resolve(clearTimeout(timer));
      this.#announcer
        .flush()
        .then(() => this.#driver.close())
        .then(done, done);
    });
  }

  /** Tables that the user may not see look absent, and a migration would be the wrong advice. */
  *#readFormat(): Program<Format | null> {
    const { meta } = this.#dialect;
    const format = yield* readFormat(this.#dialect);
    if (format) return format;
    const [hidden] = this.#driver.findHidden ? yield this.#driver.findHidden(meta) : [];
    if (hidden) throw this.#denied(`permission denied for the schema of ${textOf(hidden[0])}`, 'read');
    // The server's own error tells the two apart.
    yield sql`SELECT 1 FROM ${meta} LIMIT 1`;
    return null;
  }

  async #run<Result>(mode: Mode, program: () => Program<Result>, lock?: Lock): Promise<Result> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#attempt(mode, program(), lock);
      } catch (error) {
        if (error instanceof LostLock && tries < MAX_TRIES) continue;
        if (error instanceof DrayqError) throw error;
        if (this.#driver.classify(error) !== 'conflict' || tries === MAX_TRIES)
          throw this.#explain(error, mode);
        if (tries > 1) await sleep(Math.random() * tries * 5);
      }
    }
  }

  #attempt<Result>(mode: Mode, program: Program<Result>, lock?: Lock): Promise<Result> {
    return new Promise((resolve, reject) => {
      const attempt: Attempt = {
        silence: 0,
        isPatient: mode === 'migration',
        connection: undefined,
        isAborted: false,
        abort: (seconds) => {
          attempt.isAborted = true;
          this.#letGo(attempt, false);
          reject(new StoreUnavailableError(`${this.#description} has not answered for ${seconds} s.`));
        },
      };
      this.#watchdog.watch(attempt);
      this.#transact(attempt, mode, program, lock).then(resolve, reject);
    });
  }

  async #transact<Result>(
    attempt: Attempt,
    mode: Mode,
    program: Program<Result>,
    lock?: Lock,
  ): Promise<Result> {
    const send = async (statements: readonly Sql[]): Promise<Row[][]> => {
      if (!attempt.connection)
        throw new StoreUnavailableError(`${this.#description} did not answer in time.`);
      const answers = await attempt.connection.send(statements);
      this.#watchdog.heard(attempt);
      return answers;
    };
    let transaction: Transaction | undefined;
    let isReusable = true;
    try {
      attempt.connection = await this.#connect();
      // Its caller has been told that it failed, so it must not start now.
      if (attempt.isAborted) throw new StoreUnavailableError(`${this.#description} connected too late.`);
      isReusable = false;
      transaction = new Transaction(send, mode, await attempt.connection.begin(mode), lock);
      const result = await transaction.run(program);
      isReusable = true;
      return result;
    } catch (error) {
      const failure = error instanceof DrayqError ? 'refused' : this.#driver.classify(error);
      // One that is unavailable may be a standby, and a new connection may find the primary.
      if (failure !== 'unreachable' && failure !== 'unavailable')
        isReusable = !!(await transaction?.rollBack(failure === 'conflict'));
      else if (transaction?.mayHaveLostLock()) throw new LostLock(this.#description);
      throw error;
    } finally {
      this.#letGo(attempt, isReusable);
    }
  }

  #connect(): Promise<ServerConnection> {
    const driver = this.#driver;
    // The server may allow no more connections than the pool has.
    return driver.isFull()
      ? driver.connect('spare').catch(() => driver.connect('pool'))
      : driver.connect('pool');
  }

  #letGo(attempt: Attempt, isReusable: boolean): void {
    const { connection } = attempt;
    attempt.connection = undefined;
    this.#watchdog.forget(attempt);
    if (isReusable) connection?.release();
    else connection?.destroy();
  }

  #denied(message: string, mode: Mode): DrayqError {
    const needed = this.#driver.privileges[mode === 'migration' ? 'migrate' : 'use'];
    return new DrayqError(
      `A GRANT is missing in ${this.#description}: ${message}. The user needs ${needed}.`,
    );
  }

  /** The driver's error is not kept as the cause, since it can quote the statement and so a job's data. */
  #explain(error: unknown, mode: Mode): DrayqError {
    const message = messageOf(error).replace(/\.$/, '');
    const failure = this.#driver.classify(error);
    const advice = ['unreachable', 'unavailable', 'login'].includes(failure) && tlsAdvice(error);
    if (advice) return new DrayqError(`Cannot connect to ${this.#description}: ${message}. ${advice}`);
    switch (failure) {
      case 'denied':
        return this.#denied(message, mode);
      case 'missing':
        this.#identity = undefined;
        return missingTables(this.#dialect, this.#description);
      case 'login':
        return new DrayqError(
          `Cannot log in to ${this.#description}: ${message}. Check the user, password and database.`,
        );
      case 'unstorable':
        return new UnstorableError(
          `${this.#description} cannot store a text: ${message}. Use a UTF8 database.`,
        );
      case 'refused':
        return new DrayqError(`${this.#description} refused a statement: ${message}.`);
      case 'full':
        return new StoreFullError(
          `${this.#description} is full, so nothing was stored: ${message}. Check the disk.`,
        );
      case 'conflict':
      case 'unavailable':
        return new StoreUnavailableError(`${this.#description} cannot serve for now: ${message}.`);
      case 'unreachable':
        return new StoreUnavailableError(
          `Cannot reach ${this.#description}: ${message}. Check the address, and that the server is running.`,
        );
    }
  }
}
