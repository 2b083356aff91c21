import type { VNode } from 'preact';
import type { FailureGroup } from '../../protocol.js';
import { number } from '../format.js';
import { link } from '../route.js';
import { ActionButton, actionsFor, jobTask } from './actions.js';
import { Badge, QueueLinks, Time } from './basics.js';

/** `partial` says that older failures were not counted. */
export function FailureList({ groups, partial }: { groups: FailureGroup[]; partial: boolean }): VNode {
  return (
    <ul class="failures">
      {groups.map((group) => {
        const selection = { state: 'failed', group: group.id } as const;
        const amount = `${number(group.count)}${partial ? '+' : ''}`;
        const what = `every ${group.job} job that failed with this error (${amount})`;
        return (
          <li key={group.id}>
            <span class="amount">{amount}</span>
            <div>
              <a class="error" href={link('jobs', selection)}>
                {group.error || 'No message'}
              </a>
              <div class="muted">
                <strong>{group.job}</strong> in <QueueLinks names={group.queues} /> ·{' '}
                <a href={link('job', { id: group.latestId })}>
                  latest <Time at={group.lastAt} />
                </a>
                {group.count > 1 && [' · first ', <Time at={group.firstAt} />]}{' '}
                {group.reason !== 'threw' && <Badge label={group.reason} />}
              </div>
            </div>
            <div class="controls">
              {actionsFor('failed').map((action) => (
                <ActionButton task={jobTask(action, what, selection)} />
              ))}
            </div>
          </li>
        );
      })}
    </ul>
  );
}
