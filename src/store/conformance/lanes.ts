import assert from 'node:assert/strict';
import { noJobs } from '../contract.js';
import type { ParkedJob } from '../jobs.js';
import { SIMILAR_IDS } from './awkward-text.js';
import { assertHas, HOUR, ids, job, type Cases, type Trial } from './trial.js';

async function parkedIn(t: Trial, lane: string, limit = 100): Promise<ParkedJob[]> {
  return (await t.store.read({ lanes: [{ lane, limit }] })).lanes[0]!;
}

export const laneCases: Cases = {
  async 'a job with a lane is parked, and not taken'(t) {
    await t.add(job('a', { lane: 'l', delay: HOUR, priority: 4, expiresIn: 5 }));
    const parked = await t.get('a');
    const { token, createdAt: at } = parked;
    assertHas(parked, { state: 'parked', lane: 'l', at, dueAt: at + HOUR, expiresAt: at + HOUR + 5 });
    assert.deepEqual(await parkedIn(t, 'l'), [{ id: 'a', queue: 'q', token, priority: 4, at }]);
    assert.deepEqual(await t.list('parked'), [parked]);
    assert.deepEqual((await t.store.counts!()).get('q'), { ...noJobs(), parked: 1 });
    assertHas(await t.offer(), { jobs: [], nextAt: null });
  },

  async 'a lane is in the order of pending jobs, across queues'(t) {
    const lane = 'l';
    await t.add(
      job('c', { lane }),
      job('b', { lane, queue: 'r' }),
      job('z', { lane, priority: 1 }),
      job('y', { lane }),
    );
    await t.change('y', { state: 'parked', at: 1 });
    assert.deepEqual(ids(await parkedIn(t, lane)), ['z', 'y', 'b', 'c']);
    assert.deepEqual(ids(await parkedIn(t, lane, 2)), ['z', 'y']);
    assert.deepEqual(ids(await t.list('parked')), ['y', 'c', 'z']);
  },

  async 'many lanes are read at once, and similar ones stay apart'(t) {
    await t.add(...SIMILAR_IDS.map((id) => job(id, { lane: id })));
    const { lanes } = await t.store.read({
      lanes: ['empty', ...SIMILAR_IDS].map((lane) => ({ lane, limit: 2 })),
    });
    assert.deepEqual(lanes.map(ids), [[], ...SIMILAR_IDS.map((id) => [id])]);
  },

  async 'a job leaves its lane by a change, and keeps the name until a change clears it'(t) {
    await t.add(job('a', { lane: 'l' }));
    const [parked] = await parkedIn(t, 'l');
    assert.equal(await t.store.commit({ jobs: [{ job: parked!, set: { state: 'pending' } }] }), true);
    assert.deepEqual(await parkedIn(t, 'l'), []);
    const taken = await t.takeOne();
    assertHas(taken, { lane: 'l', at: parked!.at });
    await t.settle(taken, { state: 'parked' });
    assertHas((await parkedIn(t, 'l'))[0], { id: 'a', at: parked!.at, token: (await t.get('a')).token });
    await t.change('a', { state: 'failed', lane: null });
    assertHas(await t.get('a'), { lane: null });
    assert.deepEqual(await parkedIn(t, 'l'), []);
  },

  async 'jobs of several queues leave their lanes together, each only once'(t) {
    await t.add(
      job('a', { lane: 'l', priority: 2 }),
      job('b', { lane: 'l', queue: 'r r' }),
      job('c', { lane: 'm' }),
    );
    const before = await Promise.all(['a', 'b', 'c'].map((id) => t.get(id)));
    const jobs = before.map((each) => ({ job: each, set: { state: 'pending' as const } }));
    assert.deepEqual([await t.store.commit({ jobs }), await t.store.commit({ jobs })], [true, false]);
    for (const { token, ...was } of before) {
      const now = await t.get(was.id);
      assertHas(now, { ...was, state: 'pending' });
      assert.notEqual(now.token, token);
    }
    assert.deepEqual([ids(await t.list('pending')), await t.list('parked')], [['a', 'c'], []]);
  },

  async 'a change parks a job in any lane, or moves it to another'(t) {
    await t.settle(await t.start(job('a')), { state: 'parked', lane: 'l' });
    assert.deepEqual(ids(await parkedIn(t, 'l')), ['a']);
    await t.change('a', { lane: 'm', dueAt: 7 });
    assertHas(await t.get('a'), { dueAt: 7 });
    assert.deepEqual(await parkedIn(t, 'l'), []);
    assertHas((await parkedIn(t, 'm'))[0], { id: 'a' });
  },

  async 'a parked job that is deleted or done leaves its lane'(t) {
    await t.add(job('a', { lane: 'l' }), job('b', { lane: 'l' }));
    await t.change('a', null);
    await t.finish(await t.get('b'));
    assert.deepEqual([await parkedIn(t, 'l'), await t.list('parked')], [[], []]);
  },
};
