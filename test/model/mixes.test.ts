// Seeded mixes of limits, turns and batches over backlogs, which the model's few jobs at a time never build.
// The clock stands still, so a round that goes in circles cannot be saved by time. DRAYQ_MIX_RUNS=500 runs more seeds.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineJob, unchecked, type Job } from 'drayq';
import { createTestQueue, type TestQueue } from 'drayq/testing';
import { expect, test } from 'vitest';
import { range } from '../support/queues.ts';
import { diceFor, type Dice } from './dice.ts';

type Work = { n: number; tenant: number; user: string; weight: number; tokens: number; failsOnce: boolean };

const MOST_CALLS = 10_000;
const tenant = (work: Work) => work.tenant;
const user = (work: Work) => work.user;
const region = (work: Work) => work.user.at(-1)!;

function optionsOf(dice: Dice, sharedMax: number) {
  const some = (...limits: [percent: number, limit: object][]) => {
    const chosen = limits.filter(([percent]) => dice.chance(percent)).map(([, limit]) => limit);
    return chosen.length > 0 ? chosen : undefined;
  };
  const batch = dice.sometimes(30, {
    size: dice.pick([2, 5]),
    wait: dice.pick([0, '1s']),
    key: dice.pick([user, undefined]),
  });
  return {
    batch,
    queue: dice.sometimes(25, 'other'),
    fair: dice.sometimes(75, { key: tenant, weight: ({ weight }: Work) => weight }),
    concurrency: some(
      [40, { name: 'database', max: sharedMax }],
      [30, { max: dice.pick([1, 2]), key: tenant }],
      [25, { max: 1, key: user }],
      [25, { name: 'region', max: sharedMax, key: region }],
      [batch ? 0 : 15, { name: 'order', max: 1, key: tenant, ordered: true }],
    ),
    rateLimit: some(
      [40, { name: 'requests', max: sharedMax, per: '1s' }],
      [35, { name: 'tokens', max: 10, per: '2s', cost: ({ tokens }: Work) => tokens }],
      [20, { max: 2, per: '1s', key: dice.pick([tenant, user, region]) }],
    ),
  };
}

/** Notes which jobs have yet to complete, and which started after a later one that is alike. */
class Roll {
  readonly left = new Set<number>();
  readonly outOfOrder: number[] = [];
  readonly alike = new Map<number, string>();
  readonly #lastStarted = new Map<string, number>();

  async run({ n, failsOnce }: Work, attempt: number) {
    const group = attempt === 1 && this.alike.get(n);
    if (group && this.#lastStarted.get(group)! > n) this.outOfOrder.push(n);
    if (group) this.#lastStarted.set(group, n);
    for (let turns = n % 3; turns > 0; turns--) await nextTurn();
    if (failsOnce && attempt === 1) throw new Error('Once.');
    this.left.delete(n);
  }
}

/** Rejects once the queue has called its store too often. */
function circlesOf({ backend: { store } }): Promise<never> {
  const exchange = store.exchange.bind(store);
  let calls = 0;
  return new Promise((_, reject) => {
    store.exchange = (given) => {
      if (++calls < MOST_CALLS) return exchange(given);
      reject(new Error(`Workers have not come to rest after ${calls} calls of the store.`));
      return new Promise(() => {});
    };
  });
}

async function play(queue: TestQueue, jobs: Job<Work>[], roll: Roll, dice: Dice) {
  const weights = range(dice.pick([2, 3, 6])).map(() => dice.pick([0.1, 0.5, 1, 1, 3]));
  for (let push = 0, pushed = 0; push < 8; push++) {
    const [job, tenant] = [dice.pick(jobs), dice.below(weights.length)];
    const works = range(dice.pick([1, 4, 12])).map(() => ({
      ...{ n: pushed++, tenant, user: `${tenant}:${dice.below(2)}`, weight: weights[tenant] },
      ...{ tokens: dice.pick([1, 2, 7]), failsOnce: dice.chance(10) },
    }));
    for (const { n } of works) roll.left.add(n);
    if (dice.chance(15)) {
      for (const work of works) await queue.later(dice.pick(['300ms', '2s']), job, work);
      continue;
    }
    const { fair, batch, concurrency } = job['~spec'];
    const priority = Number(dice.chance(15) && !concurrency?.some(({ ordered }) => ordered));
    const ids = await queue.pushMany(job, works, { priority });
    if (fair && !batch) for (const { n, user } of works) roll.alike.set(n, `${job.name} ${user} ${priority}`);
    if (dice.chance(30)) await queue.runFor('700ms');
    if (dice.chance(70)) continue;
    const index = dice.below(ids.length);
    roll.alike.delete(works[index].n);
    if (dice.chance(50)) await queue.reschedule(ids[index], dice.pick([0, '3s']));
    else if (await queue.cancel(ids[index])) await queue.retry(ids[index]);
  }
  await queue.runFor('10m');
}

const { DRAYQ_MIX_RUNS = 100, DRAYQ_MIX_SEED = 1 } = process.env;
const seeds = range(Number(DRAYQ_MIX_RUNS)).map((n) => n + Number(DRAYQ_MIX_SEED));

test.each(seeds)('every job runs in its order, and workers come to rest, with seed %i', async (seed) => {
  const [dice, roll] = [diceFor(seed), new Roll()];
  const sharedMax = dice.pick([1, 1, 2, 3]);
  const handleBatch = (items) =>
    Promise.all(items.map(({ data, job, fail }) => roll.run(data, job.attempt).catch(fail)));
  const jobs = range(dice.pick([1, 2, 3])).map((n) => {
    const options = { name: `job${n}`, data: unchecked<Work>(), ...optionsOf(dice, sharedMax) };
    return options.batch
      ? defineJob({ ...options, handleBatch })
      : defineJob({ ...options, handle: (data, { job }) => roll.run(data, job.attempt) });
  });
  const queue = createTestQueue({ jobs, concurrency: dice.pick([1, 4]), backoff: ['500ms'] });
  await Promise.race([circlesOf(queue), play(queue, jobs, roll, dice)]);
  expect([[...roll.left], roll.outOfOrder]).toEqual([[], []]);
});
