import { Cron } from 'croner';
import { defineJob, PermanentError, unchecked } from 'drayq';
import { createTestQueue } from 'drayq/testing';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { canonicalJson, toPlainJson } from '../../src/job/plain-json.ts';
import { Dispatcher } from '../../src/features/limits/dispatcher.ts';
import { writerFor } from '../../src/features/writer.ts';
import { RateWindow } from '../../src/features/limits/rate-window.ts';
import { cronTicks, intervalTicks, lastTick } from '../../src/job/schedule/ticks.ts';
import { duration, formatDuration } from '../../src/support/duration.ts';
import { DrayqError } from '../../src/support/errors.ts';
import { idInSeries, indexInSeries, newId } from '../../src/support/ids.ts';
import { range } from '../support/queues.ts';

fc.configureGlobal({ seed: 20300101, numRuns: 200 });

test('every spelling of a duration means the same', () => {
  fc.assert(
    fc.property(fc.nat(500), fc.nat(23), fc.nat(59), (days, hours, seconds) => {
      const spellings = [
        `${days}d ${hours}h ${seconds}s`,
        ` ${days} Days ${hours} hours ${seconds} secs `,
        `P${days}DT${hours}H${seconds}S`,
        { days, hours, seconds },
      ];
      for (const spelling of spellings)
        expect(duration(spelling, 'it')).toBe(((days * 24 + hours) * 3600 + seconds) * 1000);
      expect(duration(formatDuration(days * 86_400_000 + hours * 3_600_000), 'it')).toBe(
        (days * 24 + hours) * 3_600_000,
      );
    }),
  );
});

test('anything is either a duration or refused with a message', () => {
  fc.assert(
    fc.property(
      fc.oneof(
        fc.anything(),
        fc.stringMatching(/^[-0-9.eEPTsmhdw ]{1,8}$/),
        fc.record({ seconds: fc.double() }),
      ),
      (value) => {
        let milliseconds;
        try {
          milliseconds = duration(value, 'it');
        } catch (error) {
          return error instanceof DrayqError;
        }
        return Number.isSafeInteger(milliseconds) && milliseconds >= 0;
      },
    ),
  );
});

test('a value that is accepted as plain JSON comes back the same', () => {
  const values = fc.anything({
    withDate: true,
    withMap: true,
    withBigInt: true,
    withSparseArray: true,
    withBoxedValues: true,
    stringUnit: 'binary',
  });
  fc.assert(
    fc.property(
      values.filter((value) => value !== undefined),
      (value) => {
        let text;
        try {
          ({ text } = toPlainJson(value, 1e6, 'it'));
        } catch (error) {
          return error instanceof DrayqError;
        }
        const same = (a, b) =>
          typeof a === 'object' && a
            ? Object.keys(a).every((key) => same(a[key], b[key])) && a.constructor === b.constructor
            : a === b;
        return same(value, JSON.parse(text)) && canonicalJson(value) === canonicalJson(JSON.parse(text));
      },
    ),
  );
});

test('ids are unique and in order, also past the end of their counter', () => {
  const ids = range(200_000).map(newId);
  expect(ids.every((id, index) => index === 0 || ids[index - 1] < id)).toBe(true);
  fc.assert(fc.property(fc.nat(5_000_000), (index) => indexInSeries(idInSeries(ids[0], index)) === index));
});

test('a daily time fires once on each local day, in zones with odd clock changes', () => {
  const changes = [
    ['Europe/Paris', '2030-03-31'],
    ['America/New_York', '2030-11-03'],
    ['Australia/Lord_Howe', '2030-10-06'],
    ['Australia/Lord_Howe', '2030-04-07'],
    ['America/Santiago', '2030-09-08'],
    ['America/Havana', '2030-11-03'],
  ];
  fc.assert(
    fc.property(fc.constantFrom(...changes), fc.nat(4), fc.nat(59), ([timeZone, day], hour, minute) => {
      const next = cronTicks(`${minute} ${hour} * * *`, timeZone);
      const days = [];
      for (let tick = next(Date.parse(day) - 3 * 86_400_000); days.length < 6; tick = next(tick)) {
        days.push(Date.parse(new Date(tick).toLocaleDateString('sv', { timeZone })) / 86_400_000);
      }
      expect(days).toEqual(range(6).map((n) => days[0] + n));
    }),
    { numRuns: 60 },
  );
});

test('a pattern that leaves out only midnight fires once at a repeated time', () => {
  const next = cronTicks('0 1-23 * * *', 'Europe/Paris');
  expect(next(Date.parse('2030-10-27T00:00Z'))).toBe(Date.parse('2030-10-27T02:00Z'));
});

test.each(['2030-03-31T15:00Z', '2030-10-26T12:00Z'])(
  'a tick at %s, hours from a clock change, is found without a search',
  (time) => {
    const next = cronTicks('* * * * * *', 'Europe/Paris');
    const matches = vi.spyOn(Cron.prototype, 'nextRun');
    onTestFinished(() => matches.mockRestore());
    expect(next(Date.parse(time))).toBe(Date.parse(time) + 1000);
    expect(matches.mock.calls.length).toBe(1);
  },
);

