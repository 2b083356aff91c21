// Workers take turns at the lock of limits, so a fleet's rate depends on how much each turn gets done.
import { defineJob, unchecked } from 'drayq';
import { MemoryStore } from 'drayq/store';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import type { Exchange } from '../../src/store/contract.ts';
import { latch, openQueue, queueWith, range } from '../support/queues.ts';
import { openTestStore, storeKinds, type StoreKind } from '../support/stores.ts';

/** A worker whose jobs end when the test says so, and whose rounds can be kept waiting. */
async function openWorker(kind: StoreKind, more: object[] = []) {
  const ends = new Map<number, () => void>();
  const job = defineJob({
    name: 'job',
    data: unchecked<number>(),
    concurrency: { max: 100 },
    handle: (number) => new Promise<void>((resolve) => ends.set(number, resolve)),
  });
  const { queue, another, address, work } = await openQueue(kind, { jobs: [job, ...more] });
  const store = openTestStore(address);
  const locked = store.locked!.bind(store);
  const rounds: { ended: number; admitted: number }[] = [];
  const gate = { turn: undefined as Promise<void> | undefined, waiting: 0 };
  const note = ({ writes, take }: Exchange) => {
    const ended = writes.flatMap(({ jobs = [] }) => jobs).filter(({ set }) => set === null).length;
    if (ended > 0) rounds.push({ ended, admitted: take?.admitted?.length ?? 0 });
  };
  vi.spyOn(store, 'locked').mockImplementation(async (locks, plan) => {
    let exchange!: Exchange;
    const [isRound, turn] = [locks.includes('limits'), gate.turn];
    if (isRound && turn) await (gate.waiting++, turn);
    const exchanged = await locked(locks, function* () {
      return (exchange = yield* plan());
    });
    if (isRound) note(exchange);
    return exchanged;
  });
  const worker = another({ store });
  onTestFinished(() => ends.forEach((end) => end()));
  /** Ends the first job, and the others once its round waits for the lock. */
  async function endDuringWait(first: number, others: () => unknown) {
    const turn = latch();
    gate.turn = turn.opened;
    ends.get(first)!();
    await expect.poll(() => gate.waiting).toBeGreaterThan(0);
    await others();
    await new Promise(setImmediate);
    gate.turn = undefined;
    turn.open();
  }
  return { queue, job, ends, rounds, endDuringWait, work: (slots: number) => work(slots, worker) };
}

describe.each(storeKinds)('on %s, a round that has waited for the lock', (kind) => {
  test('also writes the jobs that ended meanwhile, and fills their slots', async () => {
    const { queue, job, ends, rounds, endDuringWait, work } = await openWorker(kind);
    await queue.pushMany(job, range(20));
    work(5);
    await expect.poll(() => ends.size).toBe(5);

    await endDuringWait(0, () => [1, 2, 3].forEach((number) => ends.get(number)!()));
    await expect.poll(() => ends.size).toBe(9);
    expect(rounds).toEqual([{ ended: 4, admitted: 4 }]);
  });

  test('leaves alone a job whose end needs another lock', async () => {
    const childEnd = latch();
    const child = defineJob({ name: 'child', handle: () => childEnd.opened.then(() => 'done') });
    const parent = defineJob({
      name: 'parent',
      keep: '1h',
      handle: (_, { step }) => step.call('call', child),
    });
    const { queue, job, ends, rounds, endDuringWait, work } = await openWorker(kind, [parent, child]);
    const id = await queue.push(parent);
    work(2);
    await expect.poll(async () => (await queue.find(id))?.state).toBe('waiting');
    await expect.poll(() => queue.jobs({ job: child, state: 'running' })).toHaveLength(1);
    await queue.pushMany(job, range(5));
    await expect.poll(() => ends.size).toBe(1);

    await endDuringWait(0, childEnd.open);
    await expect.poll(() => rounds[0]).toEqual({ ended: 1, admitted: 1 });
    await expect.poll(() => (ends.forEach((end) => end()), ends.size)).toBe(5);
    expect(await queue.result(id)).toBe('done');
  });
});

test('a round that gets its lock after a stall does not take a job of its own worker for abandoned', async () => {
  const [starts, ends] = [[] as number[], new Map<number, () => void>()];
  const job = defineJob({
    name: 'job',
    data: unchecked<number>(),
    rateLimit: { max: 100, per: '1h' },
    handle: (number) => new Promise<void>((resolve) => (starts.push(number), ends.set(number, resolve))),
  });
  const store = new MemoryStore(() => Date.now());
  const locked = store.locked.bind(store);
  const turn = latch();
  let isWaiting = false;
  const abandoned: string[] = [];
  // The round that confirms the first starts has no take, since the worker is full.
  vi.spyOn(store, 'locked').mockImplementation(async (locks, plan) => {
    if (starts.length > 0 && locks.includes('limits')) await ((isWaiting = true), turn.opened);
    const exchanged = await locked(locks, plan);
    abandoned.push(...exchanged.jobs.flatMap((taken) => (taken.abandoned ? taken.data : [])));
    return exchanged;
  });
  const queue = queueWith({ store, jobs: [job], retryAfter: '1m', grace: 0 });
  await queue.pushMany(job, range(3));
  void queue.work({ concurrency: 2 });
  onTestFinished(() => ends.forEach((end) => end()));
  await expect.poll(() => isWaiting).toBe(true);

  // The loop was blocked for longer than a lease. Job 0 ends, and the lock comes before the worker's next tick.
  const [date, time] = [Date.now.bind(Date), performance.now.bind(performance)];
  vi.spyOn(Date, 'now').mockImplementation(() => date() + 70_000);
  vi.spyOn(performance, 'now').mockImplementation(() => time() + 70_000);
  onTestFinished(() => void vi.restoreAllMocks());
  ends.get(0)!();
  await Promise.resolve().then(() => new Promise((resolve) => process.nextTick(resolve)));
  turn.open();

  await expect.poll(() => starts.length).toBeGreaterThan(2);
  expect({ abandoned, starts }).toEqual({ abandoned: [], starts: [0, 1, 2] });
});
