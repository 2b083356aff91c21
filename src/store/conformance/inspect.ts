import assert from 'node:assert/strict';
import { noJobs } from '../contract.js';
import { NEVER } from '../jobs.js';
import { assertHas, assertSameIds, HOUR, ids, job, manyJobs, type Cases } from './trial.js';

export const inspectCases: Cases = {
  async 'a job can be read and listed in every state'(t) {
    await t.add(job('a'), job('later', { delay: HOUR }));
    const pending = await t.get('a');
    assertHas(pending, { state: 'pending', attempts: 0, worker: null, at: pending.createdAt });
    assert.deepEqual(await t.list('pending'), [pending]);
    assert.deepEqual(await t.list('delayed'), [await t.get('later')]);

    const { token } = await t.takeOne();
    assert.notEqual(token, pending.token);
    const running = { ...pending, token, state: 'running', attempts: 1, worker: 'w' };
    assert.deepEqual(
      [await t.get('a'), await t.list('running'), await t.list('pending')],
      [running, [running], []],
    );

    await t.change('a', { state: 'completed', at: NEVER, meta: 'result' });
    assertHas(await t.get('a'), { state: 'completed', at: NEVER, meta: 'result', worker: null, attempts: 1 });
    assert.deepEqual([await t.list('completed'), await t.list('running')], [[await t.get('a')], []]);
  },

  async 'a job whose id is stored already is skipped'(t) {
    const { token } = await t.start(job('a'));
    assert.deepEqual(await t.add(job('a', { data: 'again', queue: 'other' }), job('b')), {});
    assert.equal(await t.store.commit({ add: [job('b', { data: 'again' })] }), true);
    assertHas(await t.get('a'), { data: '"a"', state: 'running', token });
    assertHas(await t.takeOne({ queues: ['other', 'q'] }), { id: 'b', data: '"b"' });
    assert.deepEqual(await t.take(), []);
  },

  async 'every change of state renews the token, even to the same state'(t) {
    await t.add(job('a'));
    const tokens = [(await t.get('a')).token];
    for (const state of ['pending', 'delayed', 'delayed', 'failed', 'completed', 'pending'] as const) {
      assert.equal(await t.change('a', { state }), true);
      const changed = await t.get('a');
      assert.deepEqual(await t.list(state), [changed]);
      assert.ok(!tokens.includes(changed.token));
      tokens.push(changed.token);
    }
  },

  async 'a change without a state keeps the place and the token'(t) {
    await t.start(job('running'));
    await t.add(job('pending'));
    for (const id of ['running', 'pending'] as const) {
      const before = await t.get(id);
      const set = { meta: '', attempts: 5, dueAt: 3, expiresAt: 4 };
      assert.equal(await t.change(id, set), true);
      assert.deepEqual(await t.list(id), [{ ...before, ...set }]);
    }
    await t.lapse();
    for (const taken of await t.gather(2)) assertHas(taken, { attempts: 6, meta: '' });
  },

  async 'a token from before a take no longer counts'(t) {
    await t.add(job('a'));
    const pending = await t.get('a');
    await t.takeOne();
    assert.equal(await t.store.commit({ jobs: [{ job: pending, set: null }] }), false);
  },

  async 'a job stays with its worker after the lease has lapsed, until another takes it'(t) {
    const taken = await t.start(job('a'));
    await t.lapse();
    assertHas(await t.get('a'), { state: 'running', worker: 'w', token: taken.token });
    assert.deepEqual(ids(await t.connect().renew({ worker: 'w', lease: HOUR })), ['a']);
    assert.deepEqual(await t.take({ worker: 'heir' }), []);
    await t.lapse();
    await t.settle(taken, { state: 'pending' });
    assertHas(await t.takeOne(), { attempts: 2, abandoned: false });
  },

  async "a worker's later takes do not extend the lease of a job that it has forgotten"(t) {
    await t.start(job('forgotten'), { lease: t.tick });
    await t.start(job('b', { queue: 'r' }));
    await t.add(job('c'));
    const taken = await t.gather(2);
    assert.deepEqual(ids(taken).sort(), ['c', 'forgotten']);
  },

  async 'done deletes a job in any state but an ended one'(t) {
    for (const state of ['pending', 'delayed', 'completed'] as const) {
      const taken = await t.start(job(state));
      await t.settle(taken, { state, at: state === 'pending' ? 1 : NEVER });
      await t.finish(taken);
      assert.deepEqual(ids(await t.list(state)), state === 'completed' ? [state] : []);
      assert.equal((await t.find(state)) !== null, state === 'completed');
    }
  },

  async 'an exchange settles before it takes'(t) {
    await t.add(job('a'), job('b'));
    const [a, b] = await t.gather(2);
    await t.lapse();
    const { jobs } = await t.store.exchange({
      done: [a!],
      changes: [{ job: b!, set: { state: 'pending', meta: 'again' } }],
      take: { worker: 'w', queues: ['q'], limit: 5, lease: HOUR },
    });
    assert.equal(jobs.length, 1);
    assertHas(jobs[0], { id: b!.id, meta: 'again', abandoned: false });
  },

  async 'a short take says when the next job of its queues is due'(t) {
    const at = (await t.now()) + HOUR;
    await t.add(job('never', { dueAt: NEVER }), job('other', { queue: 'other', dueAt: at - 1 }));
    assertHas(await t.offer(), { nextAt: null });
    await t.add(job('a', { dueAt: at + 1 }), job('b', { queue: 'r', dueAt: at }), job('now'));
    assertHas(await t.offer({ queues: ['q', 'r'] }), { nextAt: at });
    assertHas(await t.offer(), { nextAt: at + 1 });
  },

  async 'counts are by queue and state, with due jobs as pending'(t) {
    assert.deepEqual(await t.store.counts!(), new Map());
    await t.finish(await t.start(job('gone', { queue: 'emptied' })));
    await t.start(job('running'));
    await t.add(...['pending', 'due', 'failed', 'completed'].map((id) => job(id)));
    await t.add(...manyJobs(3, { queue: 'r', delay: HOUR }));
    await t.change('due', { state: 'delayed', at: 1 });
    await t.change('failed', { state: 'failed', at: 1 });
    await t.change('completed', { state: 'completed', at: NEVER });
    const expected = new Map([
      ['q', { ...noJobs(), pending: 2, running: 1, failed: 1, completed: 1 }],
      ['r', { ...noJobs(), delayed: 3 }],
    ]);
    assert.deepEqual(await t.store.counts!(), expected);
  },

  async 'a sweep deletes the completed jobs whose time has come, and nothing else'(t) {
    await t.add(
      job('old'),
      job('older', { queue: 'r' }),
      job('kept'),
      job('failed'),
      job('pending', { dueAt: 1 }),
    );
    await t.change('old', { state: 'completed', at: await t.now() });
    await t.change('older', { state: 'completed', at: 1 });
    await t.change('kept', { state: 'completed', at: (await t.now()) + HOUR });
    await t.change('failed', { state: 'failed', at: 1 });
    await t.sweep();
    const { jobs } = await t.store.read({ jobs: ['old', 'older', 'kept', 'failed', 'pending'] });
    assert.deepEqual(ids(jobs.filter((job) => job !== null)), ['kept', 'failed', 'pending']);
  },

  async 'every call copes with 10,000 jobs'(t) {
    const jobs = manyJobs(10_000);
    await t.store.add(jobs);
    assertSameIds(await t.gather(jobs.length), jobs);
    assertSameIds(await t.store.renew({ worker: 'w', lease: 0 }), jobs);
    const taken = await t.gather(jobs.length, { worker: 'heir' });
    assertSameIds(await t.store.renew({ worker: 'heir', lease: HOUR, jobs: taken }), jobs);
    const set = { state: 'delayed', at: 1 } as const;
    assert.equal(await t.store.commit({ jobs: taken.map((job) => ({ job, set })) }), true);
    assert.equal((await t.store.read({ jobs: ids(jobs) })).jobs.filter(Boolean).length, jobs.length);
    await t.store.exchange({ done: await t.gather(jobs.length), changes: [], take: null });
    assert.deepEqual(await t.store.counts!(), new Map());
  },
};
