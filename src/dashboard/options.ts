import { DrayqError } from '../support/errors.js';
import * as read from '../support/options.js';

export interface Credentials {
  username: string;
  password: string;
}

type Verdict = boolean | 'read-only';

export interface DashboardOptions<Original = unknown> {
  /** For HTTP Basic authentication. They may come straight from the environment: a missing one is refused. */
  credentials?: { [Key in keyof Credentials]: string | undefined } | undefined;
  /**
   * Asked at every request. Only `true` or `'read-only'` lets it in. `original` is the request as the
   * framework gave it, with whatever its middleware has added.
   */
  authorize?: ((request: Request, original: Original) => Verdict | Promise<Verdict>) | undefined;
  /** Shows everything and changes nothing. */
  readOnly?: boolean | undefined;
}

export interface Access extends DashboardOptions {
  credentials?: Credentials | undefined;
}

/** Unlike other readers, it never shows the value. */
export const readCredentials: read.Reader<Credentials> = (value, where) => {
  const { username, password } = read.isObject(value) ? value : ({} as Record<string, unknown>);
  if (typeof username !== 'string' || !/^[^:]+$/.test(username))
    throw new DrayqError(`${where} needs a username: text that is not empty and has no colon.`);
  if (typeof password !== 'string' || password === '')
    throw new DrayqError(`${where} needs a password: text that is not empty.`);
  return { username, password };
};

export const readAccess: read.Reader<Access> = read.object({
  credentials: readCredentials,
  authorize: read.callback<Access['authorize']>(),
  readOnly: read.boolean,
});
