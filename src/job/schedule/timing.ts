import { remembering } from '../../support/collections.js';
import { formatDuration } from '../../support/duration.js';
import { cronTicks, intervalTicks, type Ticks } from './ticks.js';

/** When an entry ticks, in a form that can be stored. */
export type Timing = { cron: string; timezone: string } | { every: number };

const PATTERNS_REMEMBERED = 2000;
const ANSWERS_REMEMBERED = 64;

/** Many entries share a pattern, and those that fall due together ask it the same questions. */
const patternTicks = remembering(PATTERNS_REMEMBERED, (text: string) => {
  const [cron, timezone] = JSON.parse(text) as [string, string];
  return remembering(ANSWERS_REMEMBERED, cronTicks(cron, timezone));
});

export function ticksOf(timing: Timing): Ticks {
  return 'every' in timing
    ? intervalTicks(timing.every)
    : patternTicks(JSON.stringify([timing.cron, timing.timezone]));
}

/** In words, such as `every 5s`. */
export function describeTiming(timing: Timing): string {
  return 'every' in timing
    ? `every ${formatDuration(timing.every, Infinity)}`
    : `${timing.cron} (${timing.timezone})`;
}
