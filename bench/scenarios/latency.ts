import { openContender } from '../contenders/contender.ts';
import { Roll } from '../harness/jobs.ts';
import { median, type Figures, type Trial } from '../harness/model.ts';
import { runProcess } from '../harness/processes.ts';
import { now, profiled } from '../harness/timing.ts';

/** From a push in another process to the start of its handler in this one. */
export async function measure(trial: Trial): Promise<Figures> {
  const [warmUp, measured] = trial.smoke ? [0, 2] : [9, 31];
  const contender = await openContender(trial);
  if (trial.options.beside) await (await import('../contenders/drayq.ts')).surround(trial);
  const count = warmUp + measured;
  const roll = new Roll(count);
  const waits: number[] = [];
  await contender.work(10, (payload) => {
    if (payload.n >= warmUp) waits.push(now() - Number(payload.text));
    roll.tick(payload);
  });
  await profiled(trial, () => Promise.all([runProcess('trickle', { ...trial, count }), roll.complete]));
  return { median: median(waits), worst: Math.max(...waits) };
}
