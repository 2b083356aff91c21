import { createQueue, defineJob } from 'drayq';
import { z } from 'zod';
import { open } from '../contenders/drayq.ts';
import type { Figures, Trial } from '../harness/model.ts';
import { expectCount, profiled, scaled, timeOf } from '../harness/timing.ts';

/** The time of one job that calls another, again and again. */
export async function measure(trial: Trial): Promise<Figures> {
  await open(trial);
  let finished: (total: number) => void;
  const addOne = defineJob({ name: 'add-one', data: z.number(), handle: (total) => total + 1 });
  const chain = defineJob({
    name: 'chain',
    data: z.number(),
    async handle(calls, { step }) {
      let total = 0;
      for (let call = 0; call < calls; call++) total = await step.call(`call ${call}`, addOne, total);
      finished(total);
    },
  });
  const queue = createQueue({ store: trial.url, jobs: [chain, addOne] });
  void queue.work();

  const timeChain = (calls: number): Promise<number> =>
    timeOf(async () => {
      const total = new Promise<number>((resolve) => (finished = resolve));
      await queue.push(chain, calls);
      expectCount('calls', await total, calls);
    });
  await timeChain(scaled(trial, 100));
  await timeChain(scaled(trial, 100));
  return {
    hundred: await timeChain(scaled(trial, 100)),
    thousand: await profiled(trial, () => timeChain(scaled(trial, 1000))),
  };
}
