// Which parts of jobs and records are private, and how each is sealed on its way to a store and opened on its way back.
import { readMeta } from '../../job/meta-text.js';
import type { Exchange, Exchanged, Read, Snapshot, Write } from '../contract.js';
import type { JobHeader, JobPatch, NewJob } from '../jobs.js';
import { isOwnedByJob, type RecordChange, type RecordRef } from '../records.js';
import { isSealed, SEALED, type Keyring } from './keyring.js';
import { hasSealedMembers, openMembers, sealMembers } from './members.js';

/** A job's records that are the application's from end to end. Its others are drayq's own JSON. */
const WHOLE_RECORDS = new Set(['result', 'progress', 'log']);

/** The data of these rows is drayq's own JSON. */
const OWN_ROWS = new Set(['$schedule', '$cancel']);

/** Whether running a job takes a key that this process lacks. The errors of its earlier tries are only passed on. */
export function isUnopenedJob(job: { data: string; meta: string | null }): boolean {
  if (isSealed(job.data)) return true;
  if (!job.meta?.includes(SEALED)) return false;
  const { carried, givenUp, committedEnd } = readMeta(job);
  return hasSealedMembers(JSON.stringify({ carried, givenUp, committedEnd }));
}

/** The same for the steps, signals and children's results among a job's records. */
export function hasUnopenedSteps(records: ReadonlyMap<string, string>): boolean {
  for (const [key, value] of records) if (!WHOLE_RECORDS.has(key) && hasSealedMembers(value)) return true;
  return false;
}

const METAS_REMEMBERED = 4000;
const LONGEST_REMEMBERED = 2000;

export class Codec {
  readonly #keyring: Keyring;
  /** Of limited jobs, which are read again at each round until they start. */
  readonly #openedMetas = new Map<string, string>();

  constructor(keyring: Keyring) {
    this.#keyring = keyring;
  }

  readonly sealJob = <Job extends Pick<NewJob, 'name' | 'data' | 'meta'>>(job: Job): Job => ({
    ...job,
    data: OWN_ROWS.has(job.name) ? sealMembers(job.data, this.#keyring) : this.#keyring.seal(job.data),
    meta: job.meta && sealMembers(job.meta, this.#keyring),
  });

  readonly sealChange = <Change extends { set: JobPatch | null }>(change: Change): Change =>
    change.set?.meta
      ? { ...change, set: { ...change.set, meta: sealMembers(change.set.meta, this.#keyring) } }
      : change;

  sealExchange(exchange: Exchange): Exchange {
    return { ...exchange, writes: exchange.writes.map(this.#sealWrite) };
  }

  /** In place, since copies would slow a drain, and the jobs of a take are the caller's own. */
  openTaken(exchanged: Exchanged): Exchanged {
    for (const job of exchanged.jobs) {
      job.data = this.#openData(job.name, job.data);
      job.meta &&= openMembers(job.meta, this.#keyring);
    }
    return exchanged;
  }

  readonly openHeader = <Job extends JobHeader | null>(job: Job): Job =>
    job?.meta?.includes(SEALED) ? { ...job, meta: this.#openMeta(job.meta, job.isLimited) } : job;

  readonly openJob = <Job extends (JobHeader & { data: string | null }) | null>(job: Job): Job => {
    if (!job?.data) return this.openHeader(job);
    const data = this.#openData(job.name, job.data);
    return { ...job, data, meta: job.meta && openMembers(job.meta, this.#keyring) };
  };

  openSnapshot(snapshot: Snapshot, { records = [], groups = [] }: Read): Snapshot {
    const openAll = (jobs: readonly JobHeader[]): JobHeader[] => jobs.map(this.openHeader);
    const openGroup = (values: Map<string, string>, group: string): Map<string, string> =>
      new Map([...values].map(([key, value]) => [key, this.#openRecord({ group, key }, value)]));
    return {
      ...snapshot,
      jobs: snapshot.jobs.map(this.openJob),
      headers: snapshot.headers.map(this.openHeader),
      records: snapshot.records.map((value, index) => value && this.#openRecord(records[index]!, value)),
      groups: snapshot.groups.map((values, index) => openGroup(values, groups[index]!.group)),
      fronts: snapshot.fronts.map((front) => ({ ...front, limited: openAll(front.limited) })),
      lanes: snapshot.lanes.map(openAll),
      lines: snapshot.lines.map(openAll),
      expired: openAll(snapshot.expired),
    };
  }

  /** Most writes only delete a job. */
  readonly #sealWrite = (write: Write): Write => {
    const { jobs, add, records, restore } = write;
    if (!restore && !add?.length && !records?.length && !jobs?.some(({ set }) => set?.meta)) return write;
    return {
      ...write,
      jobs: jobs?.map(this.sealChange),
      add: add?.map(this.sealJob),
      restore: restore?.map(this.sealJob),
      records: records?.map(this.#sealRecord),
    };
  };

  #openMeta(sealed: string, isLimited: boolean): string {
    if (!isLimited || sealed.length > LONGEST_REMEMBERED) return openMembers(sealed, this.#keyring);
    if (this.#openedMetas.size > METAS_REMEMBERED) this.#openedMetas.clear();
    let meta = this.#openedMetas.get(sealed);
    if (meta === undefined) this.#openedMetas.set(sealed, (meta = openMembers(sealed, this.#keyring)));
    return meta;
  }

  #openData(name: string, data: string): string {
    return OWN_ROWS.has(name) ? openMembers(data, this.#keyring) : this.#keyring.open(data);
  }

  /** No two seals of a text are alike, so `expect` is only for records with nothing private, or for absence. */
  readonly #sealRecord = (change: RecordChange): RecordChange => {
    const { group, key, value } = change;
    if (!value || !isOwnedByJob(group)) return change;
    return {
      ...change,
      value: WHOLE_RECORDS.has(key) ? this.#keyring.seal(value) : sealMembers(value, this.#keyring),
    };
  };

  #openRecord({ group, key }: RecordRef, value: string): string {
    if (!isOwnedByJob(group)) return value;
    return WHOLE_RECORDS.has(key) ? this.#keyring.open(value) : openMembers(value, this.#keyring);
  }
}
