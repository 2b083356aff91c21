import type { JobMeta } from './meta.js';
import { fromFormat1, isFormat1 } from './meta-format-1.js';

const NO_META: JobMeta = Object.freeze({});

// Jobs that were pushed together, or wait for the same limits, mostly have the same.
let last = { text: '', meta: NO_META };
const ofLimited = new Map<string, JobMeta>();
const MOST_REMEMBERED = 4000;

export function readMeta({ meta: text }: { meta: string | null }): JobMeta {
  if (text === null) return NO_META;
  if (text !== last.text) last = { text, meta: ofLimited.get(text) ?? remembered(parseMeta(text)) };
  return last.meta;
}

function remembered(meta: JobMeta): JobMeta {
  if (!meta.limits || meta.history || meta.unique || meta.tags || meta.trace || meta.outboxAt) return meta;
  if (ofLimited.size === MOST_REMEMBERED) ofLimited.clear();
  // The text that was read may be a slice of a whole reply, which it would keep in memory.
  ofLimited.set(JSON.stringify(meta), meta);
  return meta;
}

function parseMeta(text: string): JobMeta {
  try {
    const stored = JSON.parse(text) as object;
    return isFormat1(stored) ? fromFormat1(stored) : stored;
  } catch {
    // One damaged row must not stop a worker.
    return NO_META;
  }
}

export function writeMeta(meta: JobMeta): string | null {
  const text = JSON.stringify(meta);
  return text === '{}' ? null : text;
}
