import type { Command } from 'commander';
import type { StoreQueue } from '../client/queue.js';
import { selectGroups } from '../config/groups.js';
import { jobsAtHand } from '../config/jobs-at-hand.js';
import { FILTER_FIELDS, type Filter } from '../features/steering/filter.js';
import { queueNames } from '../features/steering/listing.js';
import { onFailedName } from '../job/on-failed.js';
import { DrayqError } from '../support/errors.js';
import { show, suggest } from '../support/text.js';
import { warn } from './output.js';

const MEANINGS: Record<keyof Filter, [argument: string, description: string]> = {
  tag: ['tag', 'only jobs with this tag'],
  job: ['name', 'only jobs of this name'],
  queue: ['name', 'only in this queue'],
  state: ['state', 'only in this state'],
};

const FIELDS = Object.keys(MEANINGS) as (keyof Filter)[];

export function withFilterOptions(command: Command, fields: readonly (keyof Filter)[] = FIELDS): Command {
  for (const field of fields) {
    const [argument, description] = MEANINGS[field];
    command.option(`--${field} <${argument}>`, description, (value: string, earlier: unknown) => {
      // Letting the last one win would act on other jobs than were meant.
      if (earlier !== undefined) throw new DrayqError(`--${field} is given twice. Give it once.`);
      return FILTER_FIELDS[field](value, `--${field}`);
    });
  }
  return command;
}

function filterOf(options: Filter): Filter {
  return Object.fromEntries(FIELDS.flatMap((field) => (options[field] ? [[field, options[field]]] : [])));
}

/** What a steering command acts on: one job, or those of its options. */
export function targetOf(verb: string, id: string | undefined, options: Filter, hint = ''): string | Filter {
  const filter = filterOf(options);
  const hasFilter = Object.keys(filter).length > 0;
  if (id === 'all' && (verb === 'retry' || verb === 'forget')) return { state: 'failed', ...filter };
  if (id !== 'all' && (id === undefined ? hasFilter : !hasFilter)) return id ?? filter;
  throw new DrayqError(
    `${verb}: give either a job's id, or one or more of --tag, --job, --queue and --state.${hint}`,
  );
}

/** A misspelled name is no error, since the store may have jobs that this config lacks. It only matches nothing. */
export async function warnOfUnknownNames({ backend }: StoreQueue, { job, queue }: Filter): Promise<void> {
  const { settings, store } = backend;
  const jobs = typeof settings.jobs === 'function' ? [] : [...jobsAtHand(settings).keys()];
  if (
    job !== undefined &&
    jobs.length > 0 &&
    !jobs.some((name) => job === name || job === onFailedName(name))
  )
    warn(`The config has no job named ${show(job)}. ${suggest(job, jobs)}`);
  if (queue === undefined) return;
  const served = selectGroups(settings, {}).flatMap(({ queues }) => queues);
  const queues = [...new Set([...served, ...(await queueNames(store))])];
  if (!queues.includes(queue))
    warn(`No supervisor names ${queue}, and it has no jobs. ${suggest(queue, queues)}`);
}
