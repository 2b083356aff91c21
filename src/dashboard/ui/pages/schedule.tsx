import type { VNode } from 'preact';
import type { ScheduleRow } from '../../protocol.js';
import { moment } from '../format.js';
import { ActionButton } from '../parts/actions.js';
import { Badge, Card, Empty, Heading, Loaded, Notice, QueueLink, Time } from '../parts/basics.js';
import { Paging } from '../parts/paging.js';
import { link } from '../route.js';
import { useLive, type Sent } from '../server.js';
import { scheduleTask } from '../tasks.js';
import type { PageProps } from './page.js';

export function Schedule({ params: { after } }: PageProps): VNode {
  return (
    <>
      <Heading title="Schedule" />
      <Loaded live={useLive('schedule', { after })}>
        {({ entries, next, hasWorkers }) => (
          <>
            {!hasWorkers && entries.length > 0 && (
              <Notice tone="warn">
                <span>
                  No worker is running, so nothing here will run. Start one with <code>drayq work</code>.
                </span>
              </Notice>
            )}
            <Card>
              {entries.length > 0 ? (
                <Entries entries={entries} />
              ) : (
                <Empty title={after ? 'No more entries' : 'Nothing is scheduled'}>
                  Entries of the config's <code>schedule</code> and of <code>queue.schedules</code> appear
                  here.
                </Empty>
              )}
            </Card>
            <Paging page="schedule" after={after} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Entries({ entries }: { entries: Sent<ScheduleRow>[] }): VNode {
  return (
    <table class="schedule">
      <thead>
        <tr>
          <th>Job</th>
          <th>When</th>
          <th>Queue</th>
          <th>Last run</th>
          <th>Last outcome</th>
          <th class="number">Next</th>
          <th aria-label="Actions" />
        </tr>
      </thead>
      <tbody>
        {entries.map(({ id, source, job, data, timing, queue, lastAt, lastJobId, lastOutcome, ...entry }) => (
          <tr key={id}>
            <td class="lead wide">
              <div class="clip">
                <strong>{job}</strong> <code class="muted">{JSON.stringify(data)}</code>
              </div>
              {source === 'set' && <div class="clip muted">{id}</div>}
            </td>
            <td data-label="When">
              <code>{timing}</code>
            </td>
            <td data-label="Queue">
              <QueueLink name={queue} />
            </td>
            <td data-label="Last run">
              {lastAt === null ? (
                'none'
              ) : (
                <a href={link('job', { id: lastJobId })}>
                  <Time at={lastAt} />
                </a>
              )}
            </td>
            <td data-label="Last outcome">{lastOutcome ? <Badge label={lastOutcome} /> : 'none'}</td>
            <td class="number" data-label="Next">
              <NextRun {...entry} />
            </td>
            <td class="actions">
              {(['run', entry.isPaused ? 'resume' : 'pause'] as const).map((action) => (
                <ActionButton task={scheduleTask(action, id, source === 'set' ? id : `${job}, ${timing}`)} />
              ))}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function NextRun({
  isPaused,
  isServed,
  nextAt,
}: Pick<Sent<ScheduleRow>, 'isPaused' | 'isServed' | 'nextAt'>): VNode {
  if (isPaused) return <Badge label="paused" />;
  if (nextAt === null) return <>never</>;
  if (!isServed) return <Badge label="no worker" />;
  return (
    <>
      <Time at={nextAt} />
      <div class="muted">{moment(nextAt)}</div>
    </>
  );
}
