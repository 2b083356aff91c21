import { serveParent } from '../supervisor/child/serve-parent.js';

serveParent();
