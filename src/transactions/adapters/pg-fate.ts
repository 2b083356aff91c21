// PostgreSQL answers the COMMIT of a transaction in which a statement failed with ROLLBACK, and no
// error. Libraries take that for a commit, so the server's own answers are listened to.
import type { EventEmitter } from 'node:events';
import { hasMethods, type Fate } from '../transaction.js';

interface Client {
  connection?: EventEmitter;
  _activeQuery?: { text?: string } | null;
  /** Its name in older versions of pg. Newer ones warn when it is read. */
  activeQuery?: { text?: string } | null;
}

interface Point {
  fate: Fate;
  /** Those made since. A rollback to any other undoes the point. */
  savepoints: string[];
}

const pointsOf = new WeakMap<EventEmitter, Set<Point>>();

/** Undefined unless it is a client of pg. */
export function followPg(client: unknown): (() => Fate) | undefined {
  if (!hasMethods<{ escapeLiteral: unknown }>(client, 'escapeLiteral')) return undefined;
  const { connection } = client as Client;
  if (!connection) return undefined;
  const point: Point = { fate: 'open', savepoints: [] };
  (pointsOf.get(connection) ?? listen(client as Client, connection)).add(point);
  return () => point.fate;
}

function listen(client: Client, connection: EventEmitter): Set<Point> {
  const points = new Set<Point>();
  const end = (point: Point, fate: Fate): void => {
    point.fate = fate;
    points.delete(point);
  };
  connection.prependListener('commandComplete', ({ text: tag }: { text: string }) => {
    if (points.size === 0) return;
    const query = '_activeQuery' in client ? client._activeQuery : client.activeQuery;
    const savepoint = /("[^"]+"|\w+)[\s;]*$/.exec(query?.text?.slice(-200) ?? '')?.[1] ?? '';
    const name = savepoint.startsWith('"') ? savepoint.slice(1, -1) : savepoint.toLowerCase();
    for (const point of points) {
      const index = point.savepoints.lastIndexOf(name);
      if (tag === 'COMMIT') end(point, 'committed');
      else if (tag === 'SAVEPOINT') point.savepoints.push(name);
      else if (tag === 'RELEASE') point.savepoints.length = Math.max(index, 0);
      else if (tag === 'ROLLBACK' && index < 0) end(point, 'rolled-back');
      else if (tag === 'ROLLBACK') point.savepoints.length = index + 1;
    }
  });
  // A COMMIT that fails, as on a deferred constraint, completes no command.
  connection.prependListener('readyForQuery', ({ status }: { status: string }) => {
    if (status === 'I') for (const point of points) end(point, 'rolled-back');
  });
  pointsOf.set(connection, points);
  return points;
}
