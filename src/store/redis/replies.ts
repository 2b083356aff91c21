/** The answers of the scripts. A list of ids comes as one text with spaces, which is quicker to send and to parse. */
import type { Exchanged, Front, Head, Read, Searched, Snapshot } from '../contract.js';
import { comparePositions, NEVER } from '../jobs.js';
import type { JobHeader, ListedJob, StoredJob, StoredState } from '../jobs.js';
import { dataIn, decodeHanded, decodeHeader, decodeHold, decodePosition } from './job-text.js';
import type { Handed, Holder } from './job-text.js';

/** Null stands for a job that was deleted by hand. */
type Texts = (string | null)[];
type HeadsReply = [ids: string, texts: Texts, sizes: number[]] | null;
type FrontReply = [ids: string, texts: Texts, positions: string];

export type Row = [id: string, text: string, state: StoredState, hold: string | null, data: string | null];

/**
 * The jobs that were taken, if any, and a summary: the time, the refused writes, why the take ended, the next time, and
 * the jobs' ids. Each list inside a reply would cost the server a buffer of its own.
 */
export type ExchangeReply = string | [...jobs: Handed[], summary: string];

export type SearchReply = [now: number, jobs: (Row | null)[], next: string | null];

export type ReadReply = [
  now: number,
  jobs: (Row | null)[],
  headers: (Row | null)[],
  holders: (string | null)[],
  values: (string | null)[],
  groups: [keys: string[], values: string[]][],
  fronts: FrontReply[],
  lanes: HeadsReply,
  lines: HeadsReply,
  laneNames: string[],
  expired: (Row | null)[],
];

const words = (text: string | undefined): string[] => (text ? text.split(' ') : []);

export function decodeExchanged(reply: ExchangeReply, { token, worker }: Omit<Holder, 'takenAt'>): Exchanged {
  const summary = (typeof reply === 'string' ? reply : (reply.at(-1) as string)).split(' ');
  const now = Number(summary[0]);
  const nextAt = Number(summary[3] || NEVER);
  const holder = { token, worker, takenAt: now };
  return {
    now,
    refused: summary[1] ? summary[1].split(',').map(Number) : [],
    jobs: summary.slice(4).map((id, index) => decodeHanded(id, reply[index]!, holder)),
    stoppedBy: (summary[2] as Exchanged['stoppedBy'] | undefined) ?? null,
    nextAt: nextAt < NEVER ? nextAt : null,
  };
}

export function decodeSnapshot(reply: ReadReply, read: Read): Snapshot {
  const [now, jobs, headers, keys, records, groups, fronts, lanes, lines, laneNames, expired] = reply;
  return {
    now,
    jobs: jobs.map((row) => row && (decodeRow(row, Infinity) as StoredJob)),
    headers: headers.map((row) => row && headerOf(row)),
    keys,
    records,
    groups: groups.map(([names, values]) => new Map(names.map((name, index) => [name, values[index]!]))),
    fronts: fronts.map((front, index) => decodeFront(front, read.fronts![index]!.limit)),
    lanes: decodeHeads(lanes, read.lanes),
    lines: decodeHeads(lines, read.lines),
    laneNames,
    expired: expired.filter((row) => row !== null).map(headerOf),
  };
}

export function decodeSearched([now, rows, next]: SearchReply): Searched {
  return { now, jobs: rows.filter((row) => row !== null).map(headerOf), next };
}

export function decodeRow(row: Row, maxData: number): ListedJob {
  const data = dataIn(row[1]);
  const fits = data !== null && (maxData === Infinity || Buffer.byteLength(data) <= maxData);
  return Object.assign(headerOf(row), { data: fits ? data : row[4] });
}

function headerOf([id, text, state, hold]: Row): JobHeader {
  return Object.assign(decodeHeader(id, text, hold === null ? null : decodeHold(hold)), { state });
}

function decodeHeaders(ids: string[], texts: Texts, start: number, end: number): JobHeader[] {
  const headers: JobHeader[] = [];
  for (let index = start; index < end; index++) {
    const text = texts[index];
    if (text) headers.push(decodeHeader(ids[index]!, text, null));
  }
  return headers;
}

/** The positions are those of pending jobs, and then those of lapsed ones. */
function decodeFront([ids, texts, positions]: FrontReply, limit: number): Front {
  const pending = words(positions).map(decodePosition);
  return {
    limited: decodeHeaders(words(ids), texts, 0, texts.length),
    pending: pending.sort((a, b) => comparePositions(a, b, true)).slice(0, limit),
  };
}

function decodeHeads(reply: HeadsReply, heads: readonly Head[] = []): JobHeader[][] {
  if (!reply) return heads.map(() => []);
  const [idText, texts, sizes] = reply;
  const ids = words(idText);
  let end = 0;
  return sizes.map((size) => decodeHeaders(ids, texts, end, (end += size)));
}
