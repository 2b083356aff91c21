import { defineJob, JobFailedError, PermanentError, unchecked, type Step } from 'drayq';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { aborted, latch, openQueue, range } from '../support/queues.ts';
import { storeKinds } from '../support/stores.ts';

const double = defineJob({ name: 'double', data: z.number(), handle: (n) => n * 2 });

describe.each(storeKinds)('steps on %s', (kind) => {
  test('each kind of step works on one worker at concurrency 1, and nothing is left', async () => {
    let charges = 0;
    let answer: unknown;
    const parent = defineJob({
      name: 'parent',
      async handle(_, { step, job }) {
        const charge = await step.run('charge', () => ++charges);
        await step.sleep('pause', '20ms');
        const early = await step.waitFor('early');
        const late = await step.waitFor<string>('late', { timeout: '1h' });
        const missing = await step.waitFor('missing', { timeout: '20ms' });
        const one = await step.call('one', double, 21);
        const many = await step.all('many', double, range(30));
        const none = await step.all('none', double, []);
        answer = { charge, early, late, missing, one, many, none, attempt: job.attempt };
      },
    });
    const { queue, another, work, stateOf, residue } = await openQueue(kind, {
      jobs: [parent, double],
      tries: 1,
    });
    const id = await queue.push(parent);
    expect(await queue.signal(id, 'early', { ok: true })).toBe(true);
    const worker = another();
    work(1, worker);
    await expect.poll(() => stateOf(id)).toBe('waiting');
    expect(await queue.signal(id, 'late', 'yes')).toBe(true);
    await expect.poll(() => stateOf(id)).toBe('gone');
    expect(answer).toEqual({
      charge: 1,
      early: { ok: true },
      late: 'yes',
      missing: undefined,
      one: 42,
      many: range(30).map((n) => n * 2),
      none: [],
      attempt: 1,
    });
    expect([await queue.signal(id, 'late'), await queue.signal('nothing', 'late')]).toEqual([false, false]);
    await worker.close();
    expect(await residue()).toEqual([]);
  });

  test('a signal to a job that never waits goes with the job', async () => {
    const { queue, drain, residue } = await openQueue(kind, { jobs: [double] });
    await queue.signal(await queue.push(double, 1), 'unused');
    await drain();
    expect(await residue()).toEqual([]);
  });

  test('parents resume exactly once when many workers finish their children', async () => {
    const sums: number[] = [];
    const parent = defineJob({
      name: 'parent',
      async handle(_, { step }) {
        const [left, right] = await Promise.all([
          step.all('left', double, range(150)),
          step.call('right', double, 1),
          step.run('own', () => 1),
        ]);
        sums.push(left.reduce((sum, n) => sum + n, right));
      },
    });
    const { queue, another, work } = await openQueue(kind, { jobs: [parent, double] });
    for (const machine of range(4).map(() => another())) work(7, machine);
    await queue.pushMany(
      parent,
      range(5).map(() => ({})),
    );
    await expect.poll(async () => sums.length === 5 && queue.counts()).toEqual({});
    expect(sums).toEqual(range(5).map(() => 150 * 149 + 2));
  });

  test('a child that is delivered twice is counted once', async () => {
    let resumed = 0;
    let stolen = false;
    const child = defineJob({
      name: 'child',
      data: z.number(),
      async handle(n, { job }) {
        if (stolen) return n;
        stolen = true;
        await store.renew({ worker: (await store.read({ jobs: [job.id] })).jobs[0]!.worker!, lease: 0 });
        await another().work({ stopWhenEmpty: true });
        return n;
      },
    });
    const parent = defineJob({
      name: 'parent',
      keep: '1h',
      handle: (_, { step }) => step.all('all', child, [1, 2]).finally(() => resumed++),
    });
    const { queue, another, store, drain } = await openQueue(kind, { jobs: [parent, child] });
    const id = await queue.push(parent);
    await drain();
    expect(await queue.result(id)).toEqual([1, 2]);
    expect(resumed).toBe(1);
  });

  test('a failed child fails its parent, whose retry reruns only that child', async () => {
    const runs: number[] = [];
    let isBroken = true;
    const child = defineJob({
      name: 'child',
      data: z.number(),
      handle(n) {
        runs.push(n);
        if (n === 2 && isBroken) throw new PermanentError('broken');
        return n;
      },
    });
    const parent = defineJob({
      name: 'parent',
      keep: '1h',
      handle: (_, { step }) => step.all('all', child, [1, 2, 3]),
    });
    const { queue, drain } = await openQueue(kind, { jobs: [parent, child] });
    const id = await queue.push(parent);
    await drain();
    expect(await queue.find(id)).toMatchObject({
      state: 'failed',
      error: { name: 'JobFailedError', message: expect.stringMatching(/step 'all'.*broken/) },
    });
    expect(await queue.retry('all')).toBe(2);
    await drain();
    isBroken = false;
    await queue.retry(id);
    await drain();
    expect(await queue.result(id)).toEqual([1, 2, 3]);
    expect(runs).toEqual([1, 2, 3, 2, 2]);
  });

  test('a retried parent says that it waits for the children that run again', async () => {
    const child = defineJob({
      name: 'child',
      queue: 'children',
      data: z.number(),
      handle(n) {
        if (n === 2) throw new PermanentError('broken');
      },
    });
    const parent = defineJob({ name: 'parent', handle: (_, { step }) => step.all('all', child, [1, 2, 3]) });
    const { queue } = await openQueue(kind, { jobs: [parent, child] });
    const id = await queue.push(parent);
    await queue.work({ queues: ['default', 'children'], stopWhenEmpty: true });
    expect(await queue.retry(id)).toBe(1);
    await queue.work({ queues: ['default'], stopWhenEmpty: true });
    expect(await queue.find(id)).toMatchObject({
      state: 'waiting',
      waitingOn: { kind: 'children', step: 'all', ended: 2, total: 3 },
    });
  });

  test('retrying a child does not change the path of a parent that has dealt with its failure', async () => {
    const events: string[] = [];
    let isBroken = true;
    const charge = defineJob({
      name: 'charge',
      handle() {
        if (isBroken) throw new PermanentError('declined');
      },
    });
    const parent = defineJob({
      name: 'parent',
      async handle(_, { step }) {
        const next = await step.call('charge', charge).then(
          () => 'ship',
          () => 'release',
        );
        await step.run(next, () => events.push(next));
        await step.waitFor('close');
      },
    });
    const { queue, drain, stateOf } = await openQueue(kind, { jobs: [parent, charge] });
    const id = await queue.push(parent);
    await drain();
    isBroken = false;
    expect(await queue.retry('all')).toBe(1);
    await drain();
    await queue.signal(id, 'close');
    await drain();
    expect([events, await stateOf(id)]).toEqual([['release'], 'gone']);
  });

  test('a cancelled and forgotten child is reported, and cancelling a parent cancels its children', async () => {
    const idle = defineJob({ name: 'idle', queue: 'idle', data: z.number() });
    const parent = defineJob({
      name: 'parent',
      keep: '1h',
      handle: async (_, { step }) =>
        (await step.allSettled('all', idle, [1])).map(
          (each) => each.status === 'rejected' && each.reason instanceof JobFailedError && each.reason.reason,
        ),
    });
    const { queue, drain } = await openQueue(kind, { jobs: [parent] });
    const [first, second] = await queue.pushMany(parent, [{}, {}]);
    await drain();
    const children = await queue.jobs({ queue: 'idle' });
    await queue.cancel(children[0].id);
    await queue.forget(children[0].id);
    await queue.cancel(second);
    await drain();
    expect(await queue.result(first)).toEqual(['cancelled']);
    expect(await queue.find(children[1].id)).toMatchObject({ state: 'cancelled', reason: 'cancelled' });
  });

  test('tries count afresh after each finished step, and a pause is seen by no catch', async () => {
    const events: string[] = [];
    const failOnce = (name: string) => {
      if (events.push(name) && events.filter((each) => each === name).length === 1) throw new Error(name);
    };
    const job = defineJob({
      name: 'job',
      retry: { tries: 2 },
      async handle(_, { step }) {
        for (const name of ['a', 'b', 'c']) await step.run(name, () => failOnce(name));
        await step
          .waitFor('never')
          .catch(() => events.push('caught'))
          .finally(() => events.push('finally'));
      },
    });
    let unwound = 0;
    const { queue, drain, stateOf } = await openQueue(kind, {
      jobs: [job],
      middleware: (_, next) => next().finally(() => unwound++),
    });
    const id = await queue.push(job);
    await drain();
    expect(events).toEqual(['a', 'a', 'b', 'b', 'c', 'c']);
    expect([await stateOf(id), unwound]).toEqual(['waiting', 4]);
  });

  test('a try lasts until the step beside one that threw has finished', async () => {
    const events: string[] = [];
    const { open, opened } = latch();
    const job = defineJob({
      name: 'job',
      handle: (_, { step }) =>
        Promise.all([
          step.run('charge', () => (events.push('charge'), opened)),
          step.run('flaky', () => {
            if (events.push('flaky') === 2) throw new Error('once');
          }),
        ]),
    });
    const marker = defineJob({ name: 'marker', handle: () => void events.push('marker') });
    const { queue, work } = await openQueue(kind, { jobs: [job, marker] });
    await queue.push(job);
    work(5);
    await expect.poll(() => events).toContain('flaky');
    // A retry would be ahead of it in the queue.
    await queue.push(marker);
    await expect.poll(() => events).toContain('marker');
    open();
    await expect.poll(() => queue.counts()).toEqual({});
    expect(events).toEqual(['charge', 'flaky', 'marker', 'flaky']);
  });

  test('no step starts after another branch has thrown', async () => {
    const started: string[] = [];
    const { open, opened } = latch();
    const job = defineJob({
      name: 'job',
      handle: (_, { step }) =>
        Promise.all([
          step
            .run('reserve', () => (open(), step.run('inner', () => started.push('inner'))))
            .then(() => step.run('charge', () => started.push('charge'))),
          opened.then(() => Promise.reject(new PermanentError('fraud'))),
        ]),
    });
    const { queue, drain, stateOf } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    await drain();
    expect([started, await stateOf(id)]).toEqual([['inner'], 'failed']);
  });

  test('a step that the timeout cut short is not kept, and a middleware has no steps', async () => {
    const job = defineJob({
      name: 'job',
      timeout: '500ms',
      keep: '1h',
      handle: (_, { step, signal, job }) =>
        step.run('work', () => (job.attempt > 1 ? 'whole' : aborted(signal).catch(() => 'half'))),
    });
    const refusals: string[] = [];
    const { queue, drain } = await openQueue(kind, {
      jobs: [job],
      middleware: async (context, next) => {
        await (async () => Reflect.get(context, 'step'))().catch(({ message }) => refusals.push(message));
        return next();
      },
    });
    const id = await queue.push(job);
    await drain();
    expect([await queue.result(id), refusals[0]]).toEqual(['whole', expect.stringContaining('no steps')]);
  });

  test('no step starts after the timeout', async () => {
    const started: string[] = [];
    const timedOut = latch();
    const job = defineJob({
      name: 'job',
      timeout: '20ms',
      retry: { tries: 1 },
      async handle(_, { step }) {
        // Timers fire in order, and this one leaves the signal unread.
        setTimeout(timedOut.open, 25);
        await step.run('slow', () => timedOut.opened);
        await step.run('next', () => started.push('next')).catch(() => started.push('caught'));
      },
    });
    const { queue, drain } = await openQueue(kind, { jobs: [job] });
    const id = await queue.push(job);
    await drain();
    expect([started, (await queue.find(id))?.reason]).toEqual([[], 'timed-out']);
  });

  test('a shutdown between steps costs no try, and a step that it cut short is not kept', async () => {
    const events: string[] = [];
    const stopped = latch();
    const deaf = defineJob({
      name: 'deaf',
      retry: { tries: 1 },
      async handle(_, { step }) {
        await step.run('first', () => (events.push('first'), stopped.opened));
        await step.run('second', () => events.push('second'));
      },
    });
    const heeding = defineJob({
      name: 'heeding',
      handle: (_, { step, signal, job }) =>
        step.run('long', async () => {
          events.push('long');
          if (job.attempt === 1) await aborted(signal).catch(() => stopped.open());
        }),
    });
    const { queue, another, work, drain } = await openQueue(kind, { jobs: [deaf, heeding] });
    await Promise.all([queue.push(deaf), queue.push(heeding)]);
    const machine = another();
    work(2, machine);
    await expect.poll(() => events.length).toBe(2);
    await machine.close();
    expect(events.splice(0).sort()).toEqual(['first', 'long']);
    await drain();
    expect([events.sort(), await queue.counts()]).toEqual([['long', 'second'], {}]);
  });

  test('a mistake in a step fails the job with the name of the step, past any catch', async () => {
    const mistakes: Record<string, (step: Step) => Promise<unknown>> = {
      'comes twice': (step) => step.run('x', () => 1).then(() => step.run('x', () => 2)),
      'are raced': (step) => Promise.race([step.waitFor('x'), step.sleep('y', '1ms')]),
      'in the middle of step': (step) =>
        step.run('outer', () => Promise.resolve().then(() => step.sleep('x', '1s'))),
      'result.at is a Date': (step) => step.run('x', () => ({ at: new Date() })),
      'larger than maxDataSize': (step) => step.run('x', () => 'x'.repeat(2000)),
      'double: data': (step) => step.call('x', double, 'one' as never),
      'now step.sleep': (step) =>
        deployed
          ? step.sleep('x', '1s')
          : step.run('x', () => (deployed = true)).then(() => step.sleep('y', '500ms')),
    };
    let deployed = false;
    const job = defineJob({
      name: 'job',
      data: unchecked<string>(),
      handle: (which, { step }) => mistakes[which](step).catch(() => {}),
    });
    const { queue, work } = await openQueue(kind, { jobs: [job], maxDataSize: 1000 });
    work();
    for (const which of Object.keys(mistakes)) {
      const id = await queue.push(job, which);
      await expect
        .poll(() => queue.find(id))
        .toMatchObject({
          state: 'failed',
          attempts: 1,
          error: { message: expect.stringMatching(new RegExp(`steps? 'x'.*${which}`)) },
        });
    }
  });
});