test('the last tick of a span is found', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1e6 }), fc.nat(1e9), fc.nat(1e9), (every, after, span) => {
      const last = Math.floor((after + span) / every) * every;
      return lastTick(intervalTicks(every), after, after + span) === (last > after ? last : undefined);
    }),
  );
});

test('a large window stays small, never lets too many through, and loses under 2% of the rate', () => {
  const rule = { option: 'rateLimit', key: 'r:x', max: 1000, per: 10_000 };
  const starts: number[] = [];
  let stored: string | null = null;
  for (let now = 1; now < 50_000; now += 7) {
    const window = new RateWindow('x', stored, now);
    if (window.opening(rule, 0) === now) {
      window.grant('grant', rule);
      starts.push(now);
    }
    window.confirm('grant', 1, now);
    stored = window.changes()[0]?.value ?? stored;
  }
  expect(starts.every((time, index) => index < rule.max || time - starts[index - rule.max] >= rule.per)).toBe(
    true,
  );
  expect(starts.length).toBeGreaterThan(4900);
  expect(stored!.length).toBeLessThan(4000);
});

test('starts that happen late, and are confirmed later, still fit the window', () => {
  const ask = fc.record({ after: fc.nat(30), late: fc.nat(20), unconfirmed: fc.nat(50) });
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 5 }),
      fc.array(ask, { minLength: 40, maxLength: 80 }),
      (max, asks) => {
        const rule = { option: 'rateLimit', key: 'r:x', max, per: 100 };
        const granted: { start: number; confirmAt: number }[] = [];
        let [now, stored] = [1000, null as string | null];
        for (const { after, late, unconfirmed } of asks) {
          now += after;
          const window = new RateWindow('x', stored, now);
          granted.forEach(
            ({ start, confirmAt }, id) => confirmAt <= now && window.confirm(`${id}`, 1, start),
          );
          const opening = window.opening(rule, 0);
          if (opening <= now) {
            window.grant(`${granted.length}`, rule);
            granted.push({ start: opening + late, confirmAt: opening + late + unconfirmed });
          }
          stored = window.changes()[0]?.value ?? stored;
        }
        const starts = granted.map(({ start }) => start).sort((a, b) => a - b);
        return starts.every((time, index) => index < max || time - starts[index - max] >= rule.per);
      },
    ),
  );
});

test('the window and the concurrency bound hold over random pushes, failures and crashes', async () => {
  const push = fc.record({
    key: fc.constantFrom('a', 'b', 'c'),
    fate: fc.constantFrom('ok', 'throw', 'fatal', 'snooze'),
    delay: fc.constantFrom(0, 0, 7),
  });
  const action = fc.oneof(
    { weight: 4, arbitrary: push },
    fc.constantFrom('drain', 'crash', 'cancel'),
    fc.integer({ min: 1, max: 15 }),
  );
  await fc.assert(
    fc.asyncProperty(
      fc.array(action, { minLength: 20, maxLength: 60 }),
      fc.integer({ min: 1, max: 4 }),
      fc.integer({ min: 1, max: 2 }),
      async (actions, rate, width) => {
        const starts: number[] = [];
        const running = { a: 0, b: 0, c: 0 };
        const seen = new Set<string>();
        let most = 0;
        const job = defineJob({
          name: 'job',
          data: unchecked<{ key: 'a' | 'b' | 'c'; fate: string }>(),
          rateLimit: { max: rate, per: '10s' },
          concurrency: { max: width, key: ({ key }) => key },
          async handle({ key, fate }, { job, snooze }) {
            starts.push(queue.now().getTime());
            most = Math.max(most, ++running[key]);
            await new Promise(setImmediate);
            running[key]--;
            if (seen.has(job.id) || !seen.add(job.id) || fate === 'ok') return;
            if (fate === 'snooze') return snooze('3s');
            throw fate === 'fatal' ? new PermanentError('no') : new Error('again');
          },
        });
        const queue = createTestQueue({ jobs: [job], concurrency: 6, backoff: '2s' });
        const { store } = queue.backend;
        const ids: string[] = [];
        for (const each of actions) {
          if (each === 'drain') await queue.drain();
          else if (each === 'cancel') await queue.cancel(ids.at(-2) ?? 'none');
          else if (each === 'crash')
            await writerFor(store, admitting()).write([], {
              worker: 'dead',
              queues: ['default'],
              limit: 2,
              lease: 5000,
            });
          else if (typeof each === 'number') await queue.advance({ seconds: each });
          else ids.push(await queue.later({ seconds: each.delay }, job, { key: each.key, fate: each.fate }));
        }
        for (let round = 0; round < 3 * ids.length + 20; round++)
          await queue.advance('10s').then(() => queue.drain());

        expect(most).toBeLessThanOrEqual(width);
        expect(starts.every((time, index) => index < rate || time - starts[index - rate] >= 10_000)).toBe(
          true,
        );
        await queue.forget('all');
        await queue.advance('1w');
        expect(await store.counts()).toEqual(new Map());
        expect((await store.read({ groups: [{ group: '$permits', prefix: '' }] })).groups).toEqual([
          new Map(),
        ]);
      },
    ),
    { numRuns: 25 },
  );
});

function admitting() {
  const dispatcher = new Dispatcher();
  dispatcher.nextTake.hasCandidates = true;
  return dispatcher;
}
