import { once } from 'node:events';
import { get } from 'node:http';
import { expect, test } from 'vitest';
import { openProject } from './project.ts';
import { ACTION, credentials, signedIn } from './support.ts';

test('listens on loopback, answers only to its names, and tells of a port in use', async () => {
  const { serve, run } = await openProject();
  const url = await serve();
  const statusFor = async (host: string) =>
    (await once(get(url, { headers: { host } }), 'response'))[0].resume().statusCode;

  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(await statusFor('localhost:8080')).toBe(200);
  expect(await statusFor('localhost.other.test')).toBe(403);
  expect(await run(['dashboard', '--port', new URL(url).port]).ended).toEqual({
    code: 1,
    output: expect.stringMatching(/already in use.*another --port/),
  });
});

test.each([
  [['--host', '0.0.0.0'], {}, /Set DRAYQ_DASHBOARD_USERNAME and DRAYQ_DASHBOARD_PASSWORD/],
  [[], { DRAYQ_DASHBOARD_USERNAME: 'ops' }, /needs a password/],
])('refuses to start with %j and %j', async (args, env, message) => {
  const { run } = await openProject();
  expect(await run(['dashboard', ...args], env).ended).toEqual({
    code: 1,
    output: expect.stringMatching(message),
  });
});

test('takes credentials from the environment, and can be read-only', async () => {
  const url = await (
    await openProject()
  ).serve(['--read-only'], {
    DRAYQ_DASHBOARD_USERNAME: credentials.username,
    DRAYQ_DASHBOARD_PASSWORD: credentials.password,
  });
  expect((await fetch(url)).status).toBe(401);
  const headers = { ...ACTION.headers, ...signedIn };
  const refusal = await fetch(`${url}?route=api/pause&queue=mail`, { ...ACTION, headers });
  expect(await refusal.text()).toBe('The dashboard is read-only.');
});
