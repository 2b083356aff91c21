import { DrayqError } from '../support/errors.js';
import { listOf, refuse, type Reader } from '../support/options.js';
import { digest } from '../support/text.js';

const MOST_TAGS = 20;

export const tag: Reader<string> = (value, where) =>
  typeof value === 'string' && /^(?!\s)[^\p{Cc}\p{Cs}]{1,200}(?<!\s)$/u.test(value)
    ? value
    : refuse(
        where,
        value,
        "Give a tag such as 'order:42', of 1 to 200 characters, with no control character and no space at either end.",
      );

export const tagList: Reader<string[]> = (value, where) =>
  Array.isArray(value) && value.length > MOST_TAGS ? refuseCount(where, value) : listOf(tag)(value, where);

/** A job's tags from all sources, each once. Undefined if there are none. */
export function mergeTags(job: string, ...lists: (readonly string[] | undefined)[]): string[] | undefined {
  const tags = [...new Set(lists.flatMap((list) => list ?? []))];
  if (tags.length > MOST_TAGS) refuseCount(job, tags);
  return tags.length > 0 ? tags : undefined;
}

/** What a store's index knows a tag by. Most stay as they are, so that those of related jobs lie close together. */
export function indexKey(tag: string): string {
  return /^[\w:./@=-]{1,64}$/.test(tag) ? tag : `#${digest('tag', tag)}`;
}

export function indexKeys(tags: readonly string[] | undefined): string[] | undefined {
  return tags?.map(indexKey);
}

function refuseCount(where: string, { length }: readonly unknown[]): never {
  throw new DrayqError(
    `${where} has ${length} tags. Give a job at most ${MOST_TAGS}, with those of its push and its parent.`,
  );
}
