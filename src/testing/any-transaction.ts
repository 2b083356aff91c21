import { recognise } from '../transactions/recognise.js';

/** Any object stands for a transaction in a test. What could be none is refused in production's words. */
export function checkTransaction(transaction: unknown, call: string): void {
  if (Object(transaction) !== transaction || transaction instanceof Promise) recognise(transaction, call);
}
