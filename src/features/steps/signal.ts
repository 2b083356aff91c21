import { checkData } from '../../job/data.js';
import type { Job } from '../../job/job.js';
import { readMeta } from '../../job/meta-text.js';
import { toPlainJson } from '../../job/plain-json.js';
import { signalSchema } from '../../job/signals.js';
import type { JobSpec } from '../../job/spec.js';
import { stepAside } from '../../lifecycle/plans.js';
import type { Writer } from '../../lifecycle/writer.js';
import type { Store } from '../../store/contract.js';
import { hasEnded } from '../../store/jobs.js';
import { DrayqError } from '../../support/errors.js';
import { show } from '../../support/text.js';
import { newsFor } from './fan-in.js';
import { signalRecord, stepKey } from './records.js';

/** How long after its commit a held job is waited for. */
const LONGEST_RELEASE = 2000;

export interface Signal {
  /** The definition that the sender has given, if any. */
  job: JobSpec | undefined;
  /** The config's jobs, among which the definition is looked for otherwise. */
  known: readonly Job[];
  id: string;
  name: string;
  value: unknown;
}

/** Keeps a signal for a job's `waitFor`, and wakes the job if it is there already. The first signal counts. */
export async function sendSignal(
  store: Store,
  writer: Writer,
  { job: spec, known, id, name, value }: Signal,
  maxBytes: number,
): Promise<boolean> {
  let text = await checkedText(spec, name, value, maxBytes);
  const step = stepKey(name);
  const record = signalRecord(id, step);
  const releasedBy = performance.now() + LONGEST_RELEASE;
  for (let refusals = 1; ; await stepAside(refusals++)) {
    const { headers, records, now } = await store.read({ headers: [id], records: [record] });
    const [job] = headers;
    if (job && spec && job.name !== spec.name)
      throw new DrayqError(`signal: ${id} is a ${job.name} job, not ${spec.name}. Check the id.`);
    if (!job || hasEnded(job)) return false;
    const found = spec ? undefined : known.find((each) => each.name === job.name)?.['~spec'];
    if (found?.signals) text = await checkedText(found, name, value, maxBytes);
    if (records[0] !== null) return true;
    // Its release replaces a held job, records and all. Until its transaction has committed, it does not exist.
    if (readMeta(job).held) {
      if (performance.now() > releasedBy) return false;
      continue;
    }
    const news = newsFor(job, [step], now, [
      { ...record, expect: null, value: `{"at":${now},"value":${text}}` },
    ]);
    await writer.write([news]);
    if (news.status === 'declined') throw news.error;
    if (news.status === 'applied') return true;
  }
}

async function checkedText(
  spec: JobSpec | undefined,
  name: string,
  value: unknown,
  maxBytes: number,
): Promise<string> {
  const schema = spec && signalSchema(spec, name);
  const where = `signal ${show(name)}: value`;
  return (schema ? await checkData(schema, value, maxBytes, where) : toPlainJson(value, maxBytes, where))
    .text;
}
