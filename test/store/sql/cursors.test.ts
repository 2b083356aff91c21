// A take that has reached its limit goes on from there the next time, and looks at as little as it can.
import { describe, expect, test } from 'vitest';
import { HOUR, ids, job, manyJobs } from '../../../src/store/conformance/trial.js';
import { freshStore } from '../../support/stores.ts';
import { trialOn } from '../../support/trials.ts';
import { sqlKinds } from './support.ts';

const queues = ['o', 'p', 'q', 'r', 's'];

describe.each(sqlKinds)('%s: a take in the middle of a backlog', (kind) => {
  async function midway() {
    const address = await freshStore(kind);
    const [trial, other] = [trialOn(address), trialOn(address)];
    await other.add(...manyJobs(5), job('waits', { queue: 'p', delay: HOUR }));
    const take = (limit = 1) => trial.offer({ queues, limit });
    // The first take has to connect, and its cursor may not outlast that.
    for (let count = 0; count < 3; count++) await take();
    return { other, take };
  }

  test.each([
    ['a job in an earlier queue', (other) => other.add(job('new', { queue: 'o' })), 'new'],
    ['a higher priority', (other) => other.add(job('new', { priority: 1 })), 'new'],
    ['a delayed job that is now due', (other) => other.change('waits', { state: 'delayed', at: 1 }), 'waits'],
    ['a limited job', (other) => other.add(job('new', { queue: 'p', isLimited: true })), 'limited'],
  ])('notices %s from another process', async (_, interfere, expected) => {
    const { other, take } = await midway();
    await interfere(other);
    const { jobs, stoppedBy } = await take();
    expect(jobs[0]?.id ?? stoppedBy).toBe(expected);
  });

  test('hands over an abandoned job in its place, and each job as it is stored', async () => {
    const address = await freshStore(kind);
    const [trial, other] = [trialOn(address), trialOn(address)];
    const key = (name, hold) => ({ key: { name, hold } });
    await other.add(...['a', 'b', 'c', 'd', 'e'].map((id) => job(id)));
    await other.add(job('f', key('F', 'untilTaken')), job('g', key('G', 'firmUntilTaken')));
    await other.offer({ limit: 5, lease: 0 });
    for (const id of 'abcd') await other.change(id, { state: 'pending', at: 1 });
    for (let count = 0; count < 3; count++) await trial.offer({ limit: 1 });

    const { jobs } = await trial.offer({ limit: 4 });
    expect(jobs.map(({ id, abandoned }) => id + (abandoned ? '!' : ''))).toEqual(['d', 'e!', 'f', 'g']);
    expect(jobs).toMatchObject((await other.store.read({ jobs: ids(jobs) })).jobs);
  });

  test('goes on to the later queues, and knows when the next job of any is due', async () => {
    const { other, take } = await midway();
    await other.add(job('last', { queue: 's' }), job('next', { queue: 'r' }));
    const { jobs, nextAt } = await take(9);
    expect(ids(jobs).slice(2)).toEqual(['next', 'last']);
    expect(nextAt).toBe((await other.get('waits')).at);
  });
});
