import { describe, expect, test } from 'vitest';
import { ReadAhead } from '../../src/lifecycle/read-ahead.ts';
import type { Read } from '../../src/store/contract.ts';
import { PLAIN_JOB } from '../../src/store/jobs.ts';
import { MemoryStore } from '../../src/store/memory/memory-store.ts';
import { range } from '../support/queues.ts';
import { seededDice } from '../store/model/dice.ts';

const front = (limit: number) => ({ fronts: [{ name: 'q', limit }] });
const lane = (index: number, limit = 2) => ({ lanes: [{ name: `lane-${index}`, limit }] });

async function setUp() {
  const store = new MemoryStore();
  const job = { ...PLAIN_JOB, queue: 'q', name: 'job', data: '' };
  await store.add(range(20).map((index) => ({ ...job, id: `plain-${index}` })));
  await store.add(
    range(40).map((index) => ({ ...job, id: `job-${index}`, isLimited: true, lane: `lane-${index % 4}` })),
  );
  await store.exchange({
    writes: [{ records: range(3).map((index) => ({ group: '$g', key: `${index}`, value: `v${index}` })) }],
  });
  const readAhead = new ReadAhead();
  /** What the plan was told, and what the store was asked. */
  async function run(reads: Read[], isAhead = true) {
    const [answers, sent]: [object[], Read[]] = [[], []];
    function* plan() {
      for (const read of reads) answers.push({ ...(yield read), now: 0 });
      return { writes: [] };
    }
    await store.locked(['lock'], function* () {
      const steps = isAhead ? readAhead.follow(['lock'], plan()) : plan();
      let step = steps.next();
      for (; !step.done; step = steps.next(yield step.value)) sent.push(step.value);
      return step.value;
    });
    return { answers, sent };
  }
  return run;
}

describe('reading ahead', () => {
  test('gives plans the answers that the store would', async () => {
    const run = await setUp();
    const { below, pick, some } = seededDice(1);
    const anyRead = (): Read =>
      pick([
        front(1 + below(6)),
        { lanes: some(2, () => lane(below(5), 1 + below(4)).lanes[0]) },
        { ...front(3), records: some(2, () => ({ group: '$g', key: `${below(4)}` })) },
        { headers: some(2, () => `job-${38 + below(4)}`), lines: [{ name: 'lane-0', limit: 2 }] },
        { keys: ['key'], ...lane(1) },
      ]);
    let spared = 0;
    for (let plans = 0; plans < 500; plans++) {
      const reads = some(3, anyRead);
      const { answers, sent } = await run(reads);
      expect(answers).toEqual((await run(reads, false)).answers);
      expect(sent.length).toBeLessThanOrEqual(reads.length);
      spared += reads.length - sent.length;
    }
    expect(spared).toBeGreaterThan(100);
  });

  test('makes one call of a plan that reads what the recent ones did', async () => {
    const run = await setUp();
    const calls: number[] = [];
    for (const index of range(9)) calls.push((await run([front(5), lane(index % 3)])).sent.length);
    expect(calls).toEqual([2, 2, 2, 2, 1, 1, 1, 1, 1]);
  });

  test('asks for nothing more while each plan needs something new', async () => {
    const run = await setUp();
    for (const index of range(50))
      expect((await run([front(5), lane(index)])).sent).toEqual([front(5), lane(index)]);
  });

  test('asks for the queues even then', async () => {
    const run = await setUp();
    await run([front(5), lane(0)]);
    expect((await run([lane(1), front(5)])).sent).toEqual([{ ...lane(1), ...front(5) }]);
  });

  test('stops asking for a long list at once, and for a short one in time', async () => {
    const run = await setUp();
    const lanesAskedFor = async () => (await run([front(5)])).sent[0].lanes;
    for (let plans = 0; plans < 2; plans++) await run([front(5), lane(0, 500)]);
    expect([await lanesAskedFor(), await lanesAskedFor()]).toEqual([lane(0, 500).lanes, undefined]);

    for (let plans = 0; plans < 2; plans++) await run([front(5), lane(0)]);
    for (let plans = 0; plans < 100; plans++) expect(await lanesAskedFor()).toBeDefined();
    expect(await lanesAskedFor()).toBeUndefined();
  });
});
