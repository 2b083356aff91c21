import type { VNode } from 'preact';
import type { Status } from '../../protocol.js';
import { age, capitalised, number, plural, sum } from '../format.js';
import { ActionButton } from '../parts/actions.js';
import { ActivityCharts } from '../parts/activity.js';
import { Card, Empty, Heading, Loaded, Notice, QueueLinks } from '../parts/basics.js';
import { FailureList } from '../parts/failure-list.js';
import { QueueTable } from '../parts/queue-table.js';
import { minutesOf, Spans } from '../parts/spans.js';
import { link } from '../route.js';
import { useLive } from '../server.js';
import { countOf, queuesOf } from '../states.js';
import { queueTask } from '../tasks.js';
import type { PageProps } from './page.js';

const TOP_FAILURES = 3;
/** Workers move jobs on well within this. */
const USUAL_OUTBOX_WAIT = 5000;

export function Overview({ params: { queue, span }, status: live }: PageProps): VNode {
  const timeline = useLive('timeline', { minutes: minutesOf(span), queue });
  const failures = useLive('failures', { queue }).value;
  const groups = failures?.groups ?? [];
  const queues = queuesOf(live.value, queue);
  const names = (paused: boolean): string[] =>
    queues.filter((row) => row.paused === paused).map((row) => row.queue);
  const bulk = (action: 'pause' | 'resume', some: string[]): VNode | false =>
    queues.length > 1 && some.length > 0 && <ActionButton task={queueTask(action, some)} suffix="all" />;

  return (
    <>
      <Heading title={queue ? [<a href={link('overview', { span })}>Queues</a>, ' / ', queue] : 'Overview'}>
        <Spans page="overview" params={{ queue, span }} />
      </Heading>
      <Loaded live={live}>
        {(status) => (
          <>
            <Unserved status={status} queue={queue} />
            <Starved status={status} queue={queue} />
            <StuckOutbox wait={status.outboxWait ?? 0} />
            <Totals status={status} queue={queue} />
            {!live.error && <Loaded live={timeline}>{(value) => <ActivityCharts timeline={value} />}</Loaded>}
            <Card
              title={queue ? 'Queue' : 'Queues'}
              aside={
                <div class="controls">
                  {bulk('resume', names(true))}
                  {bulk('pause', names(false))}
                </div>
              }
            >
              {queues.length > 0 ? (
                <QueueTable status={status} queues={queues} timeline={timeline.value} />
              ) : (
                <Empty title="No jobs and no workers">
                  Push a job, or start workers with <code>drayq work</code>.
                </Empty>
              )}
            </Card>
          </>
        )}
      </Loaded>
      {groups.length > 0 && (
        <Card title="Most common failures" aside={<a href={link('failures')}>All failures</a>}>
          <FailureList groups={groups.slice(0, TOP_FAILURES)} partial={failures!.partial} queue={queue} />
        </Card>
      )}
    </>
  );
}

interface Scope {
  status: Status;
  queue: string | undefined;
}

function Unserved({ status, queue }: Scope): VNode | null {
  const rows = queuesOf(status, queue).filter(({ unserved, paused }) => unserved && !paused);
  if (rows.length === 0) return null;
  const jobs = sum(rows, ({ pending, delayed, waiting, running }) => pending + delayed + waiting + running);
  return (
    <Notice tone="warn">
      <span>
        No worker takes jobs from <QueueLinks names={rows.map((row) => row.queue)} />, so{' '}
        {plural(jobs, 'job')} will not run. Start one with <code>drayq work</code>, and check that a
        supervisor names the queue.
      </span>
    </Notice>
  );
}

function Starved({ status, queue }: Scope): VNode | null {
  const names = queuesOf(status, queue).flatMap((row) => (row.starved ? row.queue : []));
  if (names.length === 0) return null;
  return (
    <Notice tone="warn">
      <span>
        No job starts in <QueueLinks names={names} />, because the workers are busy with earlier queues. Add
        workers, or give the queue a supervisor of its own.
      </span>
    </Notice>
  );
}

function StuckOutbox({ wait }: { wait: number }): VNode | null {
  if (wait <= USUAL_OUTBOX_WAIT) return null;
  return (
    <Notice tone="warn">
      <span>
        Jobs have waited in the outbox for {age(wait)}, and are not counted here. Workers move them to the
        store, or log why they cannot.
      </span>
    </Notice>
  );
}

function Totals({ status, queue }: Scope): VNode {
  const oldest = Math.max(-1, ...queuesOf(status, queue).map(({ oldestDue }) => oldestDue ?? -1));
  const heldBack = Math.max(-1, ...queuesOf(status, queue).map(({ oldestHeldBack }) => oldestHeldBack ?? -1));
  const notes = {
    pending: oldest < 0 ? 'nothing is due' : `oldest due for ${age(oldest)}`,
    running: 'held by workers',
    delayed: 'due later',
    waiting: heldBack < 0 ? 'on a turn, batch or step' : `oldest on a limit for ${age(heldBack)}`,
    failed: 'given up on',
  };
  return (
    <div class="totals">
      {(Object.keys(notes) as (keyof typeof notes)[]).map((state) => {
        const count = countOf(status, state, queue);
        return (
          <a class="card" href={link('jobs', { state, queue })}>
            <span>{capitalised(state)}</span>
            <strong class={state === 'failed' && count ? 'text-bad' : ''}>
              {count === undefined ? '…' : number(count)}
            </strong>
            <small class="muted">{notes[state]}</small>
          </a>
        );
      })}
    </div>
  );
}
