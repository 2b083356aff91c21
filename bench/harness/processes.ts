import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { Figures, Trial } from './model.ts';

function timeLimit({ smoke, options }: Trial): number {
  return !smoke && (options.beside || options.jobs) ? 300_000 : 45_000;
}

/** Runs a file of processes/ to its end, and answers with what it sent. */
export async function runProcess<Input extends Trial>(name: string, input: Input): Promise<Figures> {
  const child = fork(join(import.meta.dirname, `../dist/${name}.js`), [JSON.stringify(input)], {
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    execArgv: ['--no-warnings'],
    timeout: timeLimit(input),
    killSignal: 'SIGKILL',
  });
  let errors = '';
  let figures: Figures | undefined;
  child.stderr!.on('data', (chunk) => (errors = (errors + chunk).slice(-3000)));
  child.on('message', (message) => (figures = message as Figures));
  const [code, signal] = await once(child, 'close');
  if (!figures)
    throw new Error(
      `${errors}The process ${child.killed ? 'ran out of time' : `ended with ${signal ?? code}`}.`,
    );
  return figures;
}

/** The other end of `runProcess`. It exits without tidying up, since the database is thrown away. */
export async function serve<Input>(task: (input: Input) => Promise<Figures>): Promise<void> {
  process.on('disconnect', () => process.exit(1));
  const figures = await task(JSON.parse(process.argv[2]!));
  process.send!(figures, () => process.exit(0));
}
