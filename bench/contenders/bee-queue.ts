import BeeQueue from 'bee-queue';
import type { Trial } from '../harness/model.ts';
import { QUEUE, type Contender, type Payload } from './contender.ts';

export async function open({ url }: Trial): Promise<Contender> {
  const settings = {
    redis: { url },
    getEvents: false,
    sendEvents: false,
    storeJobs: false,
    removeOnSuccess: true,
  };
  const queue = await new BeeQueue<Payload>(QUEUE, { ...settings, isWorker: false }).ready();
  return {
    push: (payload) => queue.createJob(payload).save(),
    pushMany: (payloads) => queue.saveAll(payloads.map((payload) => queue.createJob(payload))),
    async work(concurrency, handle) {
      const worker = new BeeQueue<Payload>(QUEUE, settings);
      worker.process(concurrency, async (job) => handle(job.data));
      return () => worker.close();
    },
    async unfinished() {
      const { waiting, active } = await queue.checkHealth();
      return waiting + active;
    },
  };
}
