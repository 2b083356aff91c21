import type { Command } from 'commander';
import { requestReload } from '../../supervisor/reload-requests.js';
import { DrayqError } from '../../support/errors.js';
import { count } from '../../support/text.js';
import { warnOfUnknownNames } from '../filter-options.js';
import { print, printJson } from '../output.js';
import { JSON_OPTION, withQueue, type JsonOption } from '../project.js';

/** Commands that steer workers through the store, and so on every machine. */
export function addSteering(program: Command): void {
  for (const [verb, description, done] of [
    ['pause', 'let no worker take jobs from a queue', 'Paused'],
    ['resume', 'let workers take jobs from a paused queue', 'Resumed'],
  ] as const) {
    program
      .command(verb)
      .description(description)
      .argument('<queue>')
      .option(...JSON_OPTION)
      .action(
        withQueue(async (queue, name: string, { json }: JsonOption) => {
          await queue[verb](name);
          if (json) printJson({ queue: name, paused: verb === 'pause' });
          else print(`${done} ${name}.`);
          await warnOfUnknownNames(queue, { queue: name });
        }),
      );
  }

  program
    .command('reload')
    .description('start workers on the new code; the old ones finish their jobs')
    .option(...JSON_OPTION)
    .action(
      withQueue(async ({ backend }, { json }: JsonOption) => {
        const parents = await requestReload(backend.storeFor('reload', 'records'));
        if (parents.length === 0)
          throw new DrayqError(
            'No drayq work with a parent runs on this store, so there is nothing to reload. Start one, or restart a --single worker.',
          );
        const failures = parents
          .filter(({ error }) => error)
          .map(({ host, pid, error }) => `${host} (pid ${pid}): ${error}`);
        if (json) printJson(parents.map(({ host, pid, error = null }) => ({ host, pid, error })));
        if (failures.length > 0)
          throw new DrayqError(
            `The reload failed on ${failures.join('\nand on ')}\nA parent that is not stopping keeps its old workers.`,
          );
        if (!json) print(`Reloaded ${count(parents.length, 'process tree')}.`);
      }),
    );
}
