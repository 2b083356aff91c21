import type { Store } from './contract.js';

/** Whether a store's jobs end with its process: the memory store, or SQLite's `:memory:`. */
export function isInMemory({ description }: Store): boolean {
  return description.endsWith('memory:');
}
