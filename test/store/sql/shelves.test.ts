// On SQLite, jobs that are pushed far apart have their tags in different parts of the index.
import { expect, test } from 'vitest';
import { HOUR, ids, job, manyJobs } from '../../../src/store/conformance/trial.js';
import { freshStore, leftovers } from '../../support/stores.ts';
import { connectTo, trialOn } from '../../support/trials.ts';
import { sqlKinds } from './support.ts';

test.runIf(sqlKinds.includes('sqlite'))(
  'sqlite: a search meets each job once, on whichever shelf',
  async () => {
    const address = await freshStore('sqlite');
    const trial = trialOn(address);
    const debounced = (id: string, name: string) =>
      job(id, { tags: ['x'], key: { name, hold: 'firmUntilTaken', replaceWithin: HOUR } });
    const [early, late] = [debounced('early', 'k'), debounced('late', 'l')];
    const jobs = [early, ...manyJobs(5000, { tags: ['x', 'y'] }), late];
    await trial.add(early);
    await trial.store.add(jobs.slice(1));
    const query = await connectTo(address);
    expect(
      (await query(`SELECT DISTINCT tags FROM ${address.prefix}_jobs WHERE key_name IS NULL`)).length,
    ).toBeGreaterThan(2);

    const met = [];
    for (let after; after !== null;) {
      const page = await trial.store.search!({ by: 'tag', value: 'x', after, limit: 700 });
      met.push(...page.jobs);
      after = page.next;
      await trial.add(debounced('again', 'k'), debounced('once-more', 'l'));
    }
    expect(ids(met).sort()).toEqual(ids(jobs).sort());

    const listed = await trial.store.list({
      queue: 'q',
      state: 'pending',
      limit: 6000,
      maxData: 0,
      hasEntries: true,
    });
    expect(new Set(listed.map(({ tags }) => tags!.join()))).toEqual(new Set(['x', 'x,y']));
    await trial.finish(...listed);
    await trial.sweep();
    expect(await leftovers(address)).toEqual([]);
  },
);
