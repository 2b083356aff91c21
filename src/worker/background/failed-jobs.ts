import { policyFor } from '../../config/groups.js';
import { forgetJobs } from '../../features/steering/actions.js';
import { readMeta } from '../../job/meta-text.js';
import { onFailedName } from '../../job/on-failed.js';
import type { JobHeader, Position } from '../../store/jobs.js';
import { RETRIED_KEPT_FOR } from '../execution/outcome.js';
import type { Runtime } from '../runtime/runtime.js';

const AT_ONCE = 500;

/** One queue's failed list, as far as it is older than one `keepFailed`. */
interface Pass {
  queue: string;
  keptFor: number;
  /** The jobs up to here have another `keepFailed`, and are not read again. */
  after?: Position | undefined;
  /** When to start again, for the retried jobs that it has passed over. */
  restartAt: number;
}

/** Deletes the failed jobs of some queues once their `keepFailed` has passed. */
export class FailedJobPruner {
  readonly #runtime: Runtime;
  readonly #passes: Pass[];

  constructor(runtime: Runtime, queues: Iterable<string>) {
    this.#runtime = runtime;
    const names = [undefined, ...runtime.jobs.keys()];
    this.#passes = [...new Set(queues)].flatMap((queue) =>
      [...new Set(names.map((name) => this.#keptFor(queue, name)))].flatMap((keptFor) =>
        keptFor === null ? [] : { queue, keptFor, restartAt: Infinity },
      ),
    );
  }

  get isNeeded(): boolean {
    return this.#passes.length > 0;
  }

  /** Answers whether there may be more. */
  async step(): Promise<boolean> {
    const { store, clock } = this.#runtime;
    let hasMore = false;
    for (const pass of this.#passes) {
      if (pass.restartAt <= clock.now()) Object.assign(pass, { after: undefined, restartAt: Infinity });
      const { queue, keptFor, after } = pass;
      const isOld = ({ state, at }: JobHeader): boolean => state === 'failed' && at + keptFor <= clock.now();
      const listed = await store.list({ queue, state: 'failed', after, limit: AT_ONCE, maxData: 0 });
      const old = listed.filter(isOld);
      const isDue = (job: JobHeader): boolean => {
        if (!isOld(job) || this.#keptFor(queue, job.name) !== keptFor) return false;
        const shownUntil = (readMeta(job).history?.revivedAt ?? -Infinity) + RETRIED_KEPT_FOR;
        if (shownUntil <= clock.now()) return true;
        pass.restartAt = Math.min(pass.restartAt, shownUntil);
        return false;
      };
      await forgetJobs(store, old, isDue);
      pass.after = old.at(-1) ?? after;
      hasMore ||= old.length === AT_ONCE;
    }
    return hasMore;
  }

  #keptFor(queue: string, name: string | undefined): number | null {
    const { backend, jobs } = this.#runtime;
    const spec = name === undefined ? undefined : jobs.get(name.replace(onFailedName(''), ''))?.['~spec'];
    return policyFor(backend.settings, spec ?? {}, queue, null).keepFailed;
  }
}
