import { DrayqError } from '../../../support/errors.js';

/** A URL without its password and its parameters, where a password can also be. It need not be valid. */
export function describeUrl(url: string): string {
  return url
    .replace(/([?&]\w*password\w*=).*/is, '$1')
    .replace(/^((?:[\w+]+:\/\/)?[^:]*):(?!\/\/).*@/s, '$1:***@')
    .replace(/\?.*/s, '');
}

/** Parses a server's URL. Node's own error would show the password. */
export function parseUrl(url: string, example: string): URL {
  // PostgreSQL leaves the host out to name a socket.
  const parsed = URL.parse(url) ?? URL.parse(url.replace('@/', '@localhost/'));
  // An "@" further on is the end of a password that has a "/" or a "#" in it.
  if (parsed && url.includes('://') && !`${parsed.pathname}${parsed.hash}`.includes('@')) return parsed;
  throw new DrayqError(
    `The store's URL is not valid. Write it as ${example}, with any of / ? # % in the password percent-encoded.`,
  );
}
