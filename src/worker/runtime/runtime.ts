import type { StoreQueue } from '../../client/queue.js';
import { policyFor } from '../../config/groups.js';
import { jobsAtHand } from '../../config/jobs-at-hand.js';
import { loadError } from '../../config/load-error.js';
import { loadJobs } from '../../config/load-jobs.js';
import type { Backend } from '../../enqueue/backend.js';
import { UNFINISHED_MOVE, unfinishedMove } from '../../features/control/unfinished-move.js';
import { Statistics, type PackedTally } from '../../features/monitoring/statistics.js';
import { Scheduler } from '../../features/schedule/scheduler.js';
import { withCarried } from '../../job/carry.js';
import type { Services } from '../../job/context.js';
import type { JobEvents } from '../../job/events.js';
import { toJobError } from '../../job/failure.js';
import type { Job } from '../../job/job.js';
import { BATCH_OF_ONE } from '../../job/spec.js';
import type { Subject } from '../../lifecycle/move.js';
import type { Store } from '../../store/contract.js';
import { inFreshContext } from '../../support/async-context.js';
import { DrayqError } from '../../support/errors.js';
import type { Logger } from '../../support/logger.js';
import { Outage } from './outage.js';
import { StoreClock } from './store-clock.js';

/** What the workers of one process share: the application's code, the store, and what is known about it. */
export class Runtime {
  readonly queue: StoreQueue;
  readonly backend: Backend;
  readonly store: Store;
  readonly jobs: ReadonlyMap<string, Job>;
  readonly log: Logger;
  readonly clock: StoreClock;
  readonly outage: Outage;
  readonly scheduler: Scheduler;
  /** Since they were last saved. */
  readonly statistics = new Statistics();
  /** Hears of each batch of them that was saved. */
  onStatistics: ((saved: PackedTally[]) => void) | undefined;
  services: Services = {} as Services;

  private constructor(queue: StoreQueue, jobs: ReadonlyMap<string, Job>, log: Logger) {
    this.queue = queue;
    this.backend = queue.backend;
    this.store = queue.backend.store;
    this.jobs = jobs;
    this.log = log;
    this.clock = new StoreClock(queue.backend.elapsed);
    this.outage = new Outage(log);
    this.scheduler = new Scheduler(queue.backend, new Map([...jobsAtHand(queue.backend.settings), ...jobs]));
  }

  /** Loads the jobs and checks everything that can be checked before one is taken. */
  static async load(queue: StoreQueue): Promise<Runtime> {
    const { backend } = queue;
    const [jobs, log] = await Promise.all([loadJobs(backend.settings), backend.logger()]);
    for (const job of jobs.values()) {
      if (!job['~handle']) {
        throw new DrayqError(
          `config: the job ${job.name} has no handler. List what its implement(handle) returns.`,
        );
      }
      const spec = job['~spec'];
      backend.checkSupport(spec);
      if (spec.batch && policyFor(backend.settings, spec, spec.queue ?? backend.queue, null).tries === 1)
        throw new DrayqError(`${job.name}: ${BATCH_OF_ONE}`);
    }
    const runtime = new Runtime(queue, jobs, log);
    await runtime.scheduler.check();
    return runtime;
  }

  async connect(): Promise<void> {
    const sentAt = this.clock.elapsed();
    const { now, records } = await this.store.read(
      this.backend.has('copy') ? { records: [UNFINISHED_MOVE] } : {},
    );
    if (records[0]) throw unfinishedMove(this.store);
    this.clock.sync(now, sentAt);
  }

  async makeServices(): Promise<void> {
    try {
      this.services = ((await this.backend.settings.services?.()) ?? {}) as Services;
    } catch (error) {
      throw loadError('The services', error);
    }
  }

  /** Through the services' own disposer, or else those of its members, last first. */
  async disposeServices(): Promise<void> {
    const services = Object(this.services) as object;
    const own = disposerOf(services, [Symbol.asyncDispose, Symbol.dispose, 'dispose']);
    const members = (): unknown[] =>
      Object.values(Object.getOwnPropertyDescriptors(services)).map(({ value }) => value);
    const disposers = own
      ? [own]
      : members().map((member) => disposerOf(Object(member), [Symbol.asyncDispose, Symbol.dispose]));
    for (const dispose of disposers.reverse())
      await this.#guarded('Disposing the services', () => dispose?.());
  }

  /** Calls a listener in the context of its job, and not in that of whoever started the worker. */
  emit<Name extends keyof JobEvents>(name: Name, subject: Subject, event: () => JobEvents[Name]): void {
    const listener = this.backend.settings.events[name] as ((event: JobEvents[Name]) => unknown) | undefined;
    if (listener)
      void this.#guarded(`events.${name}`, () => this.inContextOf(subject, () => listener(event())));
  }

  /** Runs `work` with the values that the job carries, and nothing else. */
  inContextOf<Result>({ job, meta: { carried } }: Subject, work: () => Result): Result {
    const inner = carried === undefined ? work : () => withCarried(this.backend.carry, carried, work);
    return inFreshContext({ job: job.name, id: job.id }, inner);
  }

  async #guarded(what: string, call: () => unknown): Promise<void> {
    try {
      await call();
    } catch (error) {
      this.log.error({ err: toJobError(error) }, `${what} threw.`);
    }
  }
}

function disposerOf(holder: object, names: PropertyKey[]): (() => unknown) | undefined {
  // `in` comes first because a container's proxy may throw on a name that it does not know.
  const name = names.find((each) => each in holder && typeof Reflect.get(holder, each) === 'function');
  return name === undefined ? undefined : () => (Reflect.get(holder, name) as () => unknown).call(holder);
}
