import Database from 'better-sqlite3';
import { better, defineQueue, defineWorker, JobStatus } from 'plainjob';
import type { Trial } from '../harness/model.ts';
import { JOB, silentLogger as logger, sqlitePath, type Contender } from './contender.ts';

export async function open({ url }: Trial): Promise<Contender> {
  const queue = defineQueue({ connection: better(new Database(sqlitePath(url))), logger });
  return {
    push: (payload) => queue.add(JOB, payload),
    pushMany: (payloads) => queue.addMany(JOB, payloads),
    // A worker runs one job at a time, so concurrency is a number of workers.
    async work(concurrency, handle) {
      const workers = Array.from({ length: concurrency }, () =>
        defineWorker(JOB, async (job) => handle(JSON.parse(job.data)), { queue, logger }),
      );
      for (const worker of workers) void worker.start();
      return () => Promise.all(workers.map((worker) => worker.stop()));
    },
    unfinished: async () =>
      queue.countJobs({ status: JobStatus.Pending }) + queue.countJobs({ status: JobStatus.Processing }),
  };
}
