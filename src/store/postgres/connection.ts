import type { ClientConfig, PoolClient } from 'pg';
import type { Mode } from '../sql/engine.js';
import type { ServerConnection } from '../sql/server/driver.js';
import type { Row, Sql } from '../sql/statement.js';
import { numberPlaceholders } from './dialect.js';
import { PLANNER_SETTINGS } from './schema.js';

/** Whatever parsers the application has given pg, values arrive as text. */
const AS_TEXT = { getTypeParser: () => (value: string) => value } as ClientConfig['types'];

// Settings last for the transaction only, as PgBouncer requires. The timeout frees the rows of a frozen process.
const SETTINGS = [
  ...PLANNER_SETTINGS,
  'enable_hashjoin = off',
  'enable_mergejoin = off',
  `idle_in_transaction_session_timeout = '60s'`,
]
  .map((setting) => `; SET LOCAL ${setting}`)
  .join('');
const BEGIN_READ = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY${SETTINGS}`;
const BEGIN_WRITE = `BEGIN ISOLATION LEVEL READ COMMITTED${SETTINGS}`;

const MAX_PREPARED = 100;

type Prepared = Map<string, { name: string; text: string }>;

/** The statements prepared on each connection. Null for one that leads to a pooler, which would lose them. */
const preparedOn = new WeakMap<PoolClient, Prepared | null>();

function ignore(): void {}

export class PostgresConnection implements ServerConnection {
  readonly #client: PoolClient;
  readonly #mayPrepare: boolean;
  /** Only single statements are prepared: their plans do not depend on the size of a table. */
  #prepared: Prepared | null | undefined;

  constructor(client: PoolClient, mayPrepare: boolean) {
    // The statement under way fails with the same error.
    this.#client = client.on('error', ignore);
    this.#mayPrepare = mayPrepare;
  }

  async begin(mode: Mode): Promise<boolean> {
    if (mode !== 'statement') {
      await this.#client.query(mode === 'read' ? BEGIN_READ : BEGIN_WRITE);
      return true;
    }
    if (this.#mayPrepare && !preparedOn.has(this.#client)) {
      preparedOn.set(this.#client, (await this.#isDirect()) ? new Map() : null);
    }
    this.#prepared = preparedOn.get(this.#client);
    return false;
  }

  async query(statement: Sql): Promise<Row[]> {
    const { name, text } = this.#prepared?.get(statement.text) ?? this.#prepare(statement);
    const values = statement.params as unknown[];
    const result = await this.#client.query({ name, text, values, rowMode: 'array', types: AS_TEXT });
    // Emptied, since pg's query holds its result until the next full garbage collection.
    return result.command === 'SELECT' ? result.rows.splice(0) : [[result.rowCount]];
  }

  release(): void {
    this.#client.off('error', ignore).release();
  }

  destroy(): void {
    this.#client.release(true);
  }

  /** A pooler makes up the process id that it gives a client at login. */
  async #isDirect(): Promise<boolean> {
    const { rows } = await this.#client.query<{ pid: unknown }>('SELECT pg_backend_pid() AS pid');
    return Number(rows[0]!.pid) === (this.#client as PoolClient & { processID?: number }).processID;
  }

  #prepare(statement: Sql): { name?: string; text: string } {
    const { text } = numberPlaceholders(statement);
    if (!this.#prepared || this.#prepared.size === MAX_PREPARED) return { text };
    const entry = { name: `drayq_${this.#prepared.size}`, text };
    this.#prepared.set(statement.text, entry);
    return entry;
  }
}
