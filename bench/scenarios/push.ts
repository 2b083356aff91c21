import { openContender } from '../contenders/contender.ts';
import { payloadMaker, payloads } from '../harness/jobs.ts';
import type { Figures, Trial } from '../harness/model.ts';
import { meterServer } from '../harness/server-cpu.ts';
import {
  cpuMicroseconds,
  expectCount,
  MEASURED_MS,
  perSecond,
  profiled,
  scaled,
  timeOf,
  WARM_UP_MS,
} from '../harness/timing.ts';

/** `concurrency` callers, each of which awaits one push after another. */
export async function measure(trial: Trial): Promise<Figures> {
  const { concurrency = 1, batch } = trial.options;
  const contender = await openContender(trial);
  const make = payloadMaker(trial);
  const size = batch ? scaled(trial, batch) : 1;
  let pushed = 0;

  async function pushFor(milliseconds: number): Promise<Figures> {
    const [before, serverCpu, cpuBefore] = [pushed, meterServer(trial), cpuMicroseconds()];
    const end = performance.now() + scaled(trial, milliseconds);
    async function caller(): Promise<void> {
      do {
        const first = pushed;
        pushed += size;
        await (batch ? contender.pushMany(payloads(make, size, first)) : contender.push(make(first)));
      } while (performance.now() < end);
    }
    const time = await timeOf(() => Promise.all(Array.from({ length: concurrency }, caller)));
    const jobs = pushed - before;
    const cpuPerJob = (cpuMicroseconds() - cpuBefore) / jobs;
    return {
      rate: perSecond(jobs, time),
      jobs,
      cpuPerJob,
      ...(trial.serverPid && { serverCpu: serverCpu() / jobs }),
    };
  }

  await pushFor(WARM_UP_MS);
  const figures = await profiled(trial, () => pushFor(MEASURED_MS));
  if (trial.contender !== 'driver') expectCount('stored jobs', await contender.unfinished(), pushed);
  return figures;
}
