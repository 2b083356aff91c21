// A record is stored under one name: its group, a space and its key. Neither has a space of its own.
import type { RecordChange, RecordRef } from '../records.js';
import { statementParts, forEach, forList, inputOf } from './batches.js';
import type { Dialect } from './dialect.js';
import { sql, textOf, textOrNull, type Program, type Row, type Sql } from './statement.js';

export function nameOf({ group, key }: RecordRef): string {
  return `${group} ${key}`;
}

export function* readRecords(dialect: Dialect, records: readonly RecordRef[]): Program<(string | null)[]> {
  const names = records.map(nameOf);
  const rows = yield* forList(
    dialect,
    names,
    (oneOf) => sql`SELECT name, value FROM ${dialect.recordsBy.name} WHERE name ${oneOf}`,
  );
  const values = new Map(rows.map(([name, value]) => [textOf(name), textOrNull(value)]));
  return names.map((name) => values.get(name) ?? null);
}

export function* readGroups(dialect: Dialect, groups: readonly string[]): Program<Map<string, string>[]> {
  const found = new Map(groups.map((group) => [group, new Map<string, string>()]));
  for (const [name, value] of yield* inGroups(dialect, [...found.keys()], sql`name, value`)) {
    const [group, key] = textOf(name).split(' ');
    found.get(group!)?.set(key!, textOf(value));
  }
  return groups.map((group) => found.get(group)!);
}

export function* deleteGroups(dialect: Dialect, groups: readonly string[]): Program<void> {
  const rows = yield* inGroups(dialect, groups, sql`name`);
  yield* deleteRecords(dialect, rows.map(([name]) => textOf(name)).sort());
}

function inGroups(dialect: Dialect, groups: readonly string[], columns: Sql): Program<Row[]> {
  return forEach(
    dialect,
    // "!" is the character after the space.
    groups.map((group) => [`${group} `, `${group}!`]),
    (from, to) =>
      sql`SELECT ${columns} FROM ${dialect.recordsBy.name} WHERE name >= ${from} AND name < ${to}`,
  );
}

export function* deleteRecords(dialect: Dialect, names: readonly string[]): Program<void> {
  yield* forList(dialect, names, (oneOf) => sql`${dialect.deleteFrom('records')} WHERE name ${oneOf}`);
}

/** Writes the records if each has the value expected. If not, the transaction has to be rolled back. */
export function* swapRecords(dialect: Dialect, records: readonly RecordChange[]): Program<boolean> {
  // Only a row can be locked, so an absent record gets one with no value until the transaction ends.
  if (dialect.locks) {
    const locks = records.map(({ group, key }) => ({ group, key }));
    locks.sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
    yield* upsert(dialect, locks, dialect.onConflict.lock);
  }

  const checked = records.filter(({ expect, value }) => expect !== undefined || value === undefined);
  const values = yield* readRecords(dialect, checked);
  if (checked.some(({ expect }, index) => expect !== undefined && expect !== values[index])) return false;

  const written = records.filter(({ value }) => value != null);
  yield* upsert(dialect, written, dialect.onConflict.replace);
  const deleted = records.filter(({ value }) => value === null);
  const stillAbsent = checked.filter(({ value }, index) => value === undefined && values[index] === null);
  yield* deleteRecords(dialect, [...deleted, ...(dialect.locks ? stillAbsent : [])].map(nameOf));
  return true;
}

function* upsert(dialect: Dialect, records: readonly RecordChange[], onConflict: Sql): Program<void> {
  for (const chunk of statementParts(records, dialect.maxInputRows, ({ value }) => value?.length ?? 0)) {
    const { from, values } = inputOf(dialect, chunk, {
      name: ['text', nameOf],
      value: ['text', ({ value }) => value ?? null],
      expiresAt: ['number', ({ expiresAt }) => expiresAt ?? null],
    });
    yield sql`INSERT INTO ${dialect.records} (name, value, expires_at)
      SELECT ${values.name}, ${values.value}, ${values.expiresAt} ${from} ${onConflict}`;
  }
}
