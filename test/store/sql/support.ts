import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Store } from 'drayq/store';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { expect, onTestFinished } from 'vitest';
import { HOUR, job, Trial } from '../../../src/store/conformance/trial.js';
import { openDatabase } from '../../../src/store/sqlite/driver.js';
import { openTestStore, storeKinds, type StoreAddress } from '../../support/stores.ts';

export const sqlKinds = storeKinds.filter((kind) => kind !== 'memory' && kind !== 'redis');
export const serverKinds = sqlKinds.filter((kind) => kind !== 'sqlite');

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'drayq-sql-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A place with no tables yet. */
export function unmigrated(kind: string) {
  const url = process.env[`DRAYQ_TEST_${kind.toUpperCase()}_URL`];
  return {
    store: url ?? `sqlite:${temporaryFolder()}/jobs.db`,
    prefix: `t${randomBytes(5).toString('hex')}`,
  };
}

export function trialOn(source: StoreAddress | (() => Store)): Trial {
  const trial = new Trial(typeof source === 'function' ? source : () => openTestStore(source), 100);
  onTestFinished(() => trial.close());
  return trial;
}

/** A connection such as an application has. */
export async function connectTo({ store }: StoreAddress) {
  const url = store as string;
  let query: (text: string, params?: readonly unknown[]) => Promise<Record<string, unknown>[]>;
  if (url.startsWith('sqlite:')) {
    const database = openDatabase(url.slice('sqlite:'.length));
    onTestFinished(() => void database.close());
    query = async (text, params = []) => {
      if (/^\s*SELECT/.test(text)) return database.prepare(text).all(...params);
      if (params.length > 0) database.prepare(text).run(...params);
      else database.exec(text);
      return [];
    };
  } else if (url.startsWith('postgres')) {
    const client = new pg.Client(url);
    await client.connect();
    onTestFinished(() => client.end());
    query = async (text, params) => (await client.query(text, params)).rows;
  } else {
    const connection = await mysql.createConnection({ uri: url, multipleStatements: true });
    onTestFinished(() => connection.end());
    query = async (text, params) => {
      const [rows] = await (params ? connection.execute(text, params) : connection.query(text));
      return Array.isArray(rows) ? rows : [];
    };
  }
  return query;
}

/** A watch that is known to listen: a store wakes its watcher once it does. */
export async function watching(store: Store) {
  const watcher = { wakes: 0 };
  store.watch!(['q'], () => watcher.wakes++);
  await expect.poll(() => watcher.wakes).toBeGreaterThan(0);
  return watcher;
}

/** Goes through every kind of call, with text that needs escaping, and leaves nothing behind. */
export async function expectToWork(trial: Trial) {
  const data = `'); DROP TABLE jobs; -- \\' \\ ? $1 :name é 🙂 \u001e\u001f`;
  await trial.add(job('a', { data, key: { name: 'k', untilTaken: false } }), job('b', { data }), job('c'));
  const taken = await trial.gather(3);
  expect(taken.map((job) => job.data)).toEqual([data, data, '"c"']);
  expect(await trial.store.renew({ worker: 'w', lease: HOUR })).toHaveLength(3);
  expect(await trial.list('running')).toHaveLength(3);
  expect(await trial.store.commit({ records: [{ group: 'b', key: 'k', value: data }] })).toBe(true);
  expect((await trial.store.read({ groups: ['b'] })).groups).toEqual([new Map([['k', data]])]);
  await trial.settle(taken[0], { state: 'completed', at: 1 });
  await trial.finish(taken[1], taken[2]);
  await trial.sweep();
  expect(await trial.store.counts!()).toEqual(new Map());
}

/** Takes and finishes jobs until `isOver`, as a worker does, and adds their ids to `ran`. */
export async function work(store: Store, worker: string, ran: string[], isOver: () => boolean) {
  for (let done = []; done.length > 0 || !isOver();) {
    const take = { worker, queues: ['q'], limit: 20, lease: HOUR };
    done = (await store.exchange({ done, changes: [], take })).jobs;
    ran.push(...done.map(({ id }) => id));
  }
}

/** Runs a module beside a copy of a store's entry, in a folder where no package is installed. */
export async function runWithoutPackages(kind: string, code: string) {
  const folder = temporaryFolder();
  const { build } = await import('esbuild');
  await build({
    stdin: {
      contents: `import { ${kind}Store } from './src/entries/${kind}.ts'; ${code}`,
      resolveDir: process.cwd(),
    },
    bundle: true,
    platform: 'node',
    format: 'esm',
    outfile: join(folder, 'main.mjs'),
  });
  return promisify(execFile)(process.execPath, ['main.mjs'], { cwd: folder, env: {} });
}
