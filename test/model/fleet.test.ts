// Seeded mixes of limits, turns and batches on several workers that are some milliseconds from their store. No limit
// may be passed, and no job may wait while a slot and all its limits are free. DRAYQ_FLEET_RUNS=500 runs more seeds.
import { defineJob, unchecked } from 'drayq';
import { expect, test, vi } from 'vitest';
import { range } from '../support/queues.ts';
import { diceFor, type Dice } from './dice.ts';
import { seedWithoutAudit, Simulation, wait } from './simulation.ts';

// drayq keeps its pauses from fake timers, and the simulation would race ahead of them.
vi.mock(import('../../src/support/timers.js'), async (original) => ({
  ...(await original()),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

type Work = { n: number; tenant: number; user: string; weight: number; tokens: number };
type Kind = ReturnType<typeof kindOf>;
type Limit = { key: string; max: number; per?: number; cost?: (work: Work) => number };

interface Pushed {
  work: Work;
  kind: Kind;
  id?: string;
  dueAt: number;
  state: 'waiting' | 'running' | 'cancelled' | 'ended';
  /** Its due time is only roughly known. */
  isSteered?: boolean;
}

const LONGEST_STALL = 1500;
const TRIES = 3;
const tenant = (work: Work) => work.tenant;
const user = (work: Work) => work.user;
const region = (work: Work) => Number(work.user.endsWith('3'));

function kindOf(dice: Dice, number: number, sharedMax: number, hasRegions: boolean) {
  const some = (...limits: [percent: number, limit: object][]) =>
    limits.filter(([percent]) => dice.chance(percent)).map(([, limit]) => limit);
  const inRegions = (limit: [number, object]) => (hasRegions ? [limit] : []);
  const batch = dice.sometimes(35, {
    size: dice.pick([2, 5, 20]),
    wait: dice.pick([0, 500]),
    key: dice.pick([user, undefined]),
  });
  return {
    name: `job${number}`,
    batch,
    queue: dice.sometimes(25, 'other') ?? 'default',
    fair: dice.sometimes(75, { key: tenant, weight: ({ weight }: Work) => weight }),
    concurrency: some(
      [40, { name: 'database', max: sharedMax }],
      [30, { max: dice.pick([1, 2, (work: Work) => 1 + (work.tenant % 3)]), key: tenant }],
      [25, { max: 1, key: user }],
      [batch ? 0 : 12, { name: 'order', max: 1, key: tenant, ordered: true }],
      ...inRegions([45, { name: 'region', max: sharedMax, key: region }]),
    ),
    rateLimit: some(
      [35, { name: 'requests', max: sharedMax * 2, per: 300 }],
      [35, { name: 'tokens', max: 20, per: 400, cost: ({ tokens }: Work) => tokens }],
      [25, { max: 2, per: 300, key: dice.pick([tenant, user]) }],
      ...inRegions([45, { name: 'provider', max: sharedMax * 2, per: 300, key: region }]),
    ),
  };
}

const isOrdered = ({ concurrency }: Kind) => concurrency.some(({ ordered }) => ordered);

function limitsOf({ name, concurrency, rateLimit }: Kind, work: Work): Limit[] {
  return [...concurrency, ...rateLimit].map((limit, index) => ({
    ...limit,
    key: `${limit.name ?? name + index} ${limit.key?.(work)}`,
    max: typeof limit.max === 'function' ? limit.max(work) : limit.max,
  }));
}

/** Runs the handlers, and keeps its own account of jobs and limits. */
class Referee {
  readonly jobs: Pushed[] = [];
  readonly problems: string[] = [];
  readonly paused = new Set<string>();
  /** Until then a job may have had no slot, or no worker that knew of a resume. */
  excusedUntil = 0;
  readonly #simulation: Simulation;
  readonly #dice: Dice;
  readonly #starts = new Map<string, [at: number, cost: number][]>();
  readonly #holders = new Map<string, number>();
  readonly #usedUntil = new Map<string, number>();
  #busy = 0;

  constructor(simulation: Simulation, dice: Dice) {
    this.#simulation = simulation;
    this.#dice = dice;
  }

  async handle(kind: Kind, items, { snooze }) {
    const [dice, simulation] = [this.#dice, this.#simulation];
    const jobs: Pushed[] = items.map(({ data }) => this.jobs[data.n]);
    const limits = limitsOf(kind, jobs[0].work);
    this.#start(jobs, limits);
    await wait(dice.pick([0, 5, 30, 200]));
    this.#end(jobs, limits);
    if (dice.below(100) < 5) {
      const rateLimit = kind.rateLimit.length > 0 && dice.chance(50);
      for (const job of jobs) job.dueAt = simulation.now + 400;
      for (const { key, per } of limits) if (rateLimit && per) this.#use(key, 400);
      return snooze('400ms', { rateLimit });
    }
    for (const [index, { job, fail }] of items.entries()) {
      if (job.attempt < TRIES && dice.chance(10)) {
        jobs[index].dueAt = simulation.now + 200;
        fail(new Error('Not this time.'));
      } else jobs[index].state = 'ended';
    }
  }

  lookForStalls(concurrency: number) {
    const { now } = this.#simulation;
    if (this.#busy >= concurrency) this.excusedUntil = Math.max(this.excusedUntil, now);
    for (const job of this.jobs) {
      const { work, kind, state, dueAt } = job;
      if (state !== 'waiting' || this.paused.has(kind.queue)) continue;
      if (isOrdered(kind) && this.jobs.some((other) => mayComeBefore(other, job))) this.#use(`${work.n}`, 0);
      const keys = [`${work.n}`, ...limitsOf(kind, work).map(({ key }) => key)];
      const used = keys.map((key) => (this.#holders.get(key) ? now : (this.#usedUntil.get(key) ?? 0)));
      const freeSince = Math.max(dueAt + 200 + (kind.batch?.wait ?? 0), this.excusedUntil, ...used);
      this.#check(now - freeSince <= LONGEST_STALL, `job ${work.n} could have started`);
    }
  }

  #start(jobs: Pushed[], limits: Limit[]) {
    const { now } = this.#simulation;
    for (const job of jobs) {
      this.#check(job.state !== 'running', `job ${job.work.n} runs twice`);
      this.#check(job.isSteered || job.dueAt <= now + 1, `job ${job.work.n} is early`);
      if (job.state === 'waiting') job.state = 'running';
    }
    for (const { key, max, per, cost } of limits) {
      if (!per) this.#check(this.#hold(key, 1) <= max, `${key} has too many at once`);
      else {
        const starts = (this.#starts.get(key) ?? []).filter(([at]) => at + per > now);
        starts.push([now, cost ? sum(jobs.map(({ work }) => cost(work))) : 1]);
        this.#starts.set(key, starts);
        this.#use(key, per);
        this.#check(sum(starts.map(([, each]) => each)) <= max, `${key} has too many in its span`);
      }
    }
    this.#busy++;
  }

  #end(jobs: Pushed[], limits: Limit[]) {
    this.#busy--;
    for (const job of jobs) if (job.state === 'running') job.state = 'waiting';
    for (const { key, per } of limits) if (!per) this.#hold(key, -1);
  }

  #hold(key: string, change: number) {
    this.#use(key, 0);
    return this.#holders.set(key, (this.#holders.get(key) ?? 0) + change).get(key)!;
  }

  #use(key: string, ms: number) {
    this.#usedUntil.set(key, Math.max(this.#usedUntil.get(key) ?? 0, this.#simulation.now + ms));
  }

  #check(holds: boolean, otherwise: string) {
    if (!holds) this.problems.push(`At ${this.#simulation.now} ms ${otherwise}.`);
  }
}

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);
const isUnfinished = ({ state }: Pushed) => state === 'waiting' || state === 'running';

function mayComeBefore(other: Pushed, job: Pushed) {
  const sharesKey = other !== job && isOrdered(other.kind) && other.work.tenant === job.work.tenant;
  return sharesKey && isUnfinished(other) && (other.work.n < job.work.n || other.isSteered || job.isSteered);
}

function definitionOf(kind: Kind, referee: Referee) {
  const { batch, concurrency, rateLimit } = kind;
  const options = {
    ...kind,
    data: unchecked<Work>(),
    retry: { tries: TRIES },
    concurrency: concurrency.length > 0 ? concurrency : undefined,
    rateLimit:
      rateLimit.length > 0 ? rateLimit.map((each) => ({ ...each, per: `${each.per}ms` })) : undefined,
    batch: batch && { ...batch, wait: `${batch.wait}ms` },
  };
  if (batch) return defineJob({ ...options, handleBatch: (items, all) => referee.handle(kind, items, all) });
  const fail = (error: Error) => {
    throw error;
  };
  return defineJob({
    ...options,
    handle: (data, all) => referee.handle(kind, [{ data, job: all.job, fail }], all),
  });
}

async function play(dice: Dice, hasRegions: boolean) {
  const latency = dice.pick([0, 1, 3]);
  const simulation = new Simulation(() => (latency > 0 ? 1 + dice.below(latency) : 0));
  const referee = new Referee(simulation, dice);
  const sharedMax = dice.pick([1, 2, 3, 6]);
  const kinds = range(dice.pick([1, 2, 3])).map((number) => kindOf(dice, number, sharedMax, hasRegions));
  const jobs = kinds.map((kind) => definitionOf(kind, referee));
  const queue = simulation.open({ jobs });
  const concurrency = dice.pick([1, 2, 8]);
  const fleet = dice.chance(30)
    ? [['default'], ['other'], ['default']]
    : range(dice.pick([1, 2, 3])).map(() => ['default', 'other']);
  for (const queues of fleet) await simulation.startWorker({ jobs }, { queues, concurrency });
  setInterval(() => referee.lookForStalls(concurrency), 250);
  const weights = range(dice.pick([2, 3, 8])).map(() => dice.pick([0.1, 0.5, 1, 1, 3]));
  const users = dice.pick([2, 6]);

  async function push(index: number, tenant: number) {
    const [kind, job] = [kinds[index], jobs[index]];
    const works = range(dice.pick([1, 1, 4, 15])).map((offset) => ({
      ...{ n: referee.jobs.length + offset, tenant, user: `${tenant}:${dice.below(users)}` },
      ...{ weight: weights[tenant], tokens: dice.pick([1, 2, 7, 15]) },
    }));
    const delay = dice.chance(20) ? dice.pick([100, 1000]) : 0;
    const priority = Number(dice.chance(15) && !isOrdered(kind));
    for (const work of works)
      referee.jobs.push({ work, kind, dueAt: simulation.now + delay, state: 'waiting' });
    const ids = await simulation.finish(
      delay > 0
        ? Promise.all(works.map((work) => queue.later(`${delay}ms`, job, work)))
        : queue.pushMany(job, works, { priority }),
    );
    works.forEach(({ n }, position) => (referee.jobs[n].id = ids[position]));
  }

  async function steer(reschedules: boolean) {
    const job = dice.any(referee.jobs.filter(({ state }) => state !== 'ended').slice(0, dice.pick([2, 100])));
    if (!job) return;
    job.isSteered = true;
    if (reschedules) {
      job.dueAt = simulation.now + 700;
      await simulation.finish(queue.reschedule(job.id!, '700ms'));
    } else if (job.state === 'cancelled') {
      Object.assign(job, { state: 'waiting', dueAt: simulation.now + 2000 });
      await simulation.finish(queue.retry(job.id!));
    } else if ((await simulation.finish(queue.cancel(job.id!))) && job.state !== 'ended')
      job.state = 'cancelled';
  }

  async function togglePause(name: string) {
    if (!referee.paused.has(name)) return simulation.finish(queue.pause((referee.paused.add(name), name)));
    await simulation.finish(queue.resume(name));
    referee.paused.delete(name);
    referee.excusedUntil = simulation.now + 1000;
  }

  for (let step = 0; step < 25; step++) {
    const [index, tenant, roll] = [dice.below(jobs.length), dice.below(weights.length), dice.below(100)];
    if (roll < 60) await push(index, tenant);
    else if (roll < 85) await steer(roll < 68);
    else if (roll < 92) await togglePause(dice.pick(['default', 'other']));
    await simulation.runFor(dice.pick([1, 20, 300, 1000, 3000]));
  }
  for (const name of referee.paused) await togglePause(name);
  await simulation.runFor(200_000, () => referee.problems.length > 0 || !referee.jobs.some(isUnfinished));
  return referee;
}

const { DRAYQ_FLEET_RUNS = 40, DRAYQ_FLEET_SEED = 1 } = process.env;
const seeds = range(Number(DRAYQ_FLEET_RUNS)).map((n) => n + Number(DRAYQ_FLEET_SEED));

/** Two queues that shared a limit with costs each made way for the other. */
const ONCE_STALLED = [3110];

test.each([...seeds, ...ONCE_STALLED])(
  'a fleet keeps its limits and lets no job stall, with seed %i',
  async (seed) => {
    seedWithoutAudit(seed);
    const { problems, jobs } = await play(diceFor(seed), seed % 2 === 1);
    expect(problems.slice(0, 4)).toEqual([]);
    expect(jobs.filter(isUnfinished)).toEqual([]);
  },
);
