import { AsyncLocalStorage } from 'node:async_hooks';

interface EnclosingStep {
  replay: object;
  name: string;
  /** Ends it with this error, since its work waits for an inner step that will never settle. */
  abandon: (error: Error) => void;
}

const enclosing = new AsyncLocalStorage<EnclosingStep>();
let working = 0;

/** Runs the work of a `step.run` so that a step inside it can tell. */
export async function insideStep<Result>(
  replay: object,
  name: string,
  work: () => Result,
): Promise<Awaited<Result>> {
  working++;
  try {
    return await new Promise<Awaited<Result>>((resolve, abandon) => {
      Promise.resolve(enclosing.run({ replay, name, abandon }, work)).then(resolve, abandon);
    });
  } finally {
    // While it is on, every promise in the process pays for it.
    if (--working === 0) enclosing.disable();
  }
}

export function repeatedStep(where: string): string {
  return `${where} comes twice. Give each step its own name, such as one with an index.`;
}

export function enclosingStep(replay: object): EnclosingStep | undefined {
  const step = enclosing.getStore();
  return step?.replay === replay ? step : undefined;
}

/**
 * Tells when two steps are raced, which no replay could repeat: by then both have finished. A race
 * gives the same native resolve function to each of its promises, and nothing else does.
 */
export class RaceWatch {
  readonly #steps = new WeakMap<object, string>();
  readonly #onRace: (first: string, second: string) => void;

  constructor(onRace: (first: string, second: string) => void) {
    this.#onRace = onRace;
  }

  watch<Result>(name: string, promise: Promise<Result>): Promise<Result> {
    const then: Promise<Result>['then'] = (onValue, onError) => {
      if (onValue?.name === '' && String(onValue).includes('[native code]')) {
        const rival = this.#steps.get(onValue);
        if (rival !== undefined) this.#onRace(rival, name);
        this.#steps.set(onValue, name);
      }
      return Promise.prototype.then.call(promise, onValue, onError) as never;
    };
    return Object.defineProperty(promise, 'then', { value: then });
  }
}
