import { expect, test } from 'vitest';
import { StoreClock } from '../../src/worker/runtime/store-clock.ts';

/** A clock that has had a prompt answer, 100 ms after the process began. */
function syncedClock() {
  const process = { elapsed: 100 };
  const clock = new StoreClock(() => process.elapsed);
  clock.sync(5100, 100);
  return { process, clock };
}

test("a slower answer does not set the store's time back", () => {
  const { process, clock } = syncedClock();
  process.elapsed = 120;
  expect(clock.now()).toBe(5120);
  clock.sync(5105, 104);
  expect(clock.now()).toBe(5120);
  process.elapsed = 150;
  expect(clock.now()).toBe(5135);
});

test('a store whose clock is set back is followed at its next answer', () => {
  const { clock } = syncedClock();
  expect(clock.now()).toBe(5100);
  clock.sync(2000, 100);
  expect(clock.now()).toBe(2000);
});
