// One run of the model: random steps, each followed by the checks, and then a drain that must leave nothing.
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Store } from 'drayq/store';
import { readMeta } from '../../src/job/meta-text.js';
import { hasEnded } from '../../src/store/jobs.js';
import { leftovers, type StoreAddress } from '../support/stores.ts';
import { ACTIONS, setPaused, signal } from './actions.ts';
import { CHECKS, isOpen, type Check, type Listed } from './checks.ts';
import { diceFor } from './dice.ts';
import { KINDS } from './kinds.ts';
import { QUEUES, World, type Data } from './world.ts';

export interface RunOptions {
  /** Names from the tables, to narrow a run down. */
  kinds?: string[];
  actions?: string[];
  checks?: string[];
  /** How long a breach has to stand. Leases and the memory store's polls take longer, so they hide none. */
  patience?: number;
}

const STEPS = 80;

/** What workers say about themselves does not grow with the number of jobs, and fair turns expire. */
const BOOKKEEPING = /\$(activity|workers|queues|turns)/;
const SHARED_RECORDS = ['$permits', '$rates', '$handlers'];

export async function runModel(address: StoreAddress, seed: number, options: RunOptions = {}) {
  const dice = diceFor(seed);
  // A few kinds at a time meet in their keys and limits more often than all would.
  const kinds =
    options.kinds ?? Array.from({ length: 1 + dice.below(6) }, () => dice.pick(Object.keys(KINDS)));
  const actions = (
    options.actions ?? Object.keys(ACTIONS).filter((name) => ACTIONS[name].always || dice.chance(70))
  )
    .map((name) => ACTIONS[name])
    .flatMap((action) => Array(action.weight).fill(action));
  const checks = (options.checks ?? Object.keys(CHECKS)).map((name) => [name, CHECKS[name]] as const);
  const world = new World(address, dice, kinds);
  const { patience = 8000 } = options;

  const breaches = (ask: (check: Check) => Iterable<string> | undefined) =>
    checks.flatMap(([name, check]) => [...(ask(check) ?? [])].map((breach) => `${name}: ${breach}`));
  const always = () => breaches((check) => check.always?.(world));
  const atRest = (listed: Listed[]) => [...always(), ...breaches((check) => check.atRest?.(world, listed))];

  try {
    world.addWorker(dice.pick([QUEUES, QUEUES.toReversed(), ['one']]), 1 + dice.below(3));
    world.addWorker(dice.pick([QUEUES, ['two']]), 1 + dice.below(3));
    if (dice.chance(50)) world.addWorker([dice.pick(QUEUES)], 1 + dice.below(6));
    for (let step = 0; step < STEPS; step++) {
      await dice.pick(actions).run(world);
      for (let turns = dice.pick([0, 0, 1, 3, 10, 30]); turns > 0; turns--) await nextTurn();
      if (dice.chance(12)) await untilNone(world, patience, async () => atRest(await list(world)));
      else await untilNone(world, patience, always);
    }

    world.note('drain');
    world.drain();
    for (const queue of QUEUES) await setPaused(world, queue, false);
    await untilNone(world, patience, async () => {
      const listed = await list(world);
      const open = listed.filter(isOpen);
      for (const { tracked: job } of open)
        if (job.awaits === 'signal' && !job.signals[0]) await signal(world, job);
      const left = open.map(({ tracked, state }) => `drain: ${tracked.label} is still ${state}.`);
      left.push(...(await world.schedules.windDown()));
      return [...atRest(listed), ...breaches((check) => check.atEnd?.(world)), ...left];
    });
    await untilNone(world, patience, () => clearUp(world));
    return world;
  } catch (error) {
    const story = `Seed ${seed}, with ${[...new Set(kinds)].join(', ')}:\n${[...world.trace, ...(await storedState(world))].join('\n')}`;
    throw Object.assign(error as Error, { message: `${(error as Error).message}\n\n${story}` });
  } finally {
    await world.close();
  }
}

async function untilNone(world: World, patience: number, find: () => string[] | Promise<string[]>) {
  const since = performance.now();
  // On a busy machine, a queue that is still getting on is given longer.
  const deadline = () => Math.min(Math.max(since, world.lastNewsAt) + patience, since + 8 * patience);
  for (let pause = 4, found; (found = await find()).length > 0; pause = Math.min(1.4 * pause, 250)) {
    if (performance.now() > deadline()) throw new Error([...new Set(found)].slice(0, 8).join('\n'));
    await sleep(pause);
  }
}

/** The jobs that run `onFailed` are left out. */
async function list(world: World): Promise<Listed[]> {
  const jobs = (await world.queue.jobs({ limit: 1000 })).filter(({ job }) => KINDS[job]);
  return jobs.map((job) => {
    const tracked = world.track(job.id, job.job, job.data as Data);
    if (tracked.data.n < 0) tracked.data = job.data as Data;
    return { ...job, tracked };
  });
}

/** Forgets what has been given up on, and answers with all that the store still has. */
async function clearUp({ queue, line: { store }, address }: World) {
  for (const { id } of await queue.jobs({ limit: 1000 })) await queue.forget(id);
  // A job that completes after a retry is kept for longer than a test can wait.
  const completed = await queue.jobs({ state: 'completed', limit: 1000 });
  for (const row of (await store.read({ headers: completed.map(({ id }) => id) })).headers)
    if (row && readMeta(row).history?.revivals) await queue.purge(row.id);
  await store.sweep!();
  const rows = (await leftovers(address)).filter((row) => !BOOKKEEPING.test(row));
  return [...(await sharedRecords(store)), ...rows].map((row) => `left over: ${row}`);
}

async function sharedRecords(store: Store) {
  const { groups } = await store.read({ groups: SHARED_RECORDS.map((group) => ({ group, prefix: '' })) });
  return groups.flatMap((group, index) => [...group].map((record) => `${SHARED_RECORDS[index]} ${record}`));
}

/** For the story of a failure. */
async function storedState({ jobs, line: { store } }: World) {
  const { headers } = await store.read({ headers: [...jobs.keys()] });
  const rows = headers.flatMap((row) =>
    row && !hasEnded(row)
      ? `${jobs.get(row.id)!.label} ${row.id} is ${row.state} in ${row.queue}, lane ${row.lane}, line ${row.line}`
      : [],
  );
  return [...rows, ...(await sharedRecords(store))];
}
