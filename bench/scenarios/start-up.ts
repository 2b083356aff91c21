import { open } from '../contenders/drayq.ts';
import { CONFIG, startCli } from '../harness/cli.ts';
import { median, type Figures, type Trial } from '../harness/model.ts';
import { timeOf } from '../harness/timing.ts';

export async function measure(trial: Trial): Promise<Figures> {
  await open(trial);
  async function timeCommand(...args: string[]): Promise<number> {
    const times: number[] = [];
    while (times.length < (trial.smoke ? 1 : 3)) times.push(await timeOf(() => startCli(trial, args).ended));
    return median(times);
  }
  return {
    help: await timeCommand('--help'),
    status: await timeCommand('status', ...CONFIG),
    work: await timeCommand('work', '--stop-when-empty', ...CONFIG),
  };
}
