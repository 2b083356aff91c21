// An application can hold two copies of drayq (ESM and CommonJS), so errors are told apart by a
// registered symbol rather than by their class.
const KINDS = Symbol.for('drayq.errorKinds');

/** Lets `instanceof` recognise an error that another copy of drayq made. */
export function brand(errorClass: abstract new (...args: never[]) => Error, name: string): void {
  const prototype = errorClass.prototype as { [KINDS]?: string[] };
  Object.defineProperties(prototype, {
    name: { value: name, writable: true, configurable: true },
    [KINDS]: { value: [...(prototype[KINDS] ?? []), name] },
  });
  Object.defineProperty(errorClass, Symbol.hasInstance, {
    value(this: unknown, value: typeof prototype | null | undefined): boolean {
      if (this !== errorClass) return Function.prototype[Symbol.hasInstance].call(this, value);
      return value?.[KINDS]?.includes(name) ?? false;
    },
  });
}

/** A mistake or condition whose message names the cause and the fix. */
export class DrayqError extends Error {
  static {
    brand(this, 'DrayqError');
  }
}

/** The store could not be reached or did not answer. A write that was under way may or may not have happened. */
export class StoreUnavailableError extends DrayqError {
  static {
    brand(this, 'StoreUnavailableError');
  }
}

/** The store has no room for new jobs, and wrote nothing. It has again once workers have caught up. */
export class StoreFullError extends StoreUnavailableError {
  static {
    brand(this, 'StoreFullError');
  }
}

/** The database cannot store a text as it is, so to write the same again is no use. */
export class UnstorableError extends DrayqError {
  static {
    brand(this, 'UnstorableError');
  }
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
