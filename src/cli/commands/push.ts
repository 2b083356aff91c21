import { buffer } from 'node:stream/consumers';
import type { Command } from 'commander';
import { duplicateNotice, outcomeOf } from '../../client/push-outcome.js';
import { loadJobs } from '../../config/load-jobs.js';
import type { Job } from '../../job/job.js';
import { priority } from '../../job/spec.js';
import { tag } from '../../job/tags.js';
import { when, type When } from '../../support/duration.js';
import { DrayqError } from '../../support/errors.js';
import { name as readName } from '../../support/options.js';
import { show, suggest } from '../../support/text.js';
import { decodeUtf8 } from '../../support/utf8.js';
import { parseData } from '../json-data.js';
import { print, printJson, warn } from '../output.js';
import { JSON_OPTION, refuseStoreInMemory, withQueue, type JsonOption } from '../project.js';

interface Options extends JsonOption {
  queue?: string;
  delay?: When;
  priority?: number;
  tag?: string[];
}

export function addPush(program: Command): void {
  program
    .command('push')
    .description('push a job, and print its id')
    .argument('<job>', "the job's name")
    .argument('[json]', 'its data, or - to read that from standard input')
    .option('--queue <name>', 'push to this queue', (value) => readName(value, '--queue'))
    .option('--delay <when>', 'let it fall due later, such as 10m or 2027-03-01T09:00Z', (value) =>
      when(value, '--delay'),
    )
    .option('--priority <number>', 'higher starts first', (value) => priority(value, '--priority'))
    .option('--tag <tag>', 'add a tag; may be repeated', (value, tags: string[] = []) => [
      ...tags,
      tag(value, '--tag'),
    ])
    .option(...JSON_OPTION)
    .action(
      withQueue(async (queue, name: string, json: string | undefined, options: Options) => {
        refuseStoreInMemory(queue);
        const jobs = await loadJobs(queue.backend.settings);
        const job = jobs.get(name) as Job<unknown> | undefined;
        if (!job)
          throw new DrayqError(
            `The config has no job named ${show(name)}. ${suggest(name, [...jobs.keys()])}`,
          );
        const text = json === '-' ? decodeUtf8(await buffer(process.stdin), `${name}: standard input`) : json;
        const data = text === undefined ? undefined : parseData(text, `${name}: data`);
        const pusher = options.queue === undefined ? queue : queue.on(options.queue);
        const { delay = 0, dueAt = null } = options.delay ?? {};
        const wait = dueAt === null ? { milliseconds: delay } : new Date(dueAt);
        const pushed = await outcomeOf(() =>
          pusher.later(wait, job, data, { priority: options.priority, tags: options.tag }),
        );
        if (options.json) return printJson(pushed);
        print(pushed.id);
        if (pushed.isDuplicate) warn(duplicateNotice(pushed.id));
      }),
    );
}
