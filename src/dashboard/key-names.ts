import { redactorFor } from '../config/redactor.js';
import type { Backend } from '../enqueue/backend.js';
import { withCarried } from '../job/carry.js';
import { parseData } from '../job/data.js';
import { limitsOf, type Rule } from '../job/limits.js';
import { readMeta } from '../job/meta-text.js';
import { keyOf, type JobSpec } from '../job/spec.js';
import { isSealed } from '../store/encryption/keyring.js';
import type { StoredJob } from '../store/jobs.js';
import type { KeyName } from './protocol.js';
import { preview } from './rows.js';

/**
 * The key under which a job waits for a limit, or without `rule` for its fair turn. Only a digest of it is stored,
 * so it is worked out again from the job's data, and told only if the redacted data gives the same.
 */
export async function nameKey(
  backend: Backend,
  spec: JobSpec | undefined,
  job: StoredJob,
  rule: Rule | undefined,
): Promise<KeyName> {
  const shown = redactorFor(backend.settings)(job).data;
  const unknown: KeyName = { kind: 'unknown', data: preview(shown) };
  const limit = rule ? spec?.[rule.option]?.find(({ id }) => id === (rule.id ?? 0)) : spec?.fair;
  if (!spec || !limit) return unknown;
  if (!limit.key) return { kind: 'none' };
  if (isSealed(job.data)) return { kind: 'hidden' };

  const { carried, limits: stored } = readMeta(job);
  const from = async <Result>(text: string, work: (data: unknown) => Result): Promise<Result | undefined> => {
    try {
      return await withCarried(backend.carry, carried, async () => {
        const input = parseData(text);
        const checked = await spec.data['~standard'].validate(input);
        // Redacted data need not fit the schema.
        return work(checked.issues ? input : checked.value);
      });
    } catch {
      return undefined;
    }
  };
  const today = await from(job.data, (data) => limitsOf(spec, data, job.queue, backend.encryption?.conceal));
  const isUnchanged = rule
    ? today?.rules.some(({ key }) => key === rule.key)
    : today?.fair?.key === stored?.fair?.key;
  if (!isUnchanged) return unknown;
  const keyIn = (data: unknown): string | undefined => keyOf(spec, rule?.option ?? 'fair', data, limit);
  const [name, nameShown] = [await from(job.data, keyIn), await from(shown, keyIn)];
  return name !== undefined && name === nameShown
    ? { kind: 'named', name: preview(name) }
    : { kind: 'hidden' };
}
