import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createQueue } from 'drayq';
import { describe, expect, onTestFinished, test } from 'vitest';
import { clientOf } from '../dashboard/support.ts';
import { CLI, drayq, project, startNode } from '../support/processes.ts';
import { recordingLogger } from '../support/queues.ts';
import { freshStore, leftovers, openTestStore, sharedStoreKinds, type StoreKind } from '../support/stores.ts';
import { application, AWKWARD, BULKY, FAR_OFF } from './app.ts';
import { dumpName, FIXTURES, load } from './dump.ts';

async function openFixture(format: string, kind: StoreKind) {
  const address = {
    store: (await freshStore(kind)).store as string,
    prefix: `f${randomBytes(5).toString('hex')}`,
  };
  await load(address.store, address.prefix, readFileSync(join(FIXTURES, format, dumpName(kind)), 'utf8'));
  const store = openTestStore(address);
  await store.migrate?.();
  await store.close();

  const { config, ...app } = application('now');
  const queue = createQueue({ ...address, ...config, logger: recordingLogger() });
  onTestFinished(() => queue.close());
  const stored = await queue.jobs({ limit: 100 });
  const idOf = (data: string) => stored.find((job) => job.data === data)!.id;
  return { ...app, address, queue, stored, idOf, find: (data: string) => queue.find(idOf(data)) };
}

const cases = readdirSync(FIXTURES).flatMap((format) =>
  sharedStoreKinds.map((kind) => [format, kind] as const),
);
const sorted = (rows: unknown[]) => rows.map((row) => JSON.stringify(row)).sort();

