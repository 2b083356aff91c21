import assert from 'node:assert/strict';
import { SIMILAR_IDS } from './awkward-text.js';
import { HOUR, ids, job, manyJobs, type Cases } from './trial.js';

const IN_ORDER = [
  job('top', { priority: 1_000_000, dueAt: 500 }),
  job('high', { priority: 10, dueAt: 400 }),
  job('raised', { priority: 9, dueAt: 300 }),
  job('early', { dueAt: 0 }),
  ...SIMILAR_IDS.map((id) => job(id, { dueAt: 99 })),
  job('late', { dueAt: 100 }),
  job('low', { priority: -1, dueAt: 2 }),
  job('bottom', { priority: -1_000_000, dueAt: 1 }),
];

export const orderCases: Cases = {
  async 'jobs are taken by priority, then time, then id'(t) {
    await t.add(...IN_ORDER.toReversed());
    const taken = [
      ...(await t.take({ limit: 1 })),
      ...(await t.take({ limit: 6 })),
      ...(await t.take({ limit: 99 })),
    ];
    assert.deepEqual(ids(taken), ids(IN_ORDER));
  },

  async 'pending and running jobs are listed in that order, in pages, both ways'(t) {
    await t.add(...IN_ORDER.toReversed());
    for (const state of ['pending', 'running'] as const) {
      const all = await t.list(state);
      assert.deepEqual(ids(all), ids(IN_ORDER));
      for (const [index, after] of all.entries()) {
        assert.deepEqual(await t.list(state, { after, limit: 2 }), all.slice(index + 1, index + 3));
        assert.deepEqual(await t.list(state, { after, reverse: true }), all.slice(0, index).reverse());
      }
      await t.take({ limit: 99 });
    }
  },

  async 'delayed jobs are listed by time alone'(t) {
    await t.add(job('b', { delay: 2 * HOUR, priority: 5 }), job('a', { delay: HOUR }));
    const listed = await t.list('delayed');
    assert.deepEqual(ids(listed), ['a', 'b']);
    assert.deepEqual(ids(await t.list('delayed', { after: listed[0] })), ['b']);
  },

  async 'each queue is emptied before the next is looked at'(t) {
    await t.add(
      job('c', { priority: 9, dueAt: 1 }),
      job('d'),
      job('a', { queue: 'z' }),
      job('b', { queue: 'z' }),
    );
    assert.deepEqual(ids(await t.take({ queues: ['z', 'q'], limit: 1 })), ['a']);
    assert.deepEqual(ids(await t.take({ queues: ['z', 'empty', 'q'], limit: 2 })), ['b', 'c']);
  },

  async 'jobs that fall due, and jobs whose lease has lapsed, take their place among the pending'(t) {
    await t.add(job('2', { dueAt: 2 }), job('5', { dueAt: 5 }));
    await t.take();
    await t.add(job('1', { dueAt: 1 }), job('3', { delay: HOUR }), job('4', { dueAt: 4 }), job('6'));
    await t.change('3', { state: 'delayed', at: 3 });
    await t.lapse();
    assert.deepEqual(ids(await t.take({ worker: 'heir', limit: 3 })), ['1', '2', '3']);
    assert.deepEqual(ids(await t.take({ worker: 'heir' })), ['4', '5', '6']);
  },

  async 'an urgent job goes first among many that fall due together'(t) {
    const dueAt = (await t.now()) + 2 * t.tick;
    await t.add(...manyJobs(300, { dueAt }), job('urgent', { dueAt: dueAt + 1, priority: 1 }));
    await t.reach(dueAt + 1);
    assert.deepEqual(ids(await t.take({ limit: 2 })), ['urgent', 'j000000']);
  },
};
