import { createQueue, type Config } from 'drayq';
import type { Exchange, Store } from 'drayq/store';
import { onTestFinished } from 'vitest';
import { recordingLogger } from './queues.ts';

const never = new Promise<never>(() => {});

/** A worker in this process that can die as the store would see it: silent from one moment to the next. */
export function mortalWorker(store: Store, config: Config) {
  const leaseNames = new Set<string>();
  const calls = new Set<Promise<unknown>>();
  let isDead = false;

  const line = new Proxy(store, {
    get(_, name) {
      const member = Reflect.get(store, name);
      if (typeof member !== 'function') return member;
      // Other workers share the store.
      if (name === 'close') return async () => {};
      return (...args: Partial<Exchange>[]) => {
        if (isDead) return never;
        if (args[0]?.take) leaseNames.add(args[0].take.worker);
        const answer = member.apply(store, args);
        if (!(answer instanceof Promise)) return answer;
        calls.add(answer);
        return answer.finally(() => (calls.delete(answer), isDead && never));
      };
    },
  });
  const queue = createQueue({ logger: recordingLogger(), grace: 0, ...config, store: line });
  void queue.work();
  const stop = async () => void (isDead || (await queue.close()));
  onTestFinished(stop);

  return {
    stop,
    isDead: () => isDead,
    /** What it has sent still arrives, and then its leases lapse. */
    async kill() {
      isDead = true;
      await Promise.allSettled(calls);
      for (const worker of leaseNames) await store.renew({ worker, lease: 0 });
    },
  };
}
