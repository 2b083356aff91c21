import type { Status } from '../../protocol.js';
import type { Route } from '../route.js';
import type { Live } from '../server.js';

export interface PageProps {
  params: Route['params'];
  status: Live<Status>;
}
