/** A reader such as `head` may leave early, and a log collector may restart under a worker. */
export function outliveOutput(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
}
