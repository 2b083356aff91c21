import { randomBytes } from 'node:crypto';

const BASE = 36;
const COUNTER_LIMIT = BASE ** 3;
const ORIGIN_LENGTH = 10;
const PAIRS = Array.from({ length: BASE ** 2 }, (_, value) => value.toString(BASE).padStart(2, '0'));

let origin: string | undefined;
/** Below any time, so that the first id has one even under a fake clock that stands at 0 or before. */
let lastTime = -1;
let timeText = '';
let counter = 0;

/** A unique id. Ids sort by time, and strictly by creation within a process, even if its clock steps back. */
export function newId(): string {
  origin ??= randomBytes(8)
    .readBigUInt64BE()
    .toString(BASE)
    .padStart(ORIGIN_LENGTH, '0')
    .slice(-ORIGIN_LENGTH);
  const now = Math.max(0, Math.floor(Date.now()));
  if (now > lastTime || ++counter === COUNTER_LIMIT) {
    lastTime = Math.max(now, lastTime + 1);
    timeText = lastTime.toString(BASE).padStart(9, '0');
    counter = 0;
  }
  return timeText + PAIRS[Math.floor(counter / BASE)]! + PAIRS[counter % BASE]![1] + origin;
}

/** Ids in a series need not be kept: the series' own id and a count are enough. */
export function idInSeries(series: string, index: number): string {
  return `${series}.${index.toString(BASE).padStart(4, '0')}`;
}

export function indexInSeries(id: string): number {
  return parseInt(id.slice(id.lastIndexOf('.') + 1), BASE);
}

export function couldBeId(text: string): boolean {
  return /^[0-9a-z][0-9a-z.-]{0,63}$/.test(text);
}

/** Whether the process that made `other` also made the id, or its series. Their order is then that of their making. */
export function hasSameOrigin(id: string, other: string): boolean {
  return id.startsWith(other.slice(-ORIGIN_LENGTH), other.length - ORIGIN_LENGTH);
}

/** Whether this process made the id, or its series, after that one. */
export function isLaterOwnId(id: string, own: string): boolean {
  return id > own && hasSameOrigin(id, own);
}
