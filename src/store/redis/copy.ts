// The `copy` capability: all that the server has of jobs and records, out and in.
import type { Exchanged, Read, Write } from '../contract.js';
import type { JobEntries } from '../jobs.js';
import type { RecordPage } from '../records.js';
import { tagsIn } from '../shelves.js';
import type { Run } from './connection.js';
import { decodeEntries, encodeWhole } from './job-text.js';
import { RECORD_PAGE, RESTORE } from './lua/copying.js';
import type { Row } from './replies.js';
import { encodeRecordChange, isBulky } from './requests.js';

type PageReply = [
  records: [group: string, key: string, size: number, expiresAt: string | null][],
  next: string | null,
];

/** Such a row ends with the job's tags. */
export function entriesIn(row: Row): JobEntries {
  return { ...decodeEntries(row[1]), tags: tagsIn(row.at(5) as string | null) };
}

export async function readRecordPage(run: Run, page: NonNullable<Read['recordPage']>): Promise<RecordPage> {
  const [found, next] = await run<PageReply>(RECORD_PAGE, [JSON.stringify(page)]);
  const records = found.map(([group, key, size, time]) => ({
    group,
    key,
    size,
    expiresAt: time === null ? null : Number(time),
  }));
  return { records, next };
}

export async function restore(
  run: Run,
  { restore: jobs = [], records = [] }: Write,
  token: string,
): Promise<Exchanged> {
  const input = {
    ids: jobs.map(({ id }) => id),
    keys: jobs.flatMap(({ key }) => key?.name ?? []),
    tags: jobs.map(({ tags }) => tags.join(' ')),
    queues: [...new Set(jobs.map(({ queue }) => queue))],
    records: records.map(encodeRecordChange),
  };
  const texts = jobs.flatMap((job) =>
    isBulky(job) ? [encodeWhole(job, token, true), job.data] : encodeWhole(job, token, false),
  );
  const [now, hasApplied] = await run<[number, number]>(RESTORE, [JSON.stringify(input), ...texts]);
  return { now, refused: hasApplied ? [] : [0], jobs: [], stoppedBy: null, nextAt: null };
}
