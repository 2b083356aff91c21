import type { ColumnType, Dialect, InputColumn, Table } from './dialect.js';
import { NOTHING, raw, sql, type Program, type Row, type Sql, type Value } from './statement.js';
import { all } from './together.js';

/** Even escaped and in hex, this much fits MariaDB's default packet of 16 MB. */
const MAX_CHARACTERS = 500_000;

/** From 1,000 values on, MariaDB turns a list into a subquery, which may scan and lock the table. */
export const MAX_LIST = 999;

/** Splits a list so that each part fits one statement. */
export function statementParts<Item>(
  items: readonly Item[],
  maxCount: number,
  sizeOf?: (item: Item) => number,
): (readonly Item[])[] {
  const result: (readonly Item[])[] = [];
  let start = 0;
  let size = 0;
  for (let index = 0; index < items.length; index++) {
    const itemSize = sizeOf ? sizeOf(items[index]!) : 0;
    if (index > start && (index - start === maxCount || size + itemSize > MAX_CHARACTERS)) {
      result.push(items.slice(start, index));
      start = index;
      size = 0;
    }
    size += itemSize;
  }
  if (start < items.length) result.push(start === 0 ? items : items.slice(start));
  return result;
}

/** Runs a statement for a list of any length, given the `IN (…)` of each part, and gathers the rows. */
export function* forList(
  dialect: Dialect,
  values: readonly string[],
  statement: (oneOf: Sql) => Sql,
): Program<Row[]> {
  const parts = statementParts(values, MAX_LIST);
  return rowsOf(yield* all(parts.map((part) => statement(dialect.oneOf(part)))));
}

export function* deleteRows(dialect: Dialect, table: Table, keys: readonly string[]): Program<void> {
  const key = raw(table === 'jobs' ? 'id' : 'name');
  yield* all(statementParts(keys, MAX_LIST).map((part) => dialect.deleteRows(table, key, part)));
}

/** Runs a query for each list of arguments, in few statements, and gathers the rows. */
export function* forEach(
  dialect: Dialect,
  argumentLists: readonly string[][],
  query: (...values: Sql[]) => Sql,
): Program<Row[]> {
  const parts = statementParts(argumentLists, dialect.maxQueries);
  return rowsOf(yield* all(parts.map((part) => dialect.forEach(part, query))));
}

function rowsOf(answers: readonly (readonly Row[])[]): Row[] {
  return answers.length === 1 ? (answers[0] as Row[]) : answers.flat();
}

export type Fields<Item, Name extends string> = Record<Name, readonly [ColumnType, (item: Item) => Value]>;

export interface Input<Name extends string> {
  /** Null when there is one row. */
  source: Sql | null;
  /** `FROM` and the source, if there is one. */
  from: Sql;
  values: Record<Name, Sql>;
}

/** Items as a table to select from. A field that is the same in all of them is sent once. */
export function inputOf<Item, Name extends string>(
  dialect: Dialect,
  items: readonly Item[],
  fields: Fields<Item, Name>,
): Input<Name> {
  const values = {} as Record<Name, Sql>;
  const varying: (InputColumn & { name: Name })[] = [];
  for (const name in fields) {
    const [type, valueOf] = fields[name];
    const first = valueOf(items[0]!);
    let alike = 1;
    while (alike < items.length && valueOf(items[alike]!) === first) alike++;
    if (alike === items.length) values[name] = dialect.typed(first, type);
    else varying.push({ name, type, values: items.map(valueOf) });
  }
  if (varying.length === 0) return { source: null, from: NOTHING, values };
  const { source, columns } = dialect.input(varying);
  varying.forEach(({ name }, index) => (values[name] = columns[index]!));
  // Without a WHERE, SQLite reads the ON of an upsert as that of a join.
  return { source, from: sql`FROM ${source} WHERE true`, values };
}

/** The end of a SELECT of the input's rows that meet a condition. */
export function fromWhere({ source }: Pick<Input<never>, 'source'>, condition: Sql): Sql {
  return source ? sql`FROM ${source} WHERE ${condition}` : sql`WHERE ${condition}`;
}

export function updateJobs(dialect: Dialect, { source, values }: Input<'id'>, assignments: Sql): Sql {
  if (source) return dialect.updateJobs(source, assignments, values.id);
  return sql`UPDATE ${dialect.jobsBy.id} SET ${assignments} WHERE id = ${values.id}`;
}
