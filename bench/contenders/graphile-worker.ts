import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import pg from 'pg';
import type { Trial } from '../harness/model.ts';
import { JOB, type Contender, type Payload } from './contender.ts';

export async function open({ url }: Trial, tuning: GraphileConfig.WorkerOptions = {}): Promise<Contender> {
  // One pool for all rounds, so that the warm-up opens its connections.
  const pgPool = new pg.Pool({ connectionString: url, max: 25 });
  const shared = { pgPool, logger: new Logger(() => () => {}) };
  const utils = await makeWorkerUtils(shared);
  await utils.migrate();
  return {
    push: (payload) => utils.addJob(JOB, payload),
    pushMany: (payloads) => utils.addJobs(payloads.map((payload) => ({ identifier: JOB, payload }))),
    async work(concurrency, handle) {
      const runner = await run({
        ...shared,
        concurrency,
        noHandleSignals: true,
        crontab: '',
        taskList: { [JOB]: async (payload) => handle(payload as Payload) },
        preset: { worker: tuning },
      });
      return () => runner.stop();
    },
    async unfinished() {
      const { rows } = await utils.withPgClient((client) =>
        client.query('SELECT count(*) FROM graphile_worker._private_jobs'),
      );
      return Number(rows[0].count);
    },
  };
}
