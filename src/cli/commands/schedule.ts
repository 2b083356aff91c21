import type { Command } from 'commander';
import { duplicateNotice, outcomeOf } from '../../client/push-outcome.js';
import { redactorFor } from '../../config/redactor.js';
import { listSchedules } from '../../features/schedule/listing.js';
import { Scheduler } from '../../features/schedule/scheduler.js';
import { noSuchSchedule, readPage } from '../../features/schedule/schedules.js';
import type { ScheduleInfo } from '../../job/schedule/schedules.js';
import { DrayqError } from '../../support/errors.js';
import { show, suggest } from '../../support/text.js';
import { print, printJson, printTable, relativeTime } from '../output.js';
import { JSON_OPTION, refuseStoreInMemory, withQueue, type JsonOption } from '../project.js';

interface ListOptions extends JsonOption {
  limit: string;
  after?: string;
}

const CHANGES = [
  ['pause', "stop an entry's ticks", 'Paused'],
  ['resume', 'go on with a paused entry, from its next tick', 'Resumed'],
  ['remove', 'remove an entry that was set at run time', 'Removed'],
] as const;

export function addSchedule(program: Command): void {
  const schedule = program
    .command('schedule')
    .description('list the schedules, or pause, resume, run or remove one');

  schedule
    .command('list', { isDefault: true })
    .description('list the entries, each with its next and last run')
    .option('--limit <count>', 'how many to list', '1000')
    .option('--after <id>', 'go on after this entry')
    .option(...JSON_OPTION)
    // As the default, it also gets a command that is misspelled or follows an option.
    .allowExcessArguments()
    .hook('preAction', ({ args: [word] }) => {
      const names = schedule.commands.map((command) => command.name());
      if (word !== undefined)
        throw new DrayqError(
          `schedule: ${show(word)} is no command, or does not come first. ${suggest(word, names)}`,
        );
    })
    .action(
      withQueue(async ({ backend }, { json, limit, after }: ListOptions) => {
        await new Scheduler(backend).check();
        const entries = await listSchedules(backend, {
          ...readPage({ limit, after }, 'schedule:'),
          redact: redactorFor(backend.settings),
        });
        if (json) return printJson(entries);
        if (entries.length === 0) return print(after ? 'There are no more.' : 'Nothing is scheduled.');
        printTable(
          ['ID', 'JOB', 'QUEUE', 'WHEN', 'NEXT RUN', 'LAST RUN', 'LAST OUTCOME'],
          entries.map((entry) => [
            entry.id,
            entry.job,
            entry.queue,
            entry.timing,
            nextRun(entry),
            entry.lastAt ? relativeTime(entry.lastAt) : 'none',
            entry.lastOutcome ?? 'none',
          ]),
        );
        if (entries.length === Number(limit)) print('', 'There may be more. Give the last id to --after.');
      }),
    );

  for (const [change, description, done] of CHANGES) {
    schedule
      .command(`${change} <id>`)
      .description(description)
      .action(
        withQueue(async ({ schedules }, id: string) => {
          if (!(await schedules[change](id))) throw noSuchSchedule(id);
          print(`${done} ${id}.`);
        }),
      );
  }

  schedule
    .command('run <id>')
    .description("push an entry's job now")
    .option(...JSON_OPTION)
    .action(
      withQueue(async (queue, id: string, { json }: JsonOption) => {
        refuseStoreInMemory(queue);
        const pushed = await outcomeOf(() => queue.schedules.runNow(id));
        if (json) printJson(pushed);
        else print(pushed.isDuplicate ? duplicateNotice(pushed.id) : `Pushed job ${pushed.id}.`);
      }),
    );
}

function nextRun({ isPaused, nextAt }: ScheduleInfo): string {
  if (isPaused) return 'paused';
  return nextAt ? `${nextAt.toISOString()} (${relativeTime(nextAt)})` : 'never';
}
