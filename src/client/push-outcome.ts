import type { PushOutcome } from '../job/pusher.js';
import { isLaterOwnId, newId } from '../support/ids.js';

/** What `tryPush` tells, for a push that answers only with an id. A duplicate's id was not made by the push. */
export async function outcomeOf(push: () => Promise<string>): Promise<PushOutcome> {
  const before = newId();
  const id = await push();
  return { id, isDuplicate: !isLaterOwnId(id, before) };
}

export function duplicateNotice(id: string): string {
  return `No job was added: job ${id} has the same unique or debounce key.`;
}
