/**
 * Finds the programs that a worker's handlers have started, which would overlap the next try if they
 * outlived it. Gives a function that kills them, since once the worker has ended they cannot be found.
 */
export async function findPrograms(worker: number): Promise<() => void> {
  // Listing fails if the worker has just ended, or without `ps`.
  const pids = await import('pidtree').then(({ pidtree }) => pidtree(worker)).catch(() => []);
  return () => {
    for (const pid of pids) {
      try {
        process.kill(pid, 'SIGKILL');
      } catch {
        // It has ended by itself.
      }
    }
  };
}
