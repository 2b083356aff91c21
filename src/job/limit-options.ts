// The options of a definition that decide when its jobs may start.
import { duration, positiveDuration } from '../support/duration.js';
import * as read from '../support/options.js';

export type DataFunction = (data: unknown) => unknown;

/** A rate or concurrency limit once checked. */
export interface Limit {
  option: 'concurrency' | 'rateLimit';
  /** Tells it from the definition's other limits of its kind: its name, or its place among those without one. */
  id: string | number;
  /** Names it in a message, as in `rateLimit[1]`. */
  path: string;
  name?: string | undefined;
  max: number | DataFunction;
  key?: DataFunction | undefined;
  per?: number | undefined;
  cost?: number | DataFunction | undefined;
  ordered?: boolean | undefined;
}

const MOST_LIMITS = 10;
const LARGEST_BATCH = 5000;
const [LEAST_WEIGHT, MOST_WEIGHT] = [0.01, 1000];

export const positiveNumber: read.Reader<number> = (value, where) =>
  typeof value === 'number' && value > 0 && value < Infinity
    ? value
    : read.refuse(where, value, 'Give a number above 0.');

export const weight: read.Reader<number> = (value, where) =>
  typeof value === 'number' && value >= LEAST_WEIGHT && value <= MOST_WEIGHT
    ? value
    : read.refuse(where, value, `Give a number from ${LEAST_WEIGHT} to ${MOST_WEIGHT}.`);

const key = read.callback<DataFunction>();

function orFunction(reader: read.Reader<number>): read.Reader<number | DataFunction> {
  return (value, where) => (typeof value === 'function' ? (value as DataFunction) : reader(value, where));
}

function limits(
  option: Limit['option'],
  readOne: read.Reader<Omit<Limit, 'option' | 'id' | 'path'>>,
): read.Reader<Limit[]> {
  return (value, where) => {
    if (Array.isArray(value) && (value.length === 0 || value.length > MOST_LIMITS))
      read.refuse(
        `${where}: the number of limits`,
        value.length,
        `Give from 1 to ${MOST_LIMITS}, or leave ${option} out.`,
      );
    const list = Array.isArray(value) ? read.listOf(readOne)(value, where) : [readOne(value, where)];
    const repeated = list.find(
      ({ name }, index) => name !== undefined && index > list.findIndex((other) => other.name === name),
    );
    if (repeated) read.refuse(`${where}: a name that comes twice`, repeated.name, 'Give each limit its own.');
    let unnamed = 0;
    return list.map((limit, index) => {
      const place = Array.isArray(value) ? `[${index}]` : '';
      const { cost, max } = limit;
      if (typeof cost === 'number' && typeof max === 'number' && cost > max)
        read.refuse(
          `${where}${place}.cost`,
          cost,
          `No job could start under a max of ${max}. Lower it, or raise max.`,
        );
      return { ...limit, option, path: option + place, id: limit.name ?? unnamed++ };
    });
  };
}

const shared = { max: orFunction(read.positiveCount), key, name: read.text };

export const LIMIT_OPTIONS = {
  rateLimit: limits(
    'rateLimit',
    read.object({ ...shared, per: positiveDuration, cost: orFunction(positiveNumber) }, ['max', 'per']),
  ),
  concurrency: limits('concurrency', read.object({ ...shared, ordered: read.boolean }, ['max'])),
  fair: read.object({ key, weight: orFunction(weight) }, ['key']),
  batch: read.object({ size: read.wholeNumber(1, LARGEST_BATCH), wait: duration, key }, ['size']),
};
