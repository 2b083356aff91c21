import { Queue, Worker } from 'groupmq';
import { Redis } from 'ioredis';
import { KEYS } from '../harness/jobs.ts';
import type { Trial } from '../harness/model.ts';
import { QUEUE, type Contender, type Payload } from './contender.ts';

export async function open({ url }: Trial): Promise<Contender> {
  const redis = new Redis(url, { maxRetriesPerRequest: null });
  const queue = new Queue<Payload>({ redis, namespace: QUEUE, keepCompleted: 0, autoBatch: { size: 100 } });
  const push = (data: Payload): Promise<unknown> => queue.add({ groupId: String(data.n % KEYS), data });
  return {
    push,
    pushMany: (payloads) => Promise.all(payloads.map(push)),
    async work(concurrency, handle) {
      const worker = new Worker<Payload>({ queue, concurrency, handler: async (job) => handle(job.data) });
      return () => worker.close(0);
    },
    unfinished: async () => (await queue.getActiveCount()) + (await queue.getWaitingCount()),
    isSettled: async () => (await queue.getActiveCount()) === 0,
  };
}
