import assert from 'node:assert/strict';
import { NEVER, type NewJob } from '../jobs.js';
import { SIMILAR_IDS } from './awkward-text.js';
import { assertHas, HOUR, ids, job, type Cases, type Trial } from './trial.js';

export function keyed(id: string, fields: Partial<NewJob> = {}, name = 'k'): NewJob {
  return job(id, { key: { name, untilTaken: false }, ...fields });
}

function debounced(id: string, replaceWithin: number, fields: Partial<NewJob>): NewJob {
  return job(id, { key: { name: 'k', untilTaken: true, replaceWithin }, ...fields });
}

async function holder(t: Trial): Promise<string | null> {
  return (await t.store.read({ keys: ['k'] })).keys[0]!;
}

export const uniqueCases: Cases = {
  async 'a duplicate is not stored, and is mapped to the holder'(t) {
    assert.deepEqual(await t.add(keyed('b'), keyed('a'), job('plain')), { a: 'b' });
    assert.deepEqual(await t.add(keyed('c', { queue: 'other' }), keyed('d', {}, 'free')), { c: 'b' });
    assert.deepEqual(await t.add(keyed('b')), {});
    assert.deepEqual((await t.store.read({ keys: ['free', 'none', 'k'] })).keys, ['d', null, 'b']);
    assert.deepEqual([await t.find('a'), await t.find('c'), (await t.get('b')).data], [null, null, '"b"']);
  },

  async 'a key that a change gives until the next take is replaced in its lane, and goes at that take'(t) {
    const taken = await t.start(job('a', { meta: 'own' }));
    const set = { state: 'parked', at: 5, lane: 'lane', key: 'k', keyUntilTaken: true } as const;
    assert.equal(await t.store.commit({ jobs: [{ job: taken, set }] }), true);
    assert.deepEqual(await t.add(debounced('b', 60_000, { meta: 'other' })), { b: 'a' });
    const parked = await t.get('a');
    assert.deepEqual([parked.state, parked.at, parked.data, parked.meta], ['parked', 5, '"b"', 'own']);
    await t.store.commit({ jobs: [{ job: parked, set: { state: 'pending', at: 5 } }] });
    await t.add(debounced('c', 60_000, { dueAt: null, delay: 30_000 }));
    const { at, data, dueAt, createdAt } = await t.takeOne();
    assert.deepEqual([at, data, dueAt >= createdAt + 30_000], [5, '"c"', true]);
    assert.equal(await holder(t), null);
  },

  async 'similar keys stay apart'(t) {
    assert.deepEqual(await t.add(...SIMILAR_IDS.map((id) => keyed(id, {}, id))), {});
    assert.deepEqual((await t.store.read({ keys: SIMILAR_IDS })).keys, SIMILAR_IDS);
  },

  async 'a key is held through takes, retries and lapsed leases, until the job is done'(t) {
    await t.settle(await t.start(keyed('a')), { state: 'delayed', at: 1 });
    assert.equal(await holder(t), 'a');
    const taken = await t.takeOne();
    await t.lapse();
    await t.takeOne({ worker: 'heir' });
    assert.deepEqual(await t.add(keyed('b')), { b: 'a' });
    await t.finish(taken);
    assert.deepEqual(await t.add(keyed('b')), {});
  },

  async 'a key goes when its job fails, completes or is deleted, and does not come back'(t) {
    for (const set of [{ state: 'failed', at: 1 }, { state: 'completed', at: NEVER }, null] as const) {
      const id = set?.state ?? 'deleted';
      assert.deepEqual(await t.add(keyed(id)), {});
      await t.change(id, set);
      assert.equal(await holder(t), null);
    }
    await t.change('failed', { state: 'pending' });
    assert.deepEqual(await t.add(keyed('next')), {});
    await t.change('failed', null);
    assert.equal(await holder(t), 'next');
  },

  async 'a key held until taken goes at the first take, for good'(t) {
    const key = { name: 'k', untilTaken: true };
    assert.deepEqual(await t.add(job('a', { key }), job('b', { key })), { b: 'a' });
    const taken = await t.takeOne();
    assert.deepEqual(await t.add(job('b', { key, delay: HOUR })), {});
    await t.settle(taken, { state: 'pending', attempts: 0 });
    await t.finish(await t.takeOne());
    assert.equal(await holder(t), 'b');
  },

  async 'a job that has expired unstarted holds no key'(t) {
    await t.add(keyed('a', { dueAt: 1, expiresIn: 1 }));
    assert.equal(await holder(t), null);
    assert.deepEqual(await t.add(keyed('b', { delay: HOUR, expiresIn: 1 }), keyed('c')), { c: 'b' });
    await t.finish(await t.takeOne());
    assert.equal(await holder(t), 'b');
  },

  async 'taking an expired job removes its key for good'(t) {
    await t.start(keyed('a', { dueAt: 1, expiresIn: 1 }));
    assert.equal(await holder(t), null);
    await t.change('a', { state: 'pending', expiresAt: null });
    assert.equal(await holder(t), null);
  },

  async 'a job that started in time keeps its key past its expiry'(t) {
    await t.start(keyed('a', { expiresIn: HOUR }));
    await t.change('a', { expiresAt: 1 });
    assert.deepEqual(await t.add(keyed('b')), { b: 'a' });
    await t.change('a', { state: 'pending' });
    await t.takeOne();
    assert.equal(await holder(t), 'a');
  },

  async 'a commit gives a job a key, unless another holds it'(t) {
    await t.add(job('a'), job('b'), keyed('holder'));
    assert.equal(await t.change('a', { state: 'delayed', at: NEVER, key: 'k' }), false);
    assertHas(await t.get('a'), { state: 'pending' });
    assert.equal(await t.change('holder', { key: 'k', expiresAt: 1 }), true);

    const jobs = (await t.list('pending', { limit: 2 })).map((job) => ({ job, set: { key: 'k' } }));
    assert.equal(await t.store.commit({ jobs }), false);
    assert.equal(await t.change('a', { state: 'pending', key: 'k' }), true);
    await t.change('holder', null);
    await t.gather(2);
    assert.equal(await holder(t), 'a');
    await t.finish(await t.get('a'));
    assert.equal(await holder(t), null);
  },

  async 'a duplicate does not stop a commit'(t) {
    await t.add(keyed('a'));
    assert.equal(await t.store.commit({ add: [keyed('b'), job('c')] }), true);
    assert.deepEqual(ids(await t.list('pending')), ['a', 'c']);
  },

  async "a replacing duplicate gives the holder its content and times, and renews the holder's token"(t) {
    await t.add(debounced('a', 9 * HOUR, { meta: 'first', priority: 3 }));
    const before = await t.get('a');
    const dueAt = before.createdAt + HOUR;
    assert.deepEqual(await t.add(debounced('b', 9 * HOUR, { dueAt, expiresIn: 5, queue: 'r' })), { b: 'a' });
    const after = await t.get('a');
    assert.notEqual(after.token, before.token);
    const times = { state: 'delayed', at: dueAt, dueAt, expiresAt: dueAt + 5 };
    assert.deepEqual(after, { ...before, ...times, token: after.token, data: '"b"' });
    assert.deepEqual([await t.take(), await t.find('b')], [[], null]);
  },

  async 'replacing puts a job off no further than its limit, and stops once it is taken'(t) {
    const delay = 2 * HOUR;
    const duplicates = await t.add(...['a', 'b', 'c'].map((id) => debounced(id, HOUR, { delay })));
    assert.deepEqual(duplicates, { b: 'a', c: 'a' });
    const { createdAt, ...held } = await t.get('a');
    assertHas(held, { data: '"c"', dueAt: createdAt + HOUR });
    await t.add(debounced('d', 0, { delay }));
    assertHas(await t.takeOne(), { id: 'a', data: '"d"', dueAt: createdAt });
    assert.deepEqual(await t.add(debounced('e', HOUR, { delay })), {});
  },
};
