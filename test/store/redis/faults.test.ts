import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { StoreUnavailableError } from 'drayq/store';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ids, job, manyJobs } from '../../../src/store/conformance/trial.js';
import { trialOn, watching } from '../../support/trials.ts';
import { expectToWork, hasRedis, ownServer, proxyTo } from './support.ts';

describe.runIf(hasRedis)('the set-up of the server', () => {
  test('a policy that can evict jobs is refused with the fix, until it is changed', async () => {
    const { url, admin } = await ownServer({ config: ['maxmemory 50mb', 'maxmemory-policy allkeys-lru'] });
    const trial = trialOn({ url });
    await expect(trial.add(job('a'))).rejects.toThrow(/allkeys-lru.*Set maxmemory-policy to noeviction/);
    await admin.config('SET', 'maxmemory-policy', 'volatile-lru');
    await expectToWork(trial);
  });

  test('a server without an append-only file gets a warning', async () => {
    const { url, admin } = await ownServer();
    const { store } = trialOn({ url });
    expect(await store.warnings!()).toEqual([]);
    await admin.config('SET', 'appendonly', 'no');
    expect(await store.warnings!()).toEqual([expect.stringContaining('set appendonly to yes')]);
  });

  test('a server that refuses writes for lack of replicas is an outage that names them', async () => {
    const { url } = await ownServer({ config: ['min-replicas-to-write 1'] });
    const error = await trialOn({ url })
      .add(job('a'))
      .catch((error) => error);
    expect(error).toBeInstanceOf(StoreUnavailableError);
    expect(error.message).toMatch(/replicas to write\. Check its replicas/);
  });

  test('a newer format is refused', async () => {
    const { url, admin } = await ownServer();
    await trialOn({ url }).add(job('a'));
    expect(await admin.hincrby('{drayq}:meta', 'format', 1)).toBe(3);
    await expect(trialOn({ url }).take()).rejects.toThrow(/format 3.*Upgrade drayq/);
  });

  test('a user with the rights that the docs give can do everything', async () => {
    const { port, admin } = await ownServer();
    await admin.acl(
      'SETUSER',
      'app',
      ...'on >secret ~{drayq}:* &{drayq}:* +@all -@dangerous +info'.split(' '),
    );
    const trial = trialOn({ url: `redis://app:secret@127.0.0.1:${port}` });
    await expectToWork(trial);
    expect(await trial.store.warnings!()).toEqual([]);
  });

  test('a user with only the keys of the prefix, no channels and no INFO can work', async () => {
    const { port, admin } = await ownServer();
    await admin.acl('SETUSER', 'app', 'on', '>secret', '~{drayq}:*', 'resetchannels', '+@all', '-info');
    const trial = trialOn({ url: `redis://app:secret@127.0.0.1:${port}` });
    await trial.finish(await trial.start(job('a')));
    expect(await trial.store.warnings!()).toEqual([
      expect.stringContaining('does not allow INFO'),
      expect.stringContaining('&{drayq}:* +publish'),
    ]);
  });
});

describe.runIf(hasRedis)('connections', () => {
  test('a wrong password or database is named, without the password', async () => {
    const { url, port } = await ownServer({ password: 'right@one' });
    for (const [wrongUrl, fix] of [
      [`redis://:hunter2@127.0.0.1:${port}`, 'Check the user name and password'],
      [`redis://127.0.0.1:${port}`, 'Check the user name and password'],
      [`${url}/99`, 'Check the database number'],
      [url.replace('redis:', 'redis+cluster:'), 'Start the URL with redis://'],
    ]) {
      const error = await trialOn({ url: wrongUrl })
        .add(job('a'))
        .catch((error) => error);
      expect(error.message).toContain(fix);
      expect(error.message).toContain(`127.0.0.1:${port}`);
      expect(error.message).not.toMatch(/hunter2|right/);
      expect(error).not.toBeInstanceOf(StoreUnavailableError);
    }
    await expectToWork(trialOn({ url: `${url}/3` }));
  });

  test('through a crash no stored job is lost, calls reject, and wake-ups return', async () => {
    const server = await ownServer();
    const trial = trialOn({ url: server.url });
    const held = await trial.start(job('held'));
    await trial.add(job('a'));
    const watcher = await watching(trial.store);
    expect(watcher.wakes).toBe(1);
    await server.kill();
    await expect(trial.add(job('b'))).rejects.toThrow(StoreUnavailableError);
    await expect(trial.add(job('b'))).rejects.toThrow(/ECONNREFUSED.*Check that it is running/);

    await server.restart();
    await expect.poll(() => watcher.wakes).toBe(2);
    await trial.settle(held, { state: 'pending' });
    await expect.poll(() => watcher.wakes).toBe(3);
    expect(ids(await trial.take()).sort()).toEqual(['a', 'held']);
  });

  test('scripts that the server has forgotten are sent again', async () => {
    const { url, admin } = await ownServer();
    const trial = trialOn({ url });
    await trial.add(job('a'));
    await admin.script('FLUSH');
    await trial.add(job('b'));
    expect(await trial.take()).toHaveLength(2);
  });

  test.each(['url', 'client'])('a write whose reply is lost is not repeated, given a %s', async (kind) => {
    const proxy = await proxyTo((await ownServer()).port);
    const url = `redis://127.0.0.1:${proxy.port}`;
    const trial = trialOn(kind === 'url' ? { url } : { client: new Redis(url, { lazyConnect: true }) });
    await trial.finish(await trial.start(job('warm-up')));
    for (const write of [() => trial.add(job('a'), job('b')), () => trial.take({ limit: 1 })]) {
      proxy.replies = 'cut';
      await expect(write()).rejects.toThrow(StoreUnavailableError);
      await trial.now();
    }
    expect([ids(await trial.list('running')), ids(await trial.list('pending'))]).toEqual([['a'], ['b']]);
  });

  test('a server that has gone silent is given up on within seconds', async () => {
    const proxy = await proxyTo((await ownServer()).port);
    const url = `redis://127.0.0.1:${proxy.port}`;
    const [connected, fresh] = [trialOn({ url }), trialOn({ url })];
    await connected.now();
    proxy.replies = 'drop';
    await Promise.all(
      [connected, fresh].map((trial) => expect(trial.now()).rejects.toThrow(/no answer in 7 seconds/)),
    );
    proxy.replies = 'pass';
    await expectToWork(connected);
  });

  test("the application's client keeps its key prefix, and stays open", async () => {
    const { url, admin } = await ownServer();
    const client = new Redis(url, { keyPrefix: 'app:', stringNumbers: true });
    onTestFinished(() => client.disconnect());
    const trial = trialOn({ client, prefix: 'own' });
    trial.store.configure!({ prefix: 'ignored' });
    await expectToWork(trial);
    await trial.close();
    expect([await admin.keys('*'), await client.ping()]).toEqual([['app:{own}:meta'], 'PONG']);
  });

  test('closing lets the calls under way finish', async () => {
    const trial = trialOn({ url: (await ownServer()).url });
    await Promise.all([trial.store.add(manyJobs(3)), trial.store.close()]);
    expect(await trial.take()).toHaveLength(3);
  });

  test('a process lives until its calls are answered, and no longer', async () => {
    const { url } = await ownServer();
    const program = `
      const store = require('drayq/redis').redisStore({ url: process.argv[1] });
      store.watch(['q'], () => {});
      store.queues().then(() => store.queues()).then(console.log);`;
    const { stdout } = await promisify(execFile)(process.execPath, ['-e', program, url], { timeout: 20_000 });
    expect(stdout).toBe('[]\n');
  });
});
