// Jobs that end together have tags from all over the index. SQLite writes each page that changes, whole, at every
// commit, and Redis waits for memory at each step of its sorted set. So their indexes have shelves: jobs that are pushed
// together share one, and a search looks on each. A stored tag starts with its shelf's number and a comma, unless that is 0.
import type { NewJob } from './jobs.js';

export const SHELVES = 32;
const JOBS_IN_A_ROW = 2048;

let taggedJobs = 0;

export function shelfFor(jobs: readonly Pick<NewJob, 'tags'>[], shelves = SHELVES): number {
  for (const { tags } of jobs) if (tags?.length) taggedJobs++;
  return Math.floor(taggedJobs / JOBS_IN_A_ROW) % shelves;
}

export function onShelf(shelf: number, tag: string): string {
  return shelf === 0 ? tag : `${shelf},${tag}`;
}

/** A job's tags as they are stored with it, with spaces between them. */
export function shelvedTags({ tags }: Pick<NewJob, 'tags'>, shelf: number): string | null {
  return tags?.length ? tags.map((tag) => onShelf(shelf, tag)).join(' ') : null;
}

export function shelfIn(stored: string | null): number {
  return stored?.includes(',') ? parseInt(stored, 10) : 0;
}

export function tagsIn(stored: string | null): string[] {
  return stored?.split(' ').map((tag) => tag.slice(tag.indexOf(',') + 1)) ?? [];
}
