import { NEVER, type JobChange, type JobPatch, type JobRef, type NewJob, type StoredJob } from 'drayq/store';
import fc from 'fast-check';
import { AWKWARD_TEXTS } from '../../../src/store/conformance/awkward-text.js';
import { HOUR, job } from '../../../src/store/conformance/trial.js';
import type { Twins } from './twins.ts';

const QUEUES = ['q', 'Q ', '$é'];
const WORKERS = ['w1', 'w2'];
const LANES = ['l1', 'l2'];
const KEYS = ['k1', 'k2', 'k3'];
const GROUPS = ['$a', '$b'];
const STATES = ['pending', 'delayed', 'waiting', 'parked', 'failed', 'completed'] as const;
const TEXTS = [...AWKWARD_TEXTS, 'bulky '.repeat(500)];

/** Every time is long past or far off, so that answers do not depend on how fast the test runs. */
export function randomCalls(twins: Twins, seed: number) {
  const dice = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 20_000 }).values();
  const below = (limit: number) => dice.next().value! % limit;
  const pick = <Item>(items: readonly Item[]) => items[below(items.length)];
  const sometimes = <Value>(percent: number, value: Value) => (below(100) < percent ? value : undefined);
  const some = <Item>(most: number, make: () => Item) => Array.from({ length: below(most + 1) }, make);
  const distinct = <Item>(items: Item[], name: (item: Item) => string) => [
    ...new Map(items.map((item) => [name(item), item])).values(),
  ];

  const future = Date.now() + 10 * HOUR;
  const time = () => pick([-5, 1, 2, 3, future, future + 1]);
  const ids: string[] = [];
  let stored: StoredJob[] = [];

  function newJob(): NewJob {
    const id = `${pick(['a', 'B', '~'])}${ids.length}`;
    const common = {
      queue: pick(QUEUES),
      data: pick(TEXTS),
      meta: sometimes(30, pick(TEXTS)) ?? null,
      priority: pick([0, 0, 0, 1, -1]),
    };
    if (below(10) === 0) {
      ids.push(`debounced${id}`);
      const key = { name: 'debounce', untilTaken: true, replaceWithin: pick([0, HOUR]) };
      return job(ids.at(-1)!, { ...common, key, dueAt: time() });
    }
    ids.push(id);
    const dueAt = sometimes(50, time()) ?? null;
    return job(id, {
      ...common,
      dueAt,
      delay: pick([0, 0, HOUR]),
      expiresIn: sometimes(30, dueAt === null ? HOUR : 1) ?? null,
      key: sometimes(30, { name: pick(KEYS), untilTaken: pick([true, false]) }) ?? null,
      lane: sometimes(20, pick(LANES)) ?? null,
    });
  }

  function someRefs(most: number): JobRef[] {
    const running = stored.filter(({ state }) => state === 'running');
    const refs = some(most, () => pick(pick([running, running, stored, stored, stored, twins.refs])));
    return distinct(refs.filter(Boolean), ({ id }) => id).map(({ id, queue, token }) => ({
      id,
      queue,
      token,
    }));
  }

  function change(ref: JobRef): JobChange {
    if (below(6) === 0) return { job: ref, set: null };
    const mayPark = !ref.id.startsWith('debounced');
    const state = sometimes(80, pick(STATES.filter((state) => mayPark || state !== 'parked')));
    const set: JobPatch = {
      state,
      at: state && sometimes(70, state === 'waiting' ? pick([1, future, NEVER]) : time()),
      dueAt: sometimes(20, time()),
      attempts: sometimes(20, below(3)),
      meta: sometimes(30, pick([null, pick(TEXTS)])),
      expiresAt: sometimes(15, pick([null, time()])),
      lane: state === 'parked' ? pick(LANES) : sometimes(state ? 20 : 0, null),
    };
    return { job: ref, set: JSON.parse(JSON.stringify(set)) };
  }

  const groups = () => [...GROUPS, ...ids];
  const records = () => groups().flatMap((group) => ['x', 'y'].map((key) => ({ group, key })));
  const byId = (jobs: JobRef[]) => jobs.toSorted((a, b) => (a.id < b.id ? -1 : 1));

  const calls = {
    add() {
      const again = stored.length > 0 && sometimes(10, job(pick(stored).id));
      return twins.call('add', [...some(5, newJob), ...(again ? [again] : [])]);
    },

    exchange() {
      const refs = someRefs(5);
      const done = refs.splice(0, below(3));
      const queues = distinct([pick(QUEUES), pick(QUEUES)], String);
      const onlyIf = sometimes(20, { group: '$a', key: 'x', value: pick([null, '1']) });
      const take = { worker: pick(WORKERS), queues, limit: 1 + below(4), lease: HOUR, onlyIf };
      return twins.call('exchange', { done, changes: refs.map(change), take: sometimes(80, take) ?? null });
    },

    renew() {
      const worker = pick(WORKERS);
      const held = stored.filter((job) => job.worker === worker);
      return twins.call('renew', { worker, lease: pick([0, HOUR]), jobs: sometimes(50, held) }, byId);
    },

    commit() {
      const jobs = someRefs(3).map(change);
      const retry = jobs.find(({ set }) => set?.state === 'pending');
      if (retry && !retry.job.id.startsWith('debounced')) retry.set!.key = sometimes(50, pick(KEYS));
      const writes = some(3, () => ({
        group: pick([pick(GROUPS), pick(stored)?.id ?? '$a', pick(groups())]),
        key: pick(['x', 'y']),
        expect: sometimes(20, pick([null, '1', '2'])),
        ...pick([{}, { value: null }, { value: '1' }, { value: '2', expiresAt: time() }]),
      })).filter(({ group }) => !jobs.some(({ job, set }) => !set && job.id === group));
      // The contract does not say whether a commit's changes or its adds meet the keys first.
      const add = some(2, newJob).map((job) => (jobs.length > 0 ? { ...job, key: null } : job));
      return twins.call('commit', { add, jobs, records: distinct(writes, ({ group, key }) => group + key) });
    },

    async sweep() {
      while (await twins.real.sweep!());
      await twins.model.sweep();
    },

    async inspect() {
      // A store may choose when a due job turns pending, so these are compared only where both have chosen alike.
      const { jobs } = await twins.real.read({ jobs: ids });
      const modelled = (await twins.model.read({ jobs: ids })).jobs;
      if (jobs.some((job, index) => job?.state !== modelled[index]?.state)) return;
      await twins.call('counts');
      await twins.call('queues', undefined, (names) =>
        QUEUES.filter((queue) => names.includes(queue) && stored.some((job) => job.queue === queue)),
      );
      for (const state of [...STATES, 'running']) {
        const place = sometimes(50, pick(stored));
        const after = place && { priority: place.priority, at: place.at, id: place.id };
        const page = {
          after,
          reverse: pick([true, false]),
          limit: 1 + below(5),
          maxData: pick([4, 100, 9999]),
        };
        await twins.call('list', { queue: pick(QUEUES), state, ...page });
      }
    },
  };

  async function compareEverything() {
    const lanes = LANES.map((lane) => ({ lane, limit: 1 + below(9) }));
    const read = {
      jobs: ids,
      keys: [...KEYS, 'debounce'],
      records: records().slice(0, 20),
      groups: groups(),
      lanes,
    };
    const isDue = (job: StoredJob) => ['delayed', 'waiting'].includes(job.state) && job.at <= twins.now;
    const snapshot = await twins.call('read', read, (snapshot) => ({
      ...snapshot,
      jobs: snapshot.jobs.filter(Boolean).map((job) => (isDue(job) ? { ...job, state: 'pending' } : job)),
    }));
    stored = snapshot.jobs;
  }

  return {
    async next() {
      const { add, exchange, renew, commit, sweep, inspect } = calls;
      await pick([add, exchange, exchange, exchange, renew, commit, commit, sweep, inspect])();
      await compareEverything();
    },

    async deleteEverything() {
      await twins.call('commit', {
        jobs: stored.map((job) => ({ job, set: null })),
        records: records()
          .filter(({ group }) => GROUPS.includes(group))
          .map((record) => ({ ...record, value: null })),
      });
      await compareEverything();
    },
  };
}
