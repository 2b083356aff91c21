import { setTimeout as sleep } from 'node:timers/promises';
import { openContender } from '../contenders/contender.ts';
import { fill, Roll } from '../harness/jobs.ts';
import type { Figures, Trial } from '../harness/model.ts';
import { cpuMicroseconds, profiled, scaled, timeOf } from '../harness/timing.ts';

export async function measure(trial: Trial): Promise<Figures> {
  const contender = await openContender(trial);
  const roll = new Roll(1);
  await fill(trial, contender, 1);
  await contender.work(10, roll.tick);
  await roll.complete;
  await sleep(scaled(trial, 1000));
  const before = cpuMicroseconds();
  const time = await profiled(trial, () => timeOf(() => sleep(scaled(trial, 3000))));
  return { percent: ((cpuMicroseconds() - before) / 1000 / time) * 100 };
}
