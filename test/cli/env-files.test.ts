import { expect, test } from 'vitest';
import { drayq, project } from '../support/processes.ts';

/** The environment that the config sees. */
async function environment(files: Record<string, string>, env = {}) {
  const config = "console.error(JSON.stringify(process.env)); export default { store: 'memory:' };";
  const { stderr } = await drayq(project({ ...files, 'drayq.config.js': config }), ['failed'], env);
  return JSON.parse(stderr.split('\n')[0]);
}

test('references are expanded, and a lone $ stays', async () => {
  const cases = [
    ['postgres://${DB_USER}@${OUTER}/app', 'postgres://ada@outside/app'],
    ['"$DB_USER:${LATER}"', 'ada:ada-later'],
    ["'$DB_USER#1'", 'ada#1'],
    ['pa#comment', 'pa'],
    ['a${UNSET}b', 'ab'],
    ['${UNSET:-${DB_USER}}/${EMPTY:-x}/${EMPTY-x}/${UNSET-x}', 'ada/x//x'],
    ['${DB_USER:+set}${EMPTY:+set}', 'set'],
    ['${DB_USER:?needed}', 'ada'],
    ['${WITH_DOLLAR}', '$DB_USER'],
    ['\\${DB_USER} \\$DB_USER', '${DB_USER} $DB_USER'],
    ...['pa$word', 'pa$$DB_USER', 'pa$_!', 'end$', '$2b$10$abc', '$(echo hi)', '${', '$toString'].map(
      (text) => [text, text],
    ),
  ];
  const lines = cases.map(([written], index) => `CASE_${index}=${written}`);
  const rest = ['LATER=${DB_USER}-later', 'SELF=${SELF:-own}', 'PING=a${PONG}', 'PONG=b${PING}'];
  const seen = await environment(
    { '.env': ['DB_USER=ada', 'EMPTY=', ...lines, ...rest].join('\n') },
    { OUTER: 'outside', WITH_DOLLAR: '$DB_USER', _: '/usr/bin/node' },
  );
  expect(cases.map(([written], index) => [written, seen[`CASE_${index}`]])).toEqual(cases);
  expect(seen).toMatchObject({ SELF: 'own', PING: 'ab' });
});

test('the environment wins over .env.local, and that over .env, in references too', async () => {
  const files = {
    '.env': 'A=shared\nB=shared\nC=shared\nALL=${A} ${B} ${C}',
    '.env.local': 'A=local\nB=local\nFROM_SHARED=${C}',
  };
  expect(await environment(files, { A: 'outer' })).toMatchObject({
    ALL: 'outer local shared',
    FROM_SHARED: 'shared',
  });
});

test('a required variable that is missing is named', async () => {
  const folder = project({ '.env': 'URL=${DB_HOST:?}', 'drayq.config.js': 'export default {};' });
  expect(await drayq(folder, ['failed'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('requires the variable DB_HOST'),
  });
});
