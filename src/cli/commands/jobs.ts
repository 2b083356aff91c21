import type { Command } from 'commander';
import type { StoreQueue } from '../../client/queue.js';
import type { Filter } from '../../features/steering/filter.js';
import { messageWithRootCause } from '../../job/failure.js';
import type { JobInfo, JobQuery } from '../../job/queue.js';
import { wholeNumber } from '../../support/options.js';
import { cut } from '../../support/text.js';
import { warnOfUnknownNames, withFilterOptions } from '../filter-options.js';
import { print, printJson, printTable, relativeTime, warn } from '../output.js';
import { JSON_OPTION, redactingInspector, withQueue, type JsonOption } from '../project.js';

type Options = JsonOption & Filter & Pick<JobQuery, 'limit' | 'after'>;

interface Table {
  header: string[];
  row(job: JobInfo): string[];
  empty: string;
}

const ANY_JOBS: Table = {
  header: ['ID', 'QUEUE', 'JOB', 'STATE', 'WHEN', 'TAGS'],
  row: ({ id, queue, job, state, endedAt, dueAt, tags }) => [
    ...[id, queue, job, state],
    relativeTime(endedAt ?? dueAt),
    cut(tags.join(' '), 100),
  ],
  empty: 'No jobs.',
};

const FAILED_JOBS: Table = {
  header: ['ID', 'QUEUE', 'JOB', 'WHEN', 'WHY'],
  row: ({ id, queue, job, endedAt, reason, error }) => [
    ...[id, queue, job],
    relativeTime(endedAt!),
    cut(`${reason}: ${error && messageWithRootCause(error)}`, 100),
  ],
  empty: 'No failed jobs.',
};

export function addJobs(program: Command): void {
  withPaging(withFilterOptions(program.command('jobs')))
    .description('list jobs, by state and then in their order')
    .action(withQueue((queue, options: Options) => list(queue, options, ANY_JOBS)));
  withPaging(withFilterOptions(program.command('failed'), ['tag', 'job', 'queue']))
    .description('list failed jobs, oldest first')
    .action(
      withQueue((queue, options: Options) => list(queue, { ...options, state: 'failed' }, FAILED_JOBS)),
    );
}

function withPaging(command: Command): Command {
  return command
    .option('--limit <count>', 'at most this many', (value) => wholeNumber(1, 10_000)(value, '--limit'), 50)
    .option('--after <cursor>', 'go on after this job, given by its cursor or id')
    .option(...JSON_OPTION);
}

async function list(queue: StoreQueue, { json, ...query }: Options, table: Table): Promise<void> {
  const jobs = await redactingInspector(queue).jobs(query);
  if (json) printJson(jobs);
  else if (jobs.length === 0) print(table.empty);
  else
    printTable(
      table.header,
      jobs.map((job) => table.row(job)),
    );
  if (jobs.length === 0) await warnOfUnknownNames(queue, query);
  if (jobs.length === query.limit) warn(`There may be more. Go on with: --after ${jobs.at(-1)!.cursor}`);
}
