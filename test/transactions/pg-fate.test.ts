import { EventEmitter } from 'node:events';
import { describe, expect, test } from 'vitest';
import { followPg } from '../../src/transactions/adapters/pg-fate.ts';

// Older versions of pg have the field without the underscore.
describe.each(['_activeQuery', 'activeQuery'])('a client with %s', (field) => {
  test.each([
    ['committed', ['SAVEPOINT b', 'ROLLBACK TO b']],
    ['rolled-back', ['SAVEPOINT b', 'ROLLBACK TO b', 'ROLLBACK TO outer']],
    ['rolled-back', ['SAVEPOINT b', 'SAVEPOINT outer', 'ROLLBACK TO b', 'ROLLBACK TO outer']],
  ])('a push inside the savepoint outer is %s after %j', (expected, statements) => {
    const connection = new EventEmitter();
    const client = { escapeLiteral() {}, connection, [field]: null };
    const fate = followPg(client)!;
    for (const text of [...statements, 'COMMIT']) {
      Object.assign(client, { [field]: { text } });
      connection.emit('commandComplete', { text: text.split(' ')[0] });
    }
    expect(fate()).toBe(expected);
  });
});
