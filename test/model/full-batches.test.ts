// Seeded pushes and retries of jobs whose batches would wait an hour. Each batch starts once it is full, and no sooner.
// DRAYQ_FLEET_RUNS=500 runs more seeds.
import { defineJob, unchecked } from 'drayq';
import { expect, test, vi } from 'vitest';
import { groupBy } from '../../src/support/collections.js';
import { range } from '../support/queues.ts';
import { diceFor, type Dice } from './dice.ts';
import { seedWithoutAudit, Simulation, wait } from './simulation.ts';

// drayq keeps its pauses from fake timers, and the simulation would race ahead of them.
vi.mock(import('../../src/support/timers.js'), async (original) => ({
  ...(await original()),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

type Work = { n: number; tenant: number; user: string };

const tenant = (work: Work) => work.tenant;
const user = (work: Work) => work.user;

async function play(dice: Dice) {
  const latency = dice.pick([0, 2]);
  const simulation = new Simulation(() => latency);
  const batch = { size: dice.pick([3, 10, 40]), wait: '1h', key: dice.sometimes(60, user) } as const;
  const fair = dice.sometimes(60, { key: tenant });
  const ownLimit = dice.sometimes(30, { max: 1, key: tenant });
  const concurrency = [dice.sometimes(30, { max: 2 }), ownLimit].filter((limit) => limit !== undefined);
  const batchOf = batch.key ?? (fair ?? ownLimit)?.key ?? (() => 0);
  const left = new Map<number, Work>();
  const sizes = new Set<number>([batch.size]);
  const job = defineJob({
    name: 'job',
    data: unchecked<Work>(),
    retry: { tries: 50 },
    ...{ batch, fair, concurrency: concurrency.length > 0 ? concurrency : undefined },
    rateLimit: dice.sometimes(30, { max: 3, per: '300ms' } as const),
    async handleBatch(items) {
      sizes.add(items.length);
      await wait(dice.pick([0, 30, 200]));
      for (const { data, fail } of items) {
        if (dice.chance(10)) fail(new Error('Not this time.'));
        else left.delete(data.n);
      }
    },
  });
  const queue = simulation.open({ jobs: [job] });
  for (const slots of range(dice.pick([1, 2])).fill(dice.pick([1, 4])))
    await simulation.startWorker({ jobs: [job] }, { concurrency: slots });

  const [tenants, users, hasPriorities] = [dice.pick([1, 3, 15]), dice.pick([1, 3, 15]), dice.chance(30)];
  const someone = (tenant = dice.below(tenants)) => ({ tenant, user: `${tenant}:${dice.below(users)}` });
  for (let [step, pushed] = [0, 0]; step < 20; step++) {
    const same = dice.sometimes(60, someone());
    const length = dice.pick([1, batch.size - 1, batch.size, 2 * batch.size + 1]);
    const works = range(length).map(() => ({ n: pushed++, ...(same ?? someone()) }));
    for (const work of works) left.set(work.n, work);
    const options = { priority: Number(hasPriorities && dice.chance(30)) };
    const push = dice.pick<() => Promise<unknown>>([
      () => queue.pushMany(job, works, options),
      () => Promise.all(works.map((work) => queue.push(job, work, options))),
      () => Promise.all(works.map((work) => queue.later('100ms', job, work))),
    ]);
    await simulation.finish(push());
    await simulation.runFor(dice.pick([1, 50, 1000]));
  }
  const full = () => [...groupBy(left.values(), batchOf)].filter(([, { length }]) => length >= batch.size);
  await simulation.runFor(60_000, () => full().length === 0);
  return { stalled: full().map(([key]) => key), sizes };
}

const { DRAYQ_FLEET_RUNS = 40, DRAYQ_FLEET_SEED = 1 } = process.env;
const seeds = range(Number(DRAYQ_FLEET_RUNS)).map((n) => n + Number(DRAYQ_FLEET_SEED));

test.each(seeds)('batches start when they are full, with seed %i', async (seed) => {
  seedWithoutAudit(seed);
  const { stalled, sizes } = await play(diceFor(seed));
  expect([stalled, sizes.size]).toEqual([[], 1]);
});
