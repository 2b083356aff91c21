import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findBinary, SERVER_KINDS, type ServerKind } from './binaries.ts';
import { startServer, type TestServer } from './servers.ts';

/** Starts one server of each kind for all test files, which find it through the environment. */
export default async function setup() {
  // Node parses that file at every start. The tests start hundreds of processes, and reach only loopback.
  delete process.env.NODE_EXTRA_CA_CERTS;
  const wanted = process.env.DRAYQ_TEST_STORES?.split(',');
  const kinds = SERVER_KINDS.filter((kind) => !wanted || wanted.includes(kind));
  const servers = await Promise.all(kinds.map(provide));
  const folder = (process.env.DRAYQ_TEST_FOLDER = mkdtempSync(join(tmpdir(), 'drayq-test-')));
  return async () => {
    await Promise.all(servers.map((server) => server?.stop()));
    rmSync(folder, { recursive: true, force: true });
  };
}

async function provide(kind: ServerKind): Promise<TestServer | undefined> {
  const variable = `DRAYQ_TEST_${kind.toUpperCase()}_URL`;
  if (process.env[variable]) return;
  if (!findBinary(kind)) {
    const problem = `No ${kind} server is installed, and ${variable} is not set`;
    if (process.env.CI) throw new Error(`${problem}.`);
    console.warn(`${problem}: skipping the tests on ${kind}.`);
    return;
  }
  // Each test makes its own tables, and a file for each is slow to create and to delete.
  const server = await startServer(kind, { args: kind === 'mysql' ? ['--innodb-file-per-table=OFF'] : [] });
  process.env[variable] = server.url;
  return server;
}
