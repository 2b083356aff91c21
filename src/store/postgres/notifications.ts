import { hash, randomBytes, randomInt } from 'node:crypto';
import type { Client } from 'pg';
import type { NewsChannel } from '../sql/server/driver.js';
import { programOf, sql } from '../sql/statement.js';
import { numberOfTable } from './locks.js';
import { isDirect, queryAsText } from './query.js';
import { ASIDE_FOR, Rota, SIDE_TICKETS } from './rota.js';

/** A payload has the lines of `News`, and then the queues. A longer list is left out, and then all workers look. */
const MAX_PAYLOAD = 500;
const RECONNECT_PAUSE = 1000;

/**
 * LISTEN and NOTIFY. A notification is sent after the write and not in its transaction, because
 * transactions that notify commit one at a time.
 */
export function notifications(table: string, newClient: () => Client): NewsChannel {
  const channel = table.split('.').at(-1)!;
  const sideChannel = (ticket: number): string => `${channel}_${ticket}`;
  const listeningAside = (tickets: readonly number[]): string =>
    SIDE_TICKETS.map(
      (ticket) => `${tickets.includes(ticket) ? 'LISTEN' : 'UNLISTEN'} ${sideChannel(ticket)}`,
    ).join(';');
  /** The queues that the main channel has had news of since that time. */
  let recent = { since: -Infinity, queues: new Set<string>() };

  const send: NewsChannel['send'] = (queues, jobs) => {
    const now = performance.now();
    if (now > recent.since + ASIDE_FOR) recent = { since: now, queues: new Set() };
    const isAside = jobs === 1 && queues.every((queue) => recent.queues.has(queue));
    if (jobs === 1) for (const queue of queues) recent.queues.add(queue);
    const [names, ticket] = [queues.join('\n'), randomInt(isAside ? SIDE_TICKETS.length : 2 ** 31)];
    const payload = `${ticket}\n${jobs}${names.length > MAX_PAYLOAD ? '' : `\n${names}`}`;
    return sql`SELECT pg_notify(${isAside ? sideChannel(ticket) : channel}, ${payload})`;
  };
  return {
    pause: 5,
    send,
    listen(watcher, run) {
      const { queues, wake } = watcher;
      let client: Client | undefined;
      let timer: NodeJS.Timeout | undefined;
      let isStopped = false;

      async function listenUntilCut(): Promise<void> {
        const listener = (client = newClient());
        const ended = new Promise<void>((resolve) =>
          listener.on('error', () => resolve()).on('end', resolve),
        );
        await listener.connect();
        (listener as Client & { unref?(): void }).unref?.();
        if (!(await isDirect(listener)) && !(await isPassedOn(listener, ended))) return;
        const rota = watcher.worker === undefined ? undefined : await joinRota(listener);
        listener.on('notification', ({ channel: heardOn, payload = '' }) => {
          const [ticket, jobs, ...names] = payload.split('\n');
          if (names.length === 0) return wake();
          if (!names.some((queue) => queues.includes(queue))) return;
          if (rota) rota.hear({ ticket: Number(ticket), jobs: Number(jobs), isAside: heardOn !== channel });
          else wake();
        });
        await listener.query(listeningAside(SIDE_TICKETS));
        await listener.query(`LISTEN ${channel}`);
        wake();
        await ended;
      }

      /**
       * A pooler in transaction mode leaves a LISTEN on a connection that it shares out, and logs each
       * notification that arrives there. So it is first tried with a channel that is notified only once.
       * If that is not passed on, this waits for as long as the connection lasts.
       */
      async function isPassedOn(listener: Client, ended: Promise<void>): Promise<boolean> {
        const probe = `drayq_probe_${randomBytes(8).toString('hex')}`;
        const heard = new Promise<boolean>((resolve) =>
          listener.on('notification', (notification) => notification.channel === probe && resolve(true)),
        );
        await listener.query(`LISTEN ${probe}`);
        if (!isStopped) await run(() => programOf([sql`SELECT pg_notify(${probe}, '')`]));
        // Jobs may have come while there was no connection.
        wake();
        return Promise.race([heard, ended.then(() => false)]);
      }

      /** The listeners of the same queues share an advisory lock, so the server lists them for as long as they live. */
      async function joinRota(listener: Client): Promise<Rota> {
        const key = hash('sha256', JSON.stringify(queues.toSorted()), 'buffer').readUInt32BE();
        const lock = `(CAST(${numberOfTable(table).text} AS bigint) << 32) + ${key}`;
        const joining = `SELECT pg_backend_pid(), pg_try_advisory_lock_shared(${lock})`;
        const listing = `SELECT pid FROM pg_catalog.pg_locks
          WHERE locktype = 'advisory' AND objsubid = 1 AND (CAST(classid AS bigint) << 32) + CAST(objid AS bigint) = ${lock}
          AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`;
        return new Rota(watcher, Number((await queryAsText(listener, joining)).rows[0]![0]), {
          listListeners: async () => (await queryAsText(listener, listing)).rows.map(([pid]) => Number(pid)),
          listenAside: (tickets) => listener.query(listeningAside(tickets)),
          wakeAll: () => void run(() => programOf([send(queues, Infinity)])).catch(() => {}),
        });
      }

      function hangUp(): void {
        const socket = client?.connection?.stream;
        client?.end().catch(() => {});
        // The goodbye is written by now, and a frozen server would never answer it.
        socket?.destroy();
      }

      function keepListening(): void {
        const again = (): void => {
          hangUp();
          if (!isStopped) timer = setTimeout(keepListening, RECONNECT_PAUSE).unref();
        };
        // The worker's own calls report what is wrong.
        listenUntilCut().then(again, again);
      }

      keepListening();
      return () => {
        isStopped = true;
        clearTimeout(timer);
        hangUp();
      };
    },
  };
}