describe.each(cases)('format %s on %s', (format, kind) => {
  test('serves drayq work, reload and move', async () => {
    const { address, stored } = await openFixture(format, kind);
    const cwd = project({
      'drayq.config.js': `import { defineJob } from 'drayq';
        export default { ...${JSON.stringify(address)}, queue: 'idle', jobs: [defineJob({ name: 'x', handle() {} })] };`,
    });
    const moved = await drayq(cwd, ['move', '--to', 'sqlite:moved.db']);
    expect(moved).toMatchObject({ code: 0, stdout: expect.stringContaining(`Moved ${stored.length} jobs`) });
    await startNode([CLI, 'work'], { cwd }).prints('running jobs from');
    await expect.poll(async () => (await drayq(cwd, ['reload'])).stdout).toContain('Reloaded 1');
  });

  test('shows every job as it was stored', async () => {
    const { queue, stored, find } = await openFixture(format, kind);
    const inState = (state: string) =>
      sorted(stored.filter((job) => job.state === state).map(({ data }) => data));
    expect(inState('pending')).toEqual(
      sorted([
        ...[AWKWARD, BULKY, 'urgent', 'delayed', 'expiring', 'retrying', 'paused', 'signalled', 'ordered 1'],
        ...['unique', 'until started', 'debounced', 'late', 'late', 'late'],
        // Until a worker has given them their limits.
        ...['rated 3', 'rated 4'],
      ]),
    );
    expect(inState('waiting')).toEqual(
      sorted([
        ...['ordered 2', 'ordered 3'],
        ...['sleeping', 'waiting', 'timingOut', 'calling', 'fanning', 'settling'],
      ]),
    );
    expect(inState('failed')).toEqual(sorted(['failed', 'bad']));
    expect(await queue.counts()).toMatchObject({
      default: { pending: 16, delayed: 1, waiting: 8, running: 1, failed: 2, completed: 1 },
      mail: { pending: 1 },
    });
    await expect
      .poll(async () => (await clientOf(queue).view('limits'))?.keys)
      .toMatchObject([{ jobs: ['ordered'], count: 2, limits: [{ max: 1 }] }]);
    expect(await find('far off')).toMatchObject({ state: 'delayed', dueAt: FAR_OFF });
    expect(await find('running')).toMatchObject({ state: 'running', attempts: 1 });
    expect(await find('completed')).toMatchObject({ state: 'completed', result: 'then' });
    expect(await find('failed')).toMatchObject({ reason: 'threw', error: { message: 'No such account' } });
    expect(await find('retrying')).toMatchObject({
      attempts: 1,
      errors: [{ attempt: 1, message: 'Not yet' }],
    });
    expect(await find('urgent')).toMatchObject({ job: 'plain', queue: 'default', priority: 5 });
    expect(await find('sleeping')).toMatchObject({ progress: { era: 'then' } });
  });

  test('keeps its keys, lanes, steps, pause and schedule, and works every job to its end', async () => {
    const { address, queue, jobs, ran, idOf, find } = await openFixture(format, kind);
    const work = () => queue.work({ queues: ['default', 'mail'], stopWhenEmpty: true });
    expect(await queue.push(jobs.unique, 'unique')).toBe(idOf('unique'));
    expect(await queue.push(jobs.uniqueUntilStarted, 'until started')).toBe(idOf('until started'));
    expect(await queue.push(jobs.debounced, 'debounced anew')).toBe(idOf('debounced'));
    await queue.push(jobs.ordered, 'ordered 4');
    await work();

    const once = (name: string, ...items: unknown[]) => items.map((data) => [name, data, 1]);
    expect(ran[0]).toEqual(['plain', 'urgent', 1]);
    expect(ran.filter(([name]) => name === 'ordered').map(([, data]) => data)).toEqual(
      [1, 2, 3, 4].map((n) => `ordered ${n}`),
    );
    expect(sorted(ran.splice(0))).toEqual(
      sorted([
        ...once('plain', 'urgent', AWKWARD, BULKY, 'delayed'),
        ['plain', 'running', 2],
        ['retrying', 'retrying', 2],
        ...once('unique', 'unique'),
        ...once('unique-until-started', 'until started'),
        ...once('debounced', 'debounced anew'),
        ...once('ordered', 'ordered 1', 'ordered 2', 'ordered 3', 'ordered 4'),
        ...once('rated', 'rated 3', 'rated 4'),
        ...once('child', 'late', 'late', 'late'),
        ...['sleeping', 'calling', 'fanning', 'settling'].flatMap((name) => once(name, name)),
        ...once('waiting', 'signalled'),
        ...once('timing-out', 'timingOut'),
        // Only a schedule that finds its record knows that it has missed a tick.
        ...once('tick', 'yearly'),
      ]),
    );
    expect(await find('expiring')).toMatchObject({ state: 'failed', reason: 'expired' });

    await queue.resume('mail');
    await queue.signal(idOf('waiting'), 'approval', 'yes now');
    const { job: name } = (await queue.find(idOf('failed')))!;
    expect((await queue.jobs({ job: name })).map(({ id }) => id)).toContain(idOf('failed'));
    await queue.retry(idOf('failed'));
    await queue.cancel(idOf('far off'));
    await work();
    expect(sorted(ran)).toEqual(
      sorted([
        ['plain', 'paused', 1],
        ['waiting', 'waiting', 1],
        ['failing', 'failed', 1],
      ]),
    );

    const results = {
      completed: 'then',
      sleeping: ['then', null],
      waiting: ['then', 'yes now'],
      signalled: ['then', 'yes then'],
      timingOut: ['then', null],
      calling: ['then', 'late now'],
      fanning: ['then', ['early then', 'late now']],
      settling: ['then', ['rejected', 'fulfilled']],
    };
    for (const [data, result] of Object.entries(results))
      expect(await queue.result(idOf(data)), data).toEqual(result);

    await queue.forget('all');
    await queue.forget(idOf('far off'));
    expect(await queue.find(idOf('failed'))).toMatchObject({ state: 'completed' });
    await queue.forget(idOf('failed'));
    while (await queue.backend.store.sweep());
    // On Redis, four of the old keys stay as plain text, which stops an old worker.
    const guards = ':(jobs|holds|expiries|records:\\$control)$';
    const kept = new RegExp(
      [...Object.keys(results).map(idOf), '\\$(activity|rates|schedule)', 's:config:tick', guards].join('|'),
    );
    expect((await leftovers(address)).filter((line) => !kept.test(line))).toEqual([]);
  });
});
