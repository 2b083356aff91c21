import type { MiddlewareHandler } from 'hono';
import { basicAuth } from 'hono/basic-auth';
import { HTTPException } from 'hono/http-exception';
import type { Access } from './options.js';

export interface Context {
  /** The request as the framework gave it. */
  Bindings: { original: unknown };
  Variables: { readOnly: boolean };
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

function forbid(message: string): never {
  throw new HTTPException(403, { message });
}

/** Without credentials, a page elsewhere could point a name of its own at this address and read it. */
const loopbackOnly: MiddlewareHandler = (context, next) =>
  isLoopback(new URL(context.req.url).hostname)
    ? next()
    : forbid('Without credentials the dashboard answers only to localhost.');

/** Browsers send cookies and credentials along with another site's requests too. */
export const sameOrigin: MiddlewareHandler = ({ req }, next) => {
  const [site, origin] = [req.header('sec-fetch-site'), req.header('origin')];
  // Browsers send Sec-Fetch-Site only to HTTPS and loopback. It holds even where a proxy rewrites Host.
  const hosts = [req.header('host') ?? new URL(req.url).host, req.header('x-forwarded-host')];
  const isOwn = site
    ? site === 'same-origin' || site === 'none'
    : !origin || (URL.canParse(origin) && hosts.includes(new URL(origin).host));
  return isOwn
    ? next()
    : forbid('The request came from another origin. A proxy has to pass on Host or X-Forwarded-Host.');
};

export const mayChange: MiddlewareHandler<Context> = (context, next) => {
  if (context.var.readOnly) forbid('The dashboard is read-only.');
  // A form cannot set a header.
  if (!context.req.header('x-drayq-action')) forbid('An action needs the header X-Drayq-Action.');
  return next();
};

/** Who gets in. With neither credentials nor `authorize`, only those who ask for a loopback name. */
export function guards({ credentials, authorize, readOnly }: Access): MiddlewareHandler<Context>[] {
  const decide: MiddlewareHandler<Context> = async (context, next) => {
    const verdict = authorize ? await authorize(context.req.raw, context.env.original) : true;
    if (verdict !== true && verdict !== 'read-only') forbid('You may not see this dashboard.');
    context.set('readOnly', readOnly === true || verdict === 'read-only');
    await next();
  };
  if (credentials) return [basicAuth({ ...credentials, realm: 'drayq' }), decide];
  return authorize ? [decide] : [loopbackOnly, decide];
}
