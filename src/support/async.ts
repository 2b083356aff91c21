export type MaybePromise<Value> = Value | Promise<Value>;

const LONGEST_TIMER = 2 ** 31 - 1;

export function isPromise<Value>(value: MaybePromise<Value>): value is Promise<Value> {
  return typeof (value as Promise<Value> | undefined)?.then === 'function';
}

/** Goes on at once where there is nothing to wait for, which hot paths and synchronous transactions need. */
export function andThen<Value, Next>(
  value: MaybePromise<Value>,
  next: (value: Value) => MaybePromise<Next>,
): MaybePromise<Next> {
  return isPromise(value) ? value.then(next) : next(value);
}

/** Maps in order, and stays synchronous unless an item is not. */
export function mapInOrder<Item, Result>(
  items: readonly Item[],
  map: (item: Item, index: number) => MaybePromise<Result>,
): MaybePromise<Result[]> {
  const results: Result[] = [];
  const finishLater = async (first: Promise<Result>): Promise<Result[]> => {
    results.push(await first);
    for (let index = results.length; index < items.length; index++)
      results.push(await map(items[index]!, index));
    return results;
  };
  for (let index = 0; index < items.length; index++) {
    const result = map(items[index]!, index);
    if (isPromise(result)) return finishLater(result);
    results.push(result);
  }
  return results;
}

/** A timer of any length; setTimeout alone fires at once past 24 days. Returns what cancels it. */
export function startTimer(delay: number, fire: () => void, keepsAlive = true): () => void {
  let timer: NodeJS.Timeout;
  const arm = (left: number): void => {
    timer =
      left > LONGEST_TIMER ? setTimeout(arm, LONGEST_TIMER, left - LONGEST_TIMER) : setTimeout(fire, left);
    if (!keepsAlive) timer.unref();
  };
  arm(delay);
  return () => clearTimeout(timer);
}

/** Whether the promise settled in time. */
export function settlesWithin(delay: number, promise: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = startTimer(delay, () => resolve(false));
    const settled = (): void => {
      cancel();
      resolve(true);
    };
    promise.then(settled, settled);
  });
}

export function never(): Promise<never> {
  return new Promise(() => {});
}

export interface Deferred<Value = void> {
  promise: Promise<Value>;
  resolve(value: Value): void;
  reject(error: unknown): void;
}

export function deferred<Value = void>(): Deferred<Value> {
  const parts = {} as Deferred<Value>;
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
}

/** Lets one loop sleep until it is called for. A wake while it is awake ends its next sleep at once. */
export class Sleeper {
  #isWoken = false;
  #endSleep: (() => void) | undefined;

  readonly wake = (): void => {
    this.#isWoken = true;
    this.#endSleep?.();
  };

  async sleep(longest: number): Promise<void> {
    if (!this.#isWoken) {
      let cancel!: () => void;
      await new Promise<void>((resolve) => {
        this.#endSleep = resolve;
        cancel = startTimer(longest, resolve);
      });
      cancel();
      this.#endSleep = undefined;
    }
    this.#isWoken = false;
  }
}

export function* chunks<Item>(items: readonly Item[], size: number): Generator<Item[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}
