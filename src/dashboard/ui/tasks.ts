import type { Acted, JobAction, JobSelection, Matching, ScheduleAction } from '../protocol.js';
import { capitalised, number, plural } from './format.js';
import type { Params } from './route.js';
import { load, post } from './server.js';

/** Tells how far some work has come. The work stops once this answers false. */
export type Report = (progress: string) => boolean;

export interface Proposal {
  question: string;
  consequence: string;
  /** A text that the operator has to give. */
  input?: { label: string; initial: string };
  /** Answers with what it did. Missing if there is nothing to do. */
  run?(report: Report, input: string): Promise<string>;
}

/** What a button offers to do. */
export interface Task {
  verb: string;
  /** Works out exactly what would be done, before the operator is asked. */
  propose(report: Report): Proposal | Promise<Proposal>;
}

/** They go in the URL, and proxies commonly allow it 8 KiB. */
const IDS_AT_ONCE = 150;

const JOB_ACTIONS = {
  retry: {
    past: 'Retried',
    consequence: 'A retried job is due at once, with all of its tries. Its failed children are retried too.',
  },
  forget: { past: 'Forgot', consequence: 'A forgotten job is deleted with its data and errors, for good.' },
  run: {
    past: 'Brought forward',
    consequence: 'A job that is brought forward is due at once. Its limits still apply.',
  },
  cancel: {
    past: 'Cancelled',
    consequence: 'A cancelled job and its children are stopped. They can be retried for a week.',
  },
};

export function actionsFor(state: string): JobAction[] {
  if (state === 'failed' || state === 'cancelled') return ['retry', 'forget'];
  if (state === 'delayed') return ['run', 'cancel'];
  return state === 'completed' ? [] : ['cancel'];
}

function jobProposal(action: JobAction, what: string, ids: string[], counted: Params = {}): Proposal {
  const { past, consequence } = JOB_ACTIONS[action];
  return {
    question: `${capitalised(action)} ${what}?`,
    consequence,
    async run(report) {
      let [sent, done, duplicates] = [0, 0, 0];
      do {
        const some = ids.slice(sent, sent + IDS_AT_ONCE);
        const acted = await post<Acted>(action, { ...counted, ids: some.join() });
        sent += some.length;
        done += acted.done;
        duplicates += acted.duplicates;
      } while (sent < ids.length && report(`${past} ${number(done)} of ${number(ids.length)}…`));
      const movedOn = sent - done - duplicates;
      return [
        `${past} ${plural(done, 'job')}.`,
        duplicates > 0 && `Left ${number(duplicates)}: another job holds the same unique key.`,
        movedOn > 0 && `${number(movedOn)} had changed meanwhile.`,
        sent < ids.length && `Stopped before the other ${number(ids.length - sent)}.`,
      ]
        .filter(Boolean)
        .join(' ');
    },
  };
}

export function jobTask(action: JobAction, what: string, ids: string[]): Task {
  return { verb: action, propose: () => jobProposal(action, what, ids) };
}

function describe({ state, queue, tag, job, search, group }: JobSelection, amount: number): string {
  const parts = [
    job && `named ${job}`,
    tag && `tagged ${tag}`,
    queue && `in ${queue}`,
    group && 'with this error',
    search && `matching “${search}”`,
  ];
  return [plural(amount, `${state} job`), ...parts].filter(Boolean).join(' ');
}

/** Counts the selected jobs afresh, and acts on just those. */
export function selectionTask(action: JobAction, selection: JobSelection, error?: string): Task {
  return {
    verb: action,
    async propose(report) {
      const ids = new Set<string>();
      let slice: Matching | undefined;
      do {
        slice = await load('matching', { ...selection, after: slice?.next, began: slice?.began });
        for (const id of slice.ids) ids.add(id);
      } while (slice.next && report(`Counted ${number(ids.size)} so far…`));
      if (ids.size === 0)
        return { question: `Nothing to ${action}`, consequence: 'No job matches any more.' };
      const counted = { state: selection.state, began: slice.began };
      const proposal = jobProposal(action, describe(selection, ids.size), [...ids], counted);
      return error ? { ...proposal, consequence: `${error}\n\n${proposal.consequence}` } : proposal;
    },
  };
}

/** It goes in a header, to which the same limit applies as to a URL. */
const LONGEST_SIGNAL = 6000;

export function signalTask(id: string, name: string): Task {
  return {
    verb: 'send',
    propose: () => ({
      question: `Send the signal ${name}?`,
      consequence: 'The job goes on with this value. A signal cannot be taken back.',
      input: { label: 'Value, as JSON', initial: 'true' },
      async run(_report, input) {
        const value = encodeURIComponent(input);
        if (value.length > LONGEST_SIGNAL)
          throw new Error('The value is too long. Send it with queue.signal.');
        await post('signal', { id, name }, { 'x-drayq-value': value });
        return `Sent the signal ${name}.`;
      },
    }),
  };
}

export function queueTask(action: 'pause' | 'resume', queues: string[]): Task {
  const what = queues.length === 1 ? queues[0] : plural(queues.length, 'queue');
  const past = `${capitalised(action)}d`;
  return {
    verb: action,
    propose: () => ({
      question: `${capitalised(action)} ${what}?`,
      consequence:
        action === 'pause'
          ? 'Running jobs finish and pushes are still stored, but no job starts until you resume.'
          : 'Workers start taking jobs again.',
      async run(report) {
        let done = 0;
        do await post(action, { queue: queues[done++] });
        while (done < queues.length && report(`${past} ${done} of ${what}…`));
        return done < queues.length ? `${past} ${done} of ${what}.` : `${past} ${what}.`;
      },
    }),
  };
}

const SCHEDULE_ACTIONS = {
  run: { past: 'Pushed', consequence: 'Its job is pushed now. Its next run stays as it is.' },
  pause: { past: 'Paused', consequence: 'It pushes no job until you resume it.' },
  resume: { past: 'Resumed', consequence: 'It goes on with its next run. Missed runs are not made up.' },
};

export function scheduleTask(action: ScheduleAction, id: string, name: string): Task {
  const { past, consequence } = SCHEDULE_ACTIONS[action];
  return {
    verb: action,
    propose: () => ({
      question: `${capitalised(action)} ${name}?`,
      consequence,
      run: () =>
        post<{ notice?: string }>(`schedule/${action}`, { id }).then(
          ({ notice }) => notice ?? `${past} ${name}.`,
        ),
    }),
  };
}
