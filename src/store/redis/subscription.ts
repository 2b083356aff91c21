import { pauseAfter } from '../../support/repeat.js';
import type { Watcher } from '../watcher.js';
import { connect, isCluster, type Client, type ClientSource } from './clients.js';

/** A user who may not subscribe is refused for ever. */
const LONGEST_PAUSE = 5000;

/**
 * Listens on a connection of its own, and on a new one whenever that is lost. Each time it waits for `onListening`,
 * and then wakes the watcher. Returns a function that stops it.
 */
export function subscribe(
  source: ClientSource,
  keyBase: string,
  watcher: Watcher,
  onListening: () => Promise<void>,
): () => void {
  const { queues, worker } = watcher;
  const channels =
    worker === undefined
      ? queues.map((queue) => `wake:${queue}`)
      : [`worker:${worker}`, ...queues.map((queue) => `backup:${queue}`)];
  let client: Client | undefined;
  let retry: NodeJS.Timeout | undefined;
  let isStopped = false;
  let failures = 0;

  async function listen(): Promise<void> {
    await connect((client = source.create()));
    // Scripts see the client's keyPrefix in the names that they publish to.
    const keyPrefix = String(client.options.keyPrefix ?? '');
    if (isCluster(client) && !isStopped) {
      // Every node of a cluster hears every message, so a plain connection to any will do.
      const nodes = client.nodes('master');
      const node = nodes[Math.floor(Math.random() * nodes.length)]!.duplicate();
      client.disconnect();
      await connect((client = node));
    }
    if (isStopped) return;
    const ended = new Promise((resolve) => client!.once('end', resolve));
    client.on('message', (_: string, span: string) => (span ? watcher.backUp(+span, +span) : watcher.wake()));
    await client.subscribe(...channels.map((channel) => keyPrefix + keyBase + channel));
    failures = 0;
    await onListening();
    watcher.wake();
    await ended;
  }

  function start(): void {
    // The store's own calls report what is wrong with the server.
    void listen()
      .catch(() => {})
      .then(() => {
        client?.disconnect();
        if (!isStopped) retry = setTimeout(start, pauseAfter(++failures, LONGEST_PAUSE)).unref();
      });
  }

  start();
  return () => {
    isStopped = true;
    clearTimeout(retry);
    client?.disconnect();
  };
}
