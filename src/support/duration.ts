import { isoTime, looksLikeTime } from './iso-time.js';
import { isObject, refuse, type Reader } from './options.js';

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const WEEK = 7 * DAY;
export const LONGEST_DURATION = 5200 * WEEK;

// prettier-ignore
const UNITS = {
  ms: 1, msec: 1, msecs: 1, millisecond: 1, milliseconds: 1,
  s: SECOND, sec: SECOND, secs: SECOND, second: SECOND, seconds: SECOND,
  m: MINUTE, min: MINUTE, mins: MINUTE, minute: MINUTE, minutes: MINUTE,
  h: HOUR, hr: HOUR, hrs: HOUR, hour: HOUR, hours: HOUR,
  d: DAY, day: DAY, days: DAY,
  w: WEEK, week: WEEK, weeks: WEEK,
};

type Digit = '0' | '1' | '2' | '3' | '4' | '5' | '6' | '7' | '8' | '9';

/** The words of a text, which digits and spaces divide. */
type WordsOf<
  Text extends string,
  Word extends string = '',
  Found = never,
> = Text extends `${infer First}${infer Rest}`
  ? First extends Digit | '.' | ' '
    ? WordsOf<Rest, '', Found | Word>
    : WordsOf<Rest, `${Word}${First}`, Found>
  : Exclude<Found | Word, ''>;

/** The literal texts with an unknown unit, or none. ISO text, and text that the compiler cannot read, is checked at run time. */
type Misspelled<Text extends string> = Text extends `${'P' | 'p'}${string}` | `${number}-${string}`
  ? never
  : Record<never, never> extends Record<Text, true>
    ? never
    : Text extends `${number}`
      ? Exclude<Text, '0'>
      : [WordsOf<Lowercase<Text>>] extends [keyof typeof UNITS]
        ? never
        : Text;

/** Any text, unless one in the call is misspelled. The template keeps lists and objects out of the inference. */
type Spelled<Text extends string> = [Misspelled<Text>] extends [never]
  ? `${Text}` | (string & {})
  : Exclude<Text, Misspelled<Text>> | "a duration such as '10s', '5 minutes' or '1h 30m'";

/**
 * A length of time with its unit: `'250ms'`, `'5 minutes'`, `'1h 30m'`, `'P1D'` or `{ seconds: 10 }`.
 * `Text` is inferred from a call, so that a misspelled unit does not compile.
 */
export type Duration<Text extends string = string> =
  | 0
  | Spelled<Text>
  | Partial<Record<'weeks' | 'days' | 'hours' | 'minutes' | 'seconds' | 'milliseconds', number>>;

const AMOUNT = String.raw`(\d+(?:\.\d+)?)`;
const WORDS = new RegExp(String.raw`^(?:${AMOUNT}\s*[a-z]+\s*)+$`, 'i');
const ISO = new RegExp(
  `^P(?=.)(?:${AMOUNT}W)?(?:${AMOUNT}D)?(?:T(?=.)(?:${AMOUNT}H)?(?:${AMOUNT}M)?(?:${AMOUNT}S)?)?$`,
  'i',
);

/** In milliseconds. */
export const duration: Reader<number> = (value, where) => {
  if (value === 0 || value === '0') return 0;
  const bare = bareNumber(value);
  if (bare) refuse(where, value, `A duration needs its unit: write '${bare}s' or '${bare}ms'.`);
  const total = Math.round(typeof value === 'string' ? fromText(value.trim()) : fromParts(value));
  if (Number.isNaN(total)) {
    refuse(
      where,
      value,
      "Give a duration such as '250ms', '10s', '5 minutes', 'P1D' or { hours: 2 }. The largest unit is the week.",
    );
  }
  return total <= LONGEST_DURATION ? total : refuse(where, value, 'Give a duration of at most 5200 weeks.');
};

export const positiveDuration: Reader<number> = (value, where) =>
  duration(value, where) || refuse(where, value, 'Give a duration longer than 0.');

/** A time to wait, or the time to wait until. */
export type When = { delay: number; dueAt: null } | { delay: 0; dueAt: number };

/** Reads a duration, a Date, or ISO text with an offset. */
export const when: Reader<When> = (value, where) => {
  const isTimeText = typeof value === 'string' && looksLikeTime(value);
  if (!isTimeText && Object.prototype.toString.call(value) !== '[object Date]') {
    refuseTimestamp(value, where);
    return { delay: duration(value, where), dueAt: null };
  }
  const dueAt = isTimeText ? isoTime(value, where) : Number(value);
  const fits = dueAt >= Math.min(0, Date.now()) && dueAt <= Date.now() + LONGEST_DURATION;
  return fits
    ? { delay: 0, dueAt }
    : refuse(where, value, 'Give a valid date, after 1970 and within 5200 weeks.');
};

/** The advice to add a unit would turn a timestamp into a wait of decades. */
function refuseTimestamp(value: unknown, where: string): void {
  const number = Number(bareNumber(value));
  if (number < 1e9) return;
  // As milliseconds these are days or months, and as seconds since 1970 they are dates after 2001.
  const mayBeWait = number < 1e11;
  const iso = new Date(mayBeWait ? number * SECOND : number).toJSON();
  const date = mayBeWait ? `new Date(${number} * 1000)` : iso ? `new Date(${number})` : 'new Date(…)';
  const forWait = mayBeWait ? ` For a wait, write '${number}ms'.` : '';
  refuse(where, value, `For a time, write ${date}${iso ? ` or '${iso}'` : ''}.${forWait}`);
}

function bareNumber(value: unknown): string {
  const text = typeof value === 'number' || typeof value === 'string' ? String(value).trim() : '';
  return /^\d+(\.\d+)?$/.test(text) ? text : '';
}

function fromText(text: string): number {
  if (text.length > 100) return NaN;
  const iso = ISO.exec(text);
  if (iso) return sum([...'wdhms'].map((unit, index) => [unit, Number(iso[index + 1] ?? 0)]));
  // A lone capital M means months to some and minutes to others.
  if (!WORDS.test(text) || /\d\s*M(?![a-zA-Z])/.test(text)) return NaN;
  const parts = [...text.toLowerCase().matchAll(/([\d.]+)\s*([a-z]+)/g)];
  return sum(parts.map(([, amount, unit]) => [unit!, Number(amount)]));
}

function fromParts(value: unknown): number {
  const parts = isObject(value) ? Object.entries(value).filter(([, amount]) => amount !== undefined) : [];
  return parts.length > 0 ? sum(parts) : NaN;
}

function sum(parts: [unit: string, amount: unknown][]): number {
  let total = 0;
  for (const [unit, amount] of parts) {
    total += typeof amount === 'number' && amount >= 0 ? amount * UNITS[unit as keyof typeof UNITS] : NaN;
  }
  return total;
}

/** The largest units of a time in milliseconds, as in `1m 30s`. */
export function formatDuration(milliseconds: number, units = 2): string {
  const parts: string[] = [];
  let rest = Math.round(milliseconds);
  for (const unit of ['d', 'h', 'm', 's', 'ms'] as const) {
    const amount = Math.floor(rest / UNITS[unit]);
    rest -= amount * UNITS[unit];
    if (amount > 0 || parts.length > 0) parts.push(amount > 0 ? `${amount}${unit}` : '');
  }
  return parts.slice(0, units).filter(Boolean).join(' ') || '0s';
}
