import assert from 'node:assert/strict';
import type { Store } from '../contract.js';
import type { JobRef } from '../jobs.js';
import { assertSameIds, eventually, HOUR, job, manyJobs, type Cases, type Trial } from './trial.js';
import { keyed } from './unique.js';

const ROUNDS = Array.from({ length: 10 }, (_, round) => `r${round}`);

type Race = <Result>(run: (store: Store, index: number) => Promise<Result>) => Promise<Result[]>;

/** Connects several times first, so that the calls of a race really overlap. */
async function racers(t: Trial, count = 4): Promise<Race> {
  const stores = Array.from({ length: count }, () => t.connect());
  await Promise.all(stores.map((store) => store.read({})));
  return (run) => Promise.all(stores.map(run));
}

function assertOneWinner(results: boolean[]): void {
  assert.equal(results.filter(Boolean).length, 1);
}

export const raceCases: Cases = {
  async 'of pushes with the same keys, in any order, one is stored for each key'(t) {
    const race = await racers(t);
    for (const round of ROUNDS) {
      const keys = [`${round}x`, `${round}y`];
      const answers = await race((store, index) =>
        store.add((index % 2 ? keys : keys.toReversed()).map((key) => keyed(key + index, {}, key))),
      );
      const holders = (await t.store.read({ keys })).keys;
      for (const [place, key] of keys.entries()) {
        const named = answers.map((duplicates, index) => duplicates.get(key + index) ?? key + index);
        assert.deepEqual(new Set(named), new Set([holders[place]]));
      }
    }
    assert.equal((await t.list('pending')).length, 2 * ROUNDS.length);
  },

  async 'of pushes with one id, one is stored'(t) {
    const race = await racers(t);
    for (const id of ROUNDS) await race((store) => store.add([job(id)]));
    assert.equal((await t.take({ limit: 99 })).length, ROUNDS.length);
  },

  async 'of commits under one token, one applies'(t) {
    const race = await racers(t);
    for (const id of ROUNDS) {
      const jobs = [{ job: await t.start(job(id)), set: { state: 'failed' as const } }];
      assertOneWinner(
        await race((store, index) => store.commit({ jobs, add: [job(id + index, { queue: 'r' })] })),
      );
    }
    assert.equal((await t.list('pending', { queue: 'r' })).length, ROUNDS.length);
  },

  async 'of commits that claim one key, one applies'(t) {
    const race = await racers(t);
    for (const key of ROUNDS) {
      await t.add(...manyJobs(4, { queue: key }, key));
      const jobs = await t.list('pending', { queue: key });
      assertOneWinner(
        await race((store, index) => store.commit({ jobs: [{ job: jobs[index]!, set: { key } }] })),
      );
    }
  },

  async 'a commit and a take do not both get a job'(t) {
    const race = await racers(t, 2);
    for (const id of ROUNDS) {
      await t.add(job(id));
      const jobs = [{ job: await t.get(id), set: null }];
      assertOneWinner(
        await race(async (store, index) =>
          index ? store.commit({ jobs }) : (await t.offer({}, store)).jobs.length > 0,
        ),
      );
    }
  },

  async 'counting by compare and swap loses no step'(t) {
    const race = await racers(t);
    const counter = { group: '$g', key: 'count' };
    await race(async (store) => {
      for (let steps = 0; steps < 10;) {
        const expect = (await store.read({ records: [counter] })).records[0]!;
        if (await store.commit({ records: [{ ...counter, expect, value: `${Number(expect) + 1}` }] }))
          steps++;
      }
    });
    assert.deepEqual((await t.store.read({ records: [counter] })).records, ['40']);
  },

  async 'commits that each require the absence of what the other writes do not both apply'(t) {
    const race = await racers(t, 2);
    for (const round of ROUNDS) {
      const group = `$${round}`;
      const results = await race((store, index) =>
        store.commit({
          records: [
            { group, key: `${index}`, value: 'mine' },
            { group, key: `${1 - index}`, expect: null },
          ],
        }),
      );
      assertOneWinner(results);
    }
  },

  async 'a record written as its job is deleted does not outlive it'(t) {
    const race = await racers(t, 2);
    for (const id of ROUNDS) {
      const done = [await t.start(job(id))];
      await race<unknown>((store, index) =>
        index
          ? store.exchange({ done, changes: [], take: null })
          : store.commit({ records: [{ group: id, key: 'k', value: '1' }] }),
      );
      assert.deepEqual((await t.store.read({ groups: [id] })).groups, [new Map()]);
    }
  },

  async 'a read that sees a record also sees the jobs that were parked with it'(t) {
    const race = await racers(t, 2);
    const counter = { group: '$g', key: 'parked' };
    const jobs = manyJobs(30, { lane: 'l' });
    await race(async (store, index) => {
      if (index) {
        for (const [count, job] of jobs.entries()) {
          await store.commit({ add: [job], records: [{ ...counter, value: `${count + 1}` }] });
        }
      }
      await eventually('all jobs are parked', async () => {
        const { records, lanes } = await store.read({
          records: [counter],
          lanes: [{ lane: 'l', limit: 99 }],
        });
        assert.ok(lanes[0]!.length >= Number(records[0]));
        return Number(records[0]) === jobs.length;
      });
    });
  },

  async 'lapsed jobs go to one heir each'(t) {
    const race = await racers(t);
    const jobs = manyJobs(60);
    await t.add(...jobs);
    await t.gather(jobs.length);
    await t.lapse();
    const batches = await race((store, index) => t.offer({ worker: `heir${index}`, limit: 10 }, store));
    assertSameIds([...batches.flatMap((batch) => batch.jobs), ...(await t.take({ limit: 99 }))], jobs);
  },

  async 'workers that settle and take while others push run each job once'(t) {
    const race = await racers(t, 6);
    const pushes = ['a', 'b'].map((stem) => manyJobs(200, {}, stem));
    const ran: JobRef[] = [];
    await race(async (store, index) => {
      const own = pushes[index];
      for (let start = 0; own && start < own.length; start += 10)
        await store.add(own.slice(start, start + 10));
      const take = { worker: `w${index}`, queues: ['q'], limit: 8, lease: HOUR };
      let done: JobRef[] = [];
      await eventually('all jobs have run', async () => {
        done = (await store.exchange({ done, changes: [], take })).jobs;
        return ran.push(...done) >= 400 && done.length === 0;
      });
    });
    assertSameIds(ran, pushes.flat());
    assert.deepEqual(await t.store.counts!(), new Map());
  },
};
