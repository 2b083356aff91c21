import { AsyncLocalStorage } from 'node:async_hooks';
import { defineJob, unchecked } from 'drayq';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { connect } from '../support/leftovers.ts';
import { range } from '../support/queues.ts';
import { freshStore, leftovers, storeKinds } from '../support/stores.ts';
import { connect as connectDriver } from './connect.js';
import { drivers } from './libraries.ts';
import { note, noteQueue, stored } from './support.ts';

const other = storeKinds.includes('redis') ? 'redis' : 'memory';
const IN_AN_HOUR = {
  postgres: `now() + interval '1 hour'`,
  mysql: 'NOW(3) + INTERVAL 1 HOUR',
  sqlite: `datetime('now', '+1 hour')`,
};

describe.each(
  drivers.flatMap(({ kind }) => (['store', 'outbox'] as const).map((place) => ({ kind, place }))),
)('the inbox of the $place on $kind', ({ kind, place }) => {
  async function withJobs(...jobs: any[]) {
    const address = await freshStore(kind);
    const stores = place === 'store' ? {} : { store: (await freshStore(other)).store, outbox: address.store };
    const another = (...more: any[]) =>
      noteQueue({ ...address, ...stores, jobs: [note, ...jobs, ...more], sleep: '20ms' } as object);
    const database = await connect(address.store as string);
    onTestFinished(async () => void (await database.close()));
    const inbox = `${address.prefix}_inbox`;
    const insert = (columns: string, rows: string[]) =>
      database.exec(`INSERT INTO ${inbox} (${columns}) VALUES (${rows.join('), (')})`);
    return { queue: another(), another, database, inbox, insert, address, stores };
  }

  test('a row is pushed as push would, with its keys, tags, limits, queue and time', async () => {
    const receipt = defineJob({
      name: 'send-receipt',
      data: z.object({ orderId: z.number(), to: z.string().optional() }),
      queue: 'mail',
      priority: 3,
      tags: ({ orderId }) => [`order:${orderId}`],
      unique: { until: 'finished' },
      rateLimit: { max: 1, per: '1h' },
      handle() {},
    });
    const { queue, insert, database, inbox } = await withJobs(receipt);
    await queue.push(receipt, { orderId: 1 });
    await insert('job, data', [
      `'send-receipt', '{"orderId":1}'`,
      `' send-receipt ', ' {"orderId": 2, "to": "é😀"}'`,
    ]);
    await insert('job, queue, run_at', [`'note', 'later', ${IN_AN_HOUR[kind]}`]);
    await database.exec('BEGIN');
    await insert('job', [`'note'`]);
    await database.exec('ROLLBACK');

    expect(await queue.work({ queues: ['default', 'mail', 'later'], stopWhenEmpty: true })).toEqual({
      ran: 1,
    });
    const jobs = await queue.jobs();
    expect(jobs).toMatchObject([
      { job: 'note', queue: 'later', state: 'delayed' },
      { data: { orderId: 2, to: 'é😀' }, queue: 'mail', priority: 3, tags: ['order:2'], state: 'waiting' },
    ]);
    expect(Math.round((Number(jobs[0].dueAt) - Date.now()) / 600_000)).toBe(6);
    expect(await database.query(`SELECT id FROM ${inbox}`)).toEqual([]);
  });

  test('a row takes nothing from the request whose call reads it', async () => {
    const tenant = new AsyncLocalStorage<string>();
    const job = defineJob({ name: 'job', tags: () => [`tenant:${tenant.getStore()}`], handle() {} });
    const { insert, address, stores } = await withJobs();
    const queue = noteQueue({ ...address, ...stores, jobs: [job], carry: { tenant } } as object);
    await insert('job', [`'job'`]);
    await tenant.run('acme', () => queue.cancel({ tag: 'other' }));
    const [{ carried, tags }] = await queue.jobs();
    expect({ carried, tags }).toEqual({ carried: {}, tags: ['tenant:undefined'] });
  });

  test('a plain cancel reaches an unread row, and leaves one that it does not know to workers', async () => {
    const { queue, another, insert } = await withJobs();
    await queue.work({ stopWhenEmpty: true });
    await insert('job', [`'newer'`, ...range(501).map(() => `'note'`)]);
    expect(await queue.cancel({ job: note })).toBe(501);
    const newer = defineJob({ name: 'newer', handle() {} });
    expect(await another(newer).work({ stopWhenEmpty: true })).toEqual({ ran: 1 });
  });

  test.each(['nobody', 'a worker during the transaction', 'a process that does not know the job'])(
    "a transaction's cancel takes the rows before it and none after it, when they are first read by %s",
    async (reader) => {
      const job = defineJob({
        name: 'remind',
        data: unchecked<string>(),
        tags: (data) => [data.split(' ')[0]],
        unique: { until: 'finished', key: (data) => data.split(' ')[0] },
        handle() {},
      });
      const { queue: unaware, another, insert, inbox, address } = await withJobs();
      const queue = another(job);
      await stored(queue);
      const row = (data: string) => `'remind', '"${data}"', ${IN_AN_HOUR[kind]}`;
      await insert('job, data, run_at', [row('b before')]);
      await insert('job, data, run_at', [row('a before')]);
      const tx = await connectDriver(address.store);
      onTestFinished(() => void (tx.end ?? tx.close).call(tx));
      const run = (sql: string) => (tx.query ? tx.query(sql) : tx.exec(sql));
      await run('BEGIN');
      await queue.within(tx).cancel({ tag: 'a' });
      // SQLite has one writer at a time.
      if (reader.includes('during') && kind !== 'sqlite') await stored(queue);
      if (!reader.includes('during'))
        await run(`INSERT INTO ${inbox} (job, data, run_at) VALUES (${row('a after')})`);
      await run('COMMIT');
      if (reader.includes('not know')) await unaware.cancel({ tag: 'other' });
      await stored(queue);
      expect((await queue.jobs()).map(({ data, state }) => `${data} ${state}`).sort()).toEqual([
        ...(reader.includes('during') ? [] : ['a after delayed']),
        'a before cancelled',
        'b before delayed',
      ]);
      expect((await queue.counts()).default).toMatchObject({ cancelled: 1 });
    },
  );

  test('a row of an unknown job waits 15 minutes for a worker that knows it', async () => {
    const { queue, another, insert, database, address } = await withJobs();
    await stored(queue);
    await insert('job', [`'newer'`, `'missing'`, `'note'`]);
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 1 });
    const age = (minutes: number) =>
      database.exec(`UPDATE ${address.prefix}_jobs SET created_at = created_at - ${minutes * 60_000}`);
    await age(14);
    const newer = defineJob({ name: 'newer', handle() {} });
    expect(await another(newer).work({ stopWhenEmpty: true })).toEqual({ ran: 1 });
    expect(await queue.jobs()).toEqual([]);
    await age(1);
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.jobs()).toMatchObject([{ job: 'missing', state: 'failed', reason: 'unknown-job' }]);
  });

  test('a bad row becomes a failed job that says why, and the others go on', async () => {
    const strict = defineJob({ name: 'strict', data: z.object({ id: z.number() }), handle() {} });
    const { queue, insert } = await withJobs(strict);
    const bad = [
      [`'strict', '{secret', NULL`, 'invalid-data', /^strict: data is not JSON(?!.*secret)/],
      [`'strict', '{"id":"1"}', NULL`, 'invalid-data', /strict: data\.id/],
      [`'strict', '{"id":1,"extra":2}', NULL`, 'invalid-data', /data\.extra is not in the job's schema/],
      [`'strict', '{"id":9007199254740993}', NULL`, 'invalid-data', /would round/],
      [`'strict', '{"id":1}', '$outbox'`, 'invalid-data', /strict: queue/],
      [`'$cancel', '{"filter":{"queue":"default"}}', NULL`, 'invalid-data', /inbox: job/],
    ] as const;
    await insert('job, data, queue', [...bad.map(([row]) => row), `'strict', '{"id":1}', NULL`]);
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 1 });
    const jobs = (await queue.jobs()).sort((a, b) => (a.id < b.id ? -1 : 1));
    expect(jobs).toMatchObject(
      bad.map(([, reason, message]) => ({
        state: 'failed',
        reason,
        error: { message: expect.stringMatching(message) },
      })),
    );
    expect(jobs[0].data).toBe('{secret');
  });

  test('a number that would be rounded is shown as written, and a retry does not run with another', async () => {
    const { queue, insert } = await withJobs(defineJob({ name: 'any', data: z.any(), handle() {} }));
    await insert('job, data', [`'any', '{"id":9007199254740993}'`]);
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.retry('all')).toBe(1);
    await queue.work({ stopWhenEmpty: true });
    expect(await queue.jobs()).toMatchObject([
      { state: 'failed', reason: 'invalid-data', data: expect.stringContaining('9007199254740993') },
    ]);
  });

  test('several workers push each row once and in order, also when one dies halfway', async () => {
    const ran: number[] = [];
    const job = defineJob({
      name: 'ordered',
      data: unchecked<number>(),
      concurrency: { max: 1, ordered: true },
      handle: (index) => void ran.push(index),
    });
    const { queue, another, insert, address } = await withJobs(job);
    const rows = range(60).map((index) => `'ordered', '${index}'`);
    await insert('job, data', rows.slice(0, 20));
    const source = (queue as any).backend[place];
    const exchange = source.exchange.bind(source);
    vi.spyOn(source, 'exchange').mockImplementation((request: any) =>
      request.writes[0]?.jobs ? Promise.reject(new Error('Died.')) : exchange(request),
    );
    await expect(queue.work({ stopWhenEmpty: true })).rejects.toThrow('Died.');

    const workers = range(3).map(() => another());
    for (const worker of workers) void worker.work();
    for (let start = 20; start < 60; start += 4) await insert('job, data', rows.slice(start, start + 4));
    await expect.poll(() => ran.at(-1)).toBe(59);
    await Promise.all(workers.map((worker) => worker.close()));
    expect(ran).toEqual(range(60));
    expect((await leftovers(address)).filter((line) => /_(jobs|inbox) /.test(line))).toEqual([]);
  });

  test.runIf(kind !== 'sqlite')('a row that is not committed holds up no other', async () => {
    const { queue, insert, inbox, address } = await withJobs();
    const open = await connect(address.store as string);
    onTestFinished(async () => void (await open.close()));
    await open.exec(`BEGIN; INSERT INTO ${inbox} (job) VALUES ('note')`);
    await insert('job', [`'note'`, `'note'`]);
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 2 });
    await open.exec('COMMIT');
    expect(await queue.work({ stopWhenEmpty: true })).toEqual({ ran: 1 });
  });
});
