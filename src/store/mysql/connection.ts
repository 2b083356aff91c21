import type { Socket } from 'node:net';
import type { PoolConnection, ResultSetHeader } from 'mysql2';
import type { Mode } from '../sql/engine.js';
import type { ServerConnection } from '../sql/server/driver.js';
import { raw, type Row, type Sql } from '../sql/statement.js';
import { queryPlainly } from './query.js';

/** The server ends a silent connection after twice this, which frees the rows of a frozen process. */
export const MAX_IDLE = 30_000;

// At REPEATABLE READ, a take would lock the gaps that pushes insert into.
const READ_COMMITTED = 'TRANSACTION ISOLATION LEVEL READ COMMITTED';
// After a COMMIT that chains, later statements would stay uncommitted. Safe updates refuse a scan of a small table.
const SESSION = `SET SESSION ${READ_COMMITTED}; SET SESSION autocommit = 1, completion_type = 'NO_CHAIN',
  sql_safe_updates = 0, wait_timeout = ${(2 * MAX_IDLE) / 1000}`;
const START = raw('START TRANSACTION');
const BEGIN_READ = [
  raw('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ'),
  raw('START TRANSACTION READ ONLY'),
];

export type Connection = PoolConnection & { stream: Socket };

/** Of the application's pool. Counts on nothing about the session, and leaves it as it was. */
export class BorrowedConnection implements ServerConnection {
  protected readonly connection: Connection;

  constructor(connection: Connection) {
    this.connection = connection;
  }

  async begin(mode: Mode): Promise<Sql[]> {
    return mode === 'read' ? BEGIN_READ : [raw(`SET ${READ_COMMITTED}`), START];
  }

  async send(statements: readonly Sql[]): Promise<Row[][]> {
    const answers: Row[][] = [];
    for (const statement of statements)
      answers.push(rowsOf(await queryPlainly(this.connection, inline(statement))));
    return answers;
  }

  release(): void {
    this.connection.release();
  }

  destroy(): void {
    this.connection.destroy();
    // The driver only closes its own half, and would wait for a frozen server to close the other.
    this.connection.stream.destroy();
  }
}

/** Of the store's own pool. It takes several statements at once. */
export class OwnConnection extends BorrowedConnection {
  readonly #isNew: boolean;
  readonly #onRelease: () => void;

  constructor(connection: Connection, isNew: boolean, onRelease: () => void) {
    super(connection);
    this.#isNew = isNew;
    this.#onRelease = onRelease;
    connection.stream.ref();
  }

  override async begin(mode: Mode): Promise<Sql[]> {
    if (this.#isNew) await queryPlainly(this.connection, SESSION);
    return mode === 'statement' ? [] : mode === 'read' ? BEGIN_READ : [START];
  }

  override async send(statements: readonly Sql[]): Promise<Row[][]> {
    const results = await queryPlainly(this.connection, statements.map(inline).join('; '));
    return statements.length === 1 ? [rowsOf(results)] : (results as unknown[]).map(rowsOf);
  }

  override release(): void {
    this.#onRelease();
    this.connection.stream.unref();
    super.release();
  }
}

function rowsOf(result: unknown): Row[] {
  return Array.isArray(result) ? (result as Row[]) : [[(result as ResultSetHeader).affectedRows]];
}

/**
 * Writes the parameters into the statement, as mysql2 does. But its escapes hold only in the usual
 * sql_mode and character sets, so text that would need any is written in hex.
 */
function inline({ text, params }: Sql): string {
  let index = 0;
  return text.replace(/\?/g, () => {
    const value = params[index++]!;
    if (typeof value === 'number') return String(value);
    return /[^ -&(-[\]-~]/.test(value) ? `x'${Buffer.from(value).toString('hex')}'` : `'${value}'`;
  });
}
