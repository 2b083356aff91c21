// Pushes in a transaction, and is killed as soon as the commit is answered.
import { createQueue, defineJob, unchecked } from 'drayq';

const config = JSON.parse(process.argv[2]);
const queue = createQueue(config);
const note = defineJob({ name: 'note', data: unchecked() });

const connection = await connect(config.outbox);
const run = (sql) => (connection.query ? connection.query(sql) : connection.exec(sql));
await run('BEGIN');
await queue.within(connection).pushMany(note, [1, 2, 3]);
await run('COMMIT');
process.kill(process.pid, 'SIGKILL');

async function connect(url) {
  if (url.startsWith('mysql')) return (await import('mysql2/promise')).createConnection(url);
  if (url.startsWith('postgres')) return new (await import('pg')).Pool({ connectionString: url }).connect();
  const Database =
    process.getBuiltinModule('node:sqlite')?.DatabaseSync ?? (await import('better-sqlite3')).default;
  return new Database(url.slice('sqlite:'.length));
}
