import { setImmediate as nextTurn } from 'node:timers/promises';
import { StoreUnavailableError } from 'drayq';
import type { Store } from 'drayq/store';

/** The store, across a network, whose calls fail while `isDown` holds. Closing it leaves the store open. */
export function lineTo(store: Store, isDown: (method: string) => boolean): Store {
  return new Proxy(store, {
    get(_, name: string) {
      const member = Reflect.get(store, name);
      if (typeof member !== 'function') return member;
      if (name === 'close') return async () => {};
      if (name === 'watch' || name === 'configure') return member.bind(store);
      return async (...args: unknown[]) => {
        await nextTurn();
        if (isDown(name)) throw new StoreUnavailableError('Down.');
        return member.apply(store, args);
      };
    },
  });
}
