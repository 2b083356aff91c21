import { DrayqError, messageOf, StoreFullError, StoreUnavailableError } from '../../support/errors.js';
import { grant } from './permissions.js';

const PASSING =
  /\b(LOADING|BUSY|READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|NOREPLICAS|MISCONF|max number of clients)\b/;

const FIXES: [reply: RegExp, fix: string][] = [
  [/\b(WRONGPASS|NOAUTH)\b/, 'Check the user name and password.'],
  [/undeclared key/, 'Start Dragonfly with --default_lua_flags=allow-undeclared-keys.'],
  [/^MOVED\b/, 'It is part of a cluster: start the URL with redis+cluster://.'],
  [/cluster support disabled/, 'Start the URL with redis://.'],
  [/DB index/, 'Check the database number at the end of the URL.'],
];

const NO_CHECK = 'To encrypt and check nothing, add ?rejectUnauthorized=false.';

const HINTS: [cause: RegExp, hint: string][] = [
  [
    /alert.*(certificate|unknown ca)/,
    'It asks for a client certificate that it trusts: add ?cert=FILE&key=FILE to the URL.',
  ],
  [
    /altnames|cert's CN/,
    `Use a host that the certificate names, or add ?servername= and that name to the URL. ${NO_CHECK}`,
  ],
  [/certificate/, `To trust a private authority, add ?ca= and its PEM file's path to the URL. ${NO_CHECK}`],
  [/wrong version number|before secure TLS/, 'Check that it speaks TLS on this port.'],
  [
    /ECONNRESET|EPIPE|Connection is closed/,
    'Check that it is running, and whether it needs TLS (rediss://) or a client certificate (?cert=FILE&key=FILE).',
  ],
  [/No such master/, 'Check the name of the master.'],
  [/NOREPLICAS/, 'Check its replicas, and min-replicas-to-write.'],
  [/READONLY/, 'Unless a failover is under way, the address is that of a replica.'],
];

/** The driver's error is not kept as the cause, since it carries the command with its job data. */
export function explain(error: unknown, description: string, keyBase: string): DrayqError {
  if (error instanceof DrayqError) return error;
  const message = messageOf(error).replace(/\.?((,? with args beginning| script: (\w{40}|on @)).*)?$/s, '');
  if (/\bOOM\b/.test(message)) {
    const fix = 'Raise maxmemory, or let workers catch up.';
    return new StoreFullError(`Redis at ${description} is full, so nothing was stored. ${fix}`);
  }
  const fix = permissionFix(message, keyBase) ?? FIXES.find(([reply]) => reply.test(message))?.[1];
  if (fix || (error instanceof Error && error.name === 'ReplyError' && !PASSING.test(message))) {
    return new DrayqError(`Redis at ${description} refused: ${message}. ${fix ?? ''}`.trim());
  }
  const hint =
    HINTS.find(([cause]) => cause.test(message))?.[1] ?? 'Check that it is running, and the address.';
  return new StoreUnavailableError(`Redis at ${description} is unavailable: ${message}. ${hint}`);
}

function permissionFix(message: string, keyBase: string): string | undefined {
  if (!/\bNOPERM\b|ACL failure|The user executing the script/.test(message)) return undefined;
  const command = /run the '([\w|]+)' command/.exec(message)?.[1];
  if (command) return grant(command.startsWith('eval') ? '+eval +evalsha' : `+${command}`);
  // Before 7.2, Redis does not say which command it refused to a script.
  return grant(/\bkeys?\b/.test(message) ? `~${keyBase}*` : '+@all -@dangerous +info');
}
