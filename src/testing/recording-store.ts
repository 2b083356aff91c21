import type { Commit } from '../store/contract.js';
import type { NewJob } from '../store/jobs.js';
import { MemoryStore } from '../store/memory/memory-store.js';

/** Remembers every job that was stored or debounced, whether a push, a step or the schedule added it. */
export class RecordingStore extends MemoryStore {
  readonly added: NewJob[] = [];

  override add(jobs: readonly NewJob[]): Promise<ReadonlyMap<string, string>> {
    return this.#recording(jobs, super.add(jobs));
  }

  override commit(commit: Commit): Promise<boolean> {
    return this.#recording(commit.add ?? [], super.commit(commit));
  }

  async #recording<Answer>(jobs: readonly NewJob[], write: Promise<Answer>): Promise<Answer> {
    // A memory store has written by now, and no worker has had a turn to take the jobs away.
    const [answer, stored] = await Promise.all([write, this.read({ jobs: jobs.map(({ id }) => id) })]);
    for (const [index, job] of jobs.entries())
      if (answer !== false && (stored.jobs[index] || job.key?.replaceWithin)) this.added.push(job);
    return answer;
  }
}
