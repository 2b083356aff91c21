import { text } from 'node:stream/consumers';
import type { Command } from 'commander';
import { loadJobs } from '../../config/registry.js';
import type { Job } from '../../job/definition.js';
import { priority } from '../../job/spec.js';
import { duration } from '../../support/duration.js';
import { DrayqError, messageOf } from '../../support/errors.js';
import { name as readName } from '../../support/options.js';
import { show, suggest } from '../../support/text.js';
import { print, printJson } from '../output.js';
import { JSON_OPTION, withQueue, type JsonOption } from '../project.js';

interface Options extends JsonOption {
  queue?: string;
  delay?: number;
  priority?: number;
}

export function addPush(program: Command): void {
  program
    .command('push')
    .description('push a job, and print its id')
    .argument('<job>', "the job's name")
    .argument('[json]', 'its data, or - to read that from standard input')
    .option('--queue <name>', 'push to this queue', (value) => readName(value, '--queue'))
    .option('--delay <duration>', 'let it fall due later, such as 10m', (value) => duration(value, '--delay'))
    .option('--priority <number>', 'higher starts first', (value) => priority(value, '--priority'))
    .option(...JSON_OPTION)
    .action(
      withQueue(async (queue, name: string, json: string | undefined, options: Options) => {
        const jobs = await loadJobs(queue.backend.settings);
        const job = jobs.get(name) as Job<unknown> | undefined;
        if (!job)
          throw new DrayqError(
            `The config has no job named ${show(name)}. ${suggest(name, [...jobs.keys()])}`,
          );
        const data = parse(name, json === '-' ? await text(process.stdin) : json);
        const pusher = options.queue === undefined ? queue : queue.on(options.queue);
        const id = await pusher.later({ milliseconds: options.delay ?? 0 }, job, data, {
          priority: options.priority,
        });
        if (options.json) printJson({ id });
        else print(id);
      }),
    );
}

function parse(job: string, json: string | undefined): unknown {
  try {
    return json === undefined ? undefined : JSON.parse(json.trim());
  } catch (error) {
    throw new DrayqError(
      `${job}: data is not JSON (${messageOf(error)}). Quote it for your shell, as in '{"name":"Ada"}'.`,
    );
  }
}
