import type { Client } from 'pg';
import type { NewsChannel } from '../sql/server/driver.js';
import { sql } from '../sql/statement.js';

/** In place of a long list, an empty payload stands for every queue. */
const MAX_PAYLOAD = 500;
const RECONNECT_PAUSE = 1000;

/**
 * LISTEN and NOTIFY. A notification is sent after the write and not in its transaction, because
 * transactions that notify commit one at a time.
 */
export function notifications(channel: string, newClient: () => Client): NewsChannel {
  return {
    pause: 5,
    send(queues) {
      const payload = queues.join('\n');
      return sql`SELECT pg_notify(${channel}, ${payload.length > MAX_PAYLOAD ? '' : payload})`;
    },
    listen(queues, wake) {
      let client: Client | undefined;
      let timer: NodeJS.Timeout | undefined;
      let isStopped = false;

      async function listenUntilCut(): Promise<void> {
        client = newClient();
        const ended = new Promise((resolve) => client!.on('error', resolve).on('end', () => resolve(null)));
        client.on('notification', ({ payload }) => {
          if (!isStopped && (!payload || payload.split('\n').some((queue) => queues.includes(queue)))) wake();
        });
        await client.connect();
        (client as Client & { unref?(): void }).unref?.();
        await client.query(`LISTEN ${channel}`);
        if (!isStopped) wake();
        await ended;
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
