import type { Contender } from '../contenders/contender.ts';
import { Roll } from './jobs.ts';
import type { Figures, Trial } from './model.ts';
import { meterServer } from './server-cpu.ts';
import { cpuMicroseconds, MEASURED_MS, now, perSecond, until, WARM_UP_MS } from './timing.ts';

export interface Drained extends Figures {
  jobs: number;
  rate: number;
}

const MOST_BYTES = 200e6;

/** Works off the jobs that are stored, timed from the first start until the store has the last outcome. */
export async function drainStored(
  trial: Trial,
  contender: Contender,
  { jobs, others = 0, onJob }: { jobs: number; others?: number; onJob?: (n: number) => void },
): Promise<Drained> {
  const roll = new Roll(jobs);
  const [cpuBefore, serverCpu] = [cpuMicroseconds(), meterServer(trial)];
  const stop = await contender.work(
    trial.options.concurrency ?? 100,
    onJob ? (payload) => (onJob(payload.n), roll.tick(payload)) : roll.tick,
  );
  await roll.complete;
  await until(contender.isSettled ?? (async () => (await contender.unfinished()) === others));
  const rate = perSecond(jobs, now() - roll.firstAt);
  const cpuPerJob = (cpuMicroseconds() - cpuBefore) / jobs;
  const server = trial.serverPid && { serverCpu: serverCpu() / jobs };
  await stop();
  return { rate, jobs, cpuPerJob, ...server };
}

/** Warms up with growing rounds, then sizes the measured round from the rate that they reached. */
export async function sizedRounds(
  { smoke, options: { concurrency = 100, bytes = 100, keys = 0 } }: Trial,
  round: (jobs: number, isMeasured: boolean) => Promise<Drained>,
): Promise<Drained> {
  if (smoke) return round(20, true);
  const most = MOST_BYTES / bytes;
  let jobs = Math.max(100, concurrency);
  let rate = 0;
  for (let spent = 0; spent < WARM_UP_MS; jobs *= 3) {
    ({ rate } = await round(Math.min(jobs, most), false));
    spent += (Math.min(jobs, most) / rate) * 1000;
  }
  // Every key and slot gets a second job, or none would have to wait for a turn.
  const fewest = 2 * Math.max(keys, concurrency);
  const sizedFor = (speed: number): number =>
    Math.min(most, Math.max(fewest, Math.ceil((speed * MEASURED_MS) / 1000 / concurrency) * concurrency));
  const first = await round(sizedFor(rate), true);
  // A cold warm-up can understate the rate. The short round that follows is then more warm-up.
  return sizedFor(first.rate) > 2 * first.jobs ? round(sizedFor(first.rate), true) : first;
}
