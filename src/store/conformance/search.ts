import assert from 'node:assert/strict';
import type { Search } from '../contract.js';
import { NEVER, STORED_STATES, type JobHeader, type NewJob } from '../jobs.js';
import { assertSameIds, headerOf, HOUR, ids, job, manyJobs, type Cases, type Trial } from './trial.js';

async function found(t: Trial, by: Search['by'], value: string, limit = 100): Promise<JobHeader[]> {
  const jobs: JobHeader[] = [];
  for (let after: string | null | undefined; after !== null;) {
    const answer = await t.store.search!({ by, value, after, limit });
    assert.ok(answer.jobs.length <= limit + 100);
    jobs.push(...answer.jobs);
    after = answer.next;
  }
  return jobs;
}

const idsFound = async (t: Trial, by: Search['by'], value: string): Promise<string[]> =>
  ids(await found(t, by, value)).sort();

const cases: Cases = {
  async 'a job is found by its name and by each of its tags, in every queue'(t) {
    await t.add(
      job('a', { name: 'n', tags: ['x', 'y'] }),
      job('b', { name: 'n', queue: 'r', tags: ['y'], delay: HOUR }),
      job('c', { name: 'x', tags: [] }),
    );
    assert.deepEqual(await found(t, 'tag', 'x'), [headerOf(await t.get('a'))]);
    assert.deepEqual(await idsFound(t, 'tag', 'y'), ['a', 'b']);
    assert.deepEqual(await idsFound(t, 'name', 'n'), ['a', 'b']);
    assert.deepEqual(await idsFound(t, 'name', 'x'), ['c']);
    assert.deepEqual(await idsFound(t, 'tag', 'n'), []);
  },

  async 'names and tags that are alike are kept apart'(t) {
    const names = ['n', 'N', 'n n', 'nn', 'n%', 'ñ', '😀'.repeat(100)];
    const tags = ['t', 'T', 'tt', 't_', 't%', "t'", 't'.repeat(64)];
    await t.add(...names.map((name, index) => job(`j${index}`, { name, tags: [tags[index]!] })));
    for (const [index, name] of names.entries()) {
      assert.deepEqual(await idsFound(t, 'name', name), [`j${index}`]);
      assert.deepEqual(await idsFound(t, 'tag', tags[index]!), [`j${index}`]);
    }
  },

  async 'a job is found in every state, as it is now'(t) {
    const expectFound = async (): Promise<void> => {
      const expected = [headerOf(await t.get('a'))];
      assert.deepEqual([await found(t, 'tag', 'x'), await found(t, 'name', 'n')], [expected, expected]);
    };
    await t.start(job('a', { name: 'n', tags: ['x'] }));
    await expectFound();
    for (const state of STORED_STATES.filter((each) => each !== 'running')) {
      await t.change('a', { state, at: NEVER, meta: state });
      await expectFound();
    }
  },

  async 'a job that was deleted or swept is not found, nor are its tags on a later job with its id'(t) {
    const fields = { name: 'n', tags: ['x'] };
    await t.finish(await t.start(job('finished', fields)));
    await t.add(job('deleted', fields), job('swept', fields), job('stays', fields));
    await t.change('deleted', null);
    await t.change('swept', { state: 'completed', at: 1 });
    await t.sweep();
    await t.add(
      job('finished', { name: 'm' }),
      job('deleted', { name: 'n' }),
      job('swept', { name: 'm', tags: ['y'] }),
    );
    assert.deepEqual(await idsFound(t, 'tag', 'x'), ['stays']);
    assert.deepEqual(await idsFound(t, 'name', 'n'), ['deleted', 'stays']);
  },

  async 'a job that is skipped adds nothing to the index'(t) {
    await t.add(job('a', { name: 'n', tags: ['x'] }));
    await t.add(job('a', { name: 'm', tags: ['y'] }), job('a', { name: 'n', tags: ['x'] }));
    assert.deepEqual([await idsFound(t, 'tag', 'y'), await idsFound(t, 'name', 'm')], [[], []]);
    assert.deepEqual([await idsFound(t, 'tag', 'x'), await idsFound(t, 'name', 'n')], [['a'], ['a']]);
  },

  async 'a job that a write adds is found, unless the write is refused'(t) {
    const held = await t.start(job('held'));
    const add = (id: string): Promise<boolean> =>
      t.write({ jobs: [{ job: held, set: null }], add: [job(id, { name: 'child', tags: ['x'] })] });
    assert.deepEqual([await add('a'), await add('b')], [true, false]);
    assert.deepEqual([await idsFound(t, 'tag', 'x'), await idsFound(t, 'name', 'child')], [['a'], ['a']]);
  },

  async 'paging meets each job once while those found are changed, deleted and swept'(t) {
    for (const by of ['name', 'tag'] as const) {
      const jobs = manyJobs(450, { name: by, tags: [by] }, by);
      await t.add(...jobs.slice(100).reverse());
      for (const each of jobs.slice(0, 5)) await t.add(each);
      await t.add(...jobs.slice(5, 100));
      const met: JobHeader[] = [];
      for (let after: string | null | undefined; after !== null;) {
        const answer = await t.store.search!({ by, value: by, after, limit: 70 });
        const set = met.length % 140 === 0 ? null : ({ state: 'failed', at: 1 } as const);
        await t.store.exchange({ writes: answer.jobs.map((each) => ({ jobs: [{ job: each, set }] })) });
        await t.sweep();
        met.push(...answer.jobs);
        after = answer.next;
      }
      assertSameIds(met, jobs);
    }
  },

  async 'paging meets each job once where lists with interleaved ids, or the same ones, were added'(t) {
    const jobs = manyJobs(6000, { name: 'n', tags: ['x'] });
    const share = (part: number): NewJob[] => jobs.filter((_, index) => index % 3 === part);
    await t.add(...share(0));
    await t.add(...share(1), ...share(0).slice(0, 50));
    await t.add(...share(2).slice(20));
    for (const each of share(2).slice(0, 20)) await t.add(each);
    await t.add(
      ...share(1)
        .slice(0, 50)
        .map((each) => ({ ...each, name: 'skipped' })),
    );
    assertSameIds(await found(t, 'name', 'n', 700), jobs);
    assertSameIds(await found(t, 'tag', 'x', 700), jobs);
    assert.deepEqual(await found(t, 'name', 'skipped'), []);
  },

  async 'the last job of a list is found after the others have been deleted and swept'(t) {
    const jobs = manyJobs(250, { name: 'n' });
    await t.add(...jobs);
    const others = (await found(t, 'name', 'n')).filter(({ id }) => id !== jobs[150]!.id);
    await t.store.exchange({ writes: others.map((each) => ({ jobs: [{ job: each, set: null }] })) });
    await t.sweep();
    assert.deepEqual(await idsFound(t, 'name', 'n'), [jobs[150]!.id]);
  },

  async 'a duplicate leaves the tags of the holder, and a replacement gives it its own'(t) {
    if (!t.store.capabilities.includes('unique')) return;
    const key = { name: 'k', hold: 'firmUntilTaken' } as const;
    const replacing = { ...key, replaceWithin: HOUR };
    const tagged = async (): Promise<string[][]> =>
      Promise.all(['x', 'y', 'z'].map((tag) => idsFound(t, 'tag', tag)));
    await t.add(job('a', { key: replacing, tags: ['x', 'y'] }), job('b', { key, tags: ['z'] }));
    assert.deepEqual(await tagged(), [['a'], ['a'], []]);
    await t.add(job('c', { key: replacing, tags: ['y', 'z'] }));
    assert.deepEqual(await tagged(), [[], ['a'], ['a']]);
    await t.add(job('d', { key: replacing, tags: ['y'] }), job('e', { key: replacing }));
    assert.deepEqual(await tagged(), [[], [], []]);
    await t.add(job('f', { key: replacing, tags: ['x'] }));
    assert.deepEqual(await tagged(), [['a'], [], []]);
    await t.change('a', null);
    await t.add(
      job('a'),
      job('g', { key: replacing, tags: ['y'] }),
      job('h', { key: replacing, tags: ['z'] }),
    );
    assert.deepEqual(await tagged(), [[], [], ['g']]);
  },
};

/** A store need not have `search`. */
export const searchCases: Cases = Object.fromEntries(
  Object.entries(cases).map(([name, check]) => [name, async (t: Trial) => t.store.search && check(t)]),
);
