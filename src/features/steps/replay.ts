import type { StandardSchemaV1 } from '@standard-schema/spec';
import { PermanentError } from '../../job/errors.js';
import type { Wait } from '../../lifecycle/events.js';
import type { NewJob } from '../../store/jobs.js';
import type { RecordChange, RecordRef } from '../../store/records.js';
import { never } from '../../support/async.js';
import { DrayqError } from '../../support/errors.js';
import { text } from '../../support/options.js';
import { show } from '../../support/text.js';
import { nextTurn } from '../../support/timers.js';
import { enclosingStep, insideStep, RaceWatch, repeatedStep } from './misuse.js';
import { Journal, stepKey, stepRecord, type StepState } from './records.js';

/** What steps need of the worker that runs their job. */
export interface StepHost {
  readonly jobId: string;
  readonly jobName: string;
  /** Throws if the job has `signals` and this is not one of them. */
  signalSchema(name: string): StandardSchemaV1 | undefined;
  readonly tags: readonly string[] | undefined;
  /** How often the job has come back from the failed list. */
  readonly revivals: number;
  /** The ordered lanes that wait for this job, each with its holder as a message names it: this job or an ancestor. */
  orderedLanes(): Promise<Map<string, string>>;
  /** Why no further step may start, once the try has been aborted. */
  whyAborted(): { reason: Error; isShutdown: boolean } | undefined;
  /** Throws if work that has just returned may have been cut short. */
  checkFinished(): void;
  /** False if no earlier pass can have kept a step. */
  readonly mayHaveKeptSteps: boolean;
  /** How long a pass may take, in milliseconds. */
  readonly timeout: number | null;
  /** Its worker could start another job now. */
  hasFreeSlot(): boolean;
  /** Lets its worker start another job in its slot, if that is safe. The handler must then wait or pause. */
  lendSlot(): boolean;
  /** The handler may go on: it has lent no slot, or has got one back. */
  reclaimSlot(): boolean;
  /** All of the job's records, or only these. */
  readJournal(only?: readonly RecordRef[]): Promise<Journal>;
  /** On the store's clock: `now` is never ahead of it, and `after` never behind. */
  now(): number;
  after(delay: number): number;
  /** Writes while the job is held, and throws `JobLost` if it is not. A finished step gives the job its tries afresh. */
  save(records: RecordChange[], options: { add?: NewJob[]; isFinished: boolean }): Promise<void>;
  /** These end the try without the handler's knowledge. */
  pause(waits: Wait[]): void;
  fail(error: Error): void;
}

/** A replay of fewer steps costs less than waiting in place. */
const FEWEST_TO_LINGER = 20;
/** Milliseconds for each replayed step, which is some twenty times what it costs to replay one. */
const LINGER_PER_STEP = 0.2;
const LINGER_SHARE_OF_TIMEOUT = 0.1;

/** Thrown inside a step, it ends the job where no `catch` of the handler's can hide it. */
export class StepMistake extends Error {}

/** The job is no longer this worker's. The handler is not told, since another may be going on with the job. */
export class JobLost extends Error {}

/** Turns a refusal into a `StepMistake`. */
export async function checked<Value>(check: () => Value): Promise<Awaited<Value>> {
  try {
    return await check();
  } catch (error) {
    throw error instanceof DrayqError ? new StepMistake(error.message) : error;
  }
}

export class Paused {
  readonly wait: Wait;

  constructor(wait: Wait) {
    this.wait = wait;
  }
}

export interface StepScope<State> {
  /** Names the step in a message. */
  where: string;
  key: string;
  journal: Journal;
  /** What an earlier try kept. */
  kept: State | undefined;
  /** Keeps the step. `done` marks it finished. */
  keep(
    state: Omit<State, 'name' | 'kind' | 'order'>,
    also?: { records: RecordChange[]; add: NewJob[] },
  ): Promise<State>;
}

