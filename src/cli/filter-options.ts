import type { Command } from 'commander';
import { FILTER_FIELDS, type Filter } from '../features/steering/filter.js';
import { DrayqError } from '../support/errors.js';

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
