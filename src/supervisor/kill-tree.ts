import type { ChildProcess } from 'node:child_process';

/** Kills a worker with the programs that its handlers started, which would otherwise overlap the next try. */
export async function killTree(worker: ChildProcess): Promise<void> {
  // Listed first, since orphans get another parent. Listing fails if the worker has just ended, or without `ps`.
  const descendants = await import('pidtree').then(({ pidtree }) => pidtree(worker.pid!)).catch(() => []);
  worker.kill('SIGKILL');
  for (const pid of descendants) {
    try {
      process.kill(pid, 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
  }
}
