import { Hono } from 'hono';
import { digest } from '../support/text.js';

// The build puts the bundled browser code in place of these, so that there is no file to find at run time.
declare const DASHBOARD_SCRIPT: string;
declare const DASHBOARD_STYLE: string;

const ICON = encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="4" fill="#2f5fd0"/><path d="M4 5h8M4 8h6M4 11h4" stroke="#fff" stroke-width="1.6" stroke-linecap="round"/></svg>',
);

/** The page and its two files. */
export function pageRoutes(): Hono {
  const [script, style] = [DASHBOARD_SCRIPT, DASHBOARD_STYLE];
  const version = digest(script, style);
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="robots" content="noindex">
<title>drayq</title>
<link rel="icon" href="data:image/svg+xml,${ICON}">
<link rel="stylesheet" href="?route=style&amp;v=${version}">
<script defer src="?route=script&amp;v=${version}"></script>
<body><noscript>The dashboard needs JavaScript.</noscript><div id="app"></div></body>
</html>`;
  const file = (type: string): Record<string, string> => ({
    'content-type': `${type}; charset=utf-8`,
    'cache-control': 'private, max-age=31536000, immutable',
  });
  return new Hono()
    .get('/', (context) => context.html(html))
    .get('/script', (context) => context.body(script, 200, file('text/javascript')))
    .get('/style', (context) => context.body(style, 200, file('text/css')));
}