/** One pass through a handler's steps: their names, their records, and when to pause. */
export class Replay {
  readonly #host: StepHost;
  readonly #names = new Set<string>();
  readonly #waits: Wait[] = [];
  readonly #races = new RaceWatch((first, second) =>
    this.#fail(
      new PermanentError(
        `${this.#host.jobName}: steps ${show(first)} and ${show(second)} are raced, and a replay could not tell which won. Use the timeout of waitFor, or race inside one step.run.`,
      ),
    ),
  );
  #journal: Promise<Journal> | undefined;
  readonly #startedAt: number;
  #replayed = 0;
  #active = 0;
  #ended = false;
  /** Nothing that the handler does next can change how the try ends. */
  #hasFailed = false;
  /** The first step that paused or was kept from starting. */
  #unfinished: string | undefined;
  /** Steps that are under way or paused. */
  #unsettled = 0;
  /** Counts the steps that began while another was unsettled. */
  #overlaps = 0;
  /** A step has thrown beside others, which ends their `Promise.all` without them. */
  #isCutShort = false;
  /** Takes the place of a pause. Once it is set, no further step starts. */
  #endOtherwise: (() => void) | undefined;

  constructor(host: StepHost) {
    this.#host = host;
    this.#startedAt = host.now();
  }

  /**
   * For how much longer a step may wait in place of a pause. Each pause costs a replay of all steps, so a
   * long chain that paused at every call would take the square of its length.
   */
  get mayLingerFor(): number {
    const host = this.#host;
    if (this.#replayed < FEWEST_TO_LINGER || this.#unsettled > 1 || host.whyAborted()) return 0;
    const most = (host.timeout ?? Infinity) * LINGER_SHARE_OF_TIMEOUT;
    return this.#startedAt + Math.min(this.#replayed * LINGER_PER_STEP, most) - host.now();
  }

  /** Names a step in a message. */
  where(name: string): string {
    return `${this.#host.jobName}: step ${show(name)}`;
  }

  /** What the handler gets for a step. */
  watched<Result>(name: string, step: Promise<Result>): Promise<Result> {
    const overlaps = this.#overlaps;
    if (this.#unsettled++ > 0) this.#overlaps++;
    const noted = step.then(
      (result) => {
        this.#unsettled--;
        return result;
      },
      (error: unknown) => {
        this.#unsettled--;
        this.#isCutShort ||= this.#overlaps > overlaps;
        throw error;
      },
    );
    return this.#races.watch(name, noted);
  }

  /** Calls the work of a `run` step. */
  async work<Result>(name: string, work: () => Result): Promise<Awaited<Result>> {
    const result = await insideStep(this, name, work);
    this.#host.checkFinished();
    return result;
  }

  /** The handler has ended, but its try lasts while steps are under way, or the next try would repeat them. */
  afterSteps(end: () => void): void {
    if (!this.#hasFailed) this.#endOtherwise = end;
    if (this.#active === 0) this.#end();
  }

  /** The same for a handler that has returned. Completing the job would drop any step that it did not wait for. */
  afterReturn(complete: () => void): void {
    this.afterSteps(() => {
      if (this.#unfinished === undefined || this.#isCutShort) return complete();
      const where = this.where(this.#unfinished);
      this.#host.fail(
        new PermanentError(
          `${where} had not finished when the handler returned. Await every step; forEach does not.`,
        ),
      );
    });
  }

  /** Asks the store, for a wait that is about to give up. */
  async latestSignal(name: string): Promise<ReturnType<Journal['signal']>> {
    return (await (this.#journal = this.#host.readJournal())).signal(name);
  }

  async enter<Kind extends StepState['kind'], Result>(
    name: string,
    kind: Kind,
    body: (scope: StepScope<StepState & { kind: Kind }>) => Promise<Result | Paused>,
  ): Promise<Result> {
    // A step inside another has to go on, or the outer one could never finish.
    if (this.#ended || (this.#endOtherwise && enclosingStep(this) === undefined)) {
      this.#unfinished ??= name;
      return never();
    }
    this.#active++;
    try {
      const scope = await this.#open(name, kind);
      if (this.#ended || (this.#hasFailed && !enclosingStep(this))) return never();
      const result = this.#stopIfAborted(scope.key) ?? (await body(scope));
      if (!(result instanceof Paused)) return result;
      this.#waits.push(result.wait);
      this.#unfinished ??= name;
    } catch (error) {
      if (!(error instanceof StepMistake || error instanceof JobLost)) throw error;
      this.#fail(error instanceof JobLost ? error : new PermanentError(error.message));
      enclosingStep(this)?.abandon(error);
    } finally {
      this.#active--;
      if (this.#waits.length > 0 || this.#endOtherwise) void this.#endWhenQuiet();
    }
    return never();
  }

  async #open<Kind extends StepState['kind']>(
    name: string,
    kind: Kind,
  ): Promise<StepScope<StepState & { kind: Kind }>> {
    const { jobId, jobName } = this.#host;
    const where = this.where(name);
    const order = this.#names.size;
    if (this.#names.has(name)) throw new StepMistake(repeatedStep(where));
    this.#names.add(name);
    const outer = kind === 'run' ? undefined : enclosingStep(this);
    if (outer !== undefined)
      throw new StepMistake(
        `${where} would pause the job in the middle of step ${show(outer.name)}. Move it out of step.run.`,
      );
    await checked(() => text(name, `${jobName}: a step's name`));

    // Until a step has been kept, only a signal can be there to read.
    if (this.#host.mayHaveKeptSteps || kind === 'waitFor') this.#journal ??= this.#host.readJournal();
    const journal = (await this.#journal) ?? new Journal(jobId, new Map());
    const kept = journal.step(name);
    if (kept) this.#replayed++;
    if (kept && kept.kind !== kind) {
      throw new StepMistake(
        `${where} was kept by step.${kept.kind} and is now step.${kind}. Give the new step a new name.`,
      );
    }
    const key = stepKey(name);
    const at = kept ? kept.at : this.#host.now();
    return {
      where,
      key,
      journal,
      kept: kept as (StepState & { kind: Kind }) | undefined,
      keep: async (state, { records, add } = { records: [], add: [] }) => {
        const step = { ...state, name, kind, order, at } as StepState & { kind: Kind };
        if (step.done) step.doneAt = this.#host.now();
        const record = { ...stepRecord(jobId, key), value: JSON.stringify(step) };
        await this.#host.save([record, ...records], { add, isFinished: step.done === true });
        return step;
      },
    };
  }

  #fail(error: Error): void {
    this.afterSteps(() => this.#host.fail(error));
    this.#hasFailed = true;
  }

  /** Between steps, a shutdown is only a pause, and costs no try. */
  #stopIfAborted(step: string): Paused | undefined {
    const abort = this.#host.whyAborted();
    if (!abort) return undefined;
    if (enclosingStep(this) !== undefined) throw abort.reason;
    if (!abort.isShutdown) this.#endOtherwise ??= () => this.#host.fail(abort.reason);
    return new Paused({ step, until: this.#host.now() });
  }

  /** Steps that run side by side get to finish, and before a pause to start their successors. */
  async #endWhenQuiet(): Promise<void> {
    await nextTurn();
    if (this.#active === 0) this.#end();
  }

  #end(): void {
    if (this.#ended) return;
    this.#ended = true;
    if (this.#endOtherwise) this.#endOtherwise();
    else this.#host.pause(this.#waits);
  }
}
