import { StoreUnavailableError } from 'drayq';
import type { Store } from 'drayq/store';

/** The store, as a process sees it whose calls fail while `isDown` holds. Closing it leaves the store open. */
export function lineTo(store: Store, isDown: (method: string) => boolean): Store {
  return new Proxy(store, {
    get(_, name: string) {
      const member = Reflect.get(store, name);
      if (typeof member !== 'function') return member;
      if (name === 'close') return async () => {};
      return (...args: unknown[]) =>
        name !== 'watch' && isDown(name)
          ? Promise.reject(new StoreUnavailableError('Down.'))
          : member.apply(store, args);
    },
  });
}
