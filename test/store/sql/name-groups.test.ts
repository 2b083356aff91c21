import { describe, expect, test } from 'vitest';
import { manyJobs } from '../../../src/store/conformance/trial.js';
import { freshStore } from '../../support/stores.ts';
import { connectTo, trialOn } from '../../support/trials.ts';
import { sqlKinds } from './support.ts';

describe.each(sqlKinds.filter((kind) => kind !== 'mysql'))('groups of names on %s', (kind) => {
  async function open() {
    const address = await freshStore(kind);
    const query = await connectTo(address);
    return { trial: trialOn(address), ranges: () => query(`SELECT * FROM ${address.prefix}_name_groups`) };
  }

  test('processes that each sweep once get past the ranges that still have jobs', async () => {
    const { trial, ranges } = await open();
    await trial.store.add(manyJobs(26_000, { name: 'a', queue: 'stays' }));
    await trial.store.add(manyJobs(20, { name: 'z' }, 'z'));
    await trial.finish(...(await trial.gather(20)));
    expect(await ranges()).toHaveLength(261);
    await trial.connect().sweep!();
    await trial.connect().sweep!();
    expect(await ranges()).toHaveLength(260);
  });

  test('the ranges of a long list of jobs with keys do not span each other', async () => {
    const { trial, ranges } = await open();
    const jobs = manyJobs(5200, { name: 'n' });
    for (const [index, job] of jobs.entries()) job.key = { name: `k${(index * 7919) % 5200}`, hold: 'firm' };
    await trial.store.add(jobs);
    const spans = (await ranges()).map(
      ({ first_id: first, last_id: last }) => jobs.filter(({ id }) => id >= first && id <= last).length,
    );
    expect(Math.max(0, ...spans)).toBeLessThanOrEqual(100);
    expect((await trial.store.search!({ by: 'name', value: 'n', limit: 6000 })).jobs).toHaveLength(5200);
  });
});
