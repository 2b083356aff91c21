import { Hono, type HonoRequest } from 'hono';
import { jobId } from '../client/inspector.js';
import { duplicateNotice, outcomeOf } from '../client/push-outcome.js';
import type { StoreQueue } from '../client/queue.js';
import { MINUTES_KEPT } from '../features/monitoring/history.js';
import { noSuchSchedule } from '../features/schedule/schedules.js';
import { FILTER_FIELDS } from '../features/steering/filter.js';
import { scheduleId } from '../job/schedule/entry.js';
import { DrayqError, messageOf } from '../support/errors.js';
import * as read from '../support/options.js';
import { mayChange, sameOrigin, type Context } from './access.js';
import { actOnIds, matchingIds } from './actions.js';
import { listChildren } from './children.js';
import type { Answer, Views } from './protocol.js';
import { DashboardViews } from './views.js';

const LONGEST_SEARCH = 1000;

/** It may be looked up as a name, which has no control characters. */
const search: read.Reader<string> = (value, where) => {
  const text = read.text(
    String(value)
      .replace(/\p{Cc}/gu, ' ')
      .trim(),
    where,
  );
  return text.length <= LONGEST_SEARCH
    ? text
    : read.refuse(where, text, `Search for at most ${LONGEST_SEARCH} characters.`);
};

const selection = { ...FILTER_FIELDS, search, group: read.text, after: read.text };
const readSelection = read.object(selection);
const readSlice = read.object({ ...selection, began: read.wholeNumber(0) }, ['state']);
const readTargets = read.object({ ids: read.text, state: FILTER_FIELDS.state, began: read.wholeNumber(0) }, [
  'ids',
]);
const readScope = read.object({ queue: read.name });
const span = { minutes: read.wholeNumber(1, MINUTES_KEPT), queue: read.name };
const readSpan = read.object(span, ['minutes']);
const readKinds = read.object({ ...span, job: read.text }, ['minutes']);
const readChildren = read.object(
  {
    id: jobId,
    step: read.text,
    state: read.oneOf('open', 'failed', 'completed'),
    after: read.wholeNumber(0),
  },
  ['id', 'step'],
);
const readSignal = read.object({ id: jobId, name: read.text }, ['id', 'name']);

type Query = Record<string, string>;

function queryOf(request: HonoRequest): Query {
  return Object.fromEntries(Object.entries(request.query()).filter(([key]) => key !== 'route'));
}

/** It comes in a header, which proxies do not log as they do a URL. */
function signalValueOf(request: HonoRequest): unknown {
  try {
    return JSON.parse(decodeURIComponent(request.header('x-drayq-value') ?? 'true'));
  } catch (error) {
    throw new DrayqError(`The value is not JSON (${messageOf(error)}). Put text in double quotes.`);
  }
}

/** Actions take their arguments from the query too, since a framework may already have read the body. */
export function apiRoutes(queue: StoreQueue): Hono<Context> {
  const { backend } = queue;
  const views = new DashboardViews(backend);
  const readers: { [Name in keyof Views]: (query: Query) => Promise<Views[Name]> } = {
    status: () => views.status(),
    timeline(query) {
      const span = readSpan(query, 'timeline:');
      return views.timeline(span.minutes, span.queue);
    },
    kinds: (query) => views.kinds(readKinds(query, 'kinds:')),
    jobs: (query) => views.jobs(readSelection(query, 'jobs:')),
    rows: ({ ids }) => views.rows(read.text(ids, 'rows: ids').split(',')),
    matching: (query) => matchingIds(backend, readSlice(query, 'matching:')),
    job: (query) => views.job(jobId(query.id, 'job: id')),
    children: (query) => listChildren(backend, readChildren(query, 'children:')),
    failures: (query) => views.failures(readScope(query, 'failures:').queue),
    limits: () => views.limits(),
    workers: () => views.workers(),
    schedule: ({ after }) => views.schedule(after && scheduleId(after, 'schedule: after')),
  };

  const api = new Hono<Context>().use(sameOrigin);
  for (const [name, reader] of Object.entries(readers)) {
    api.get(`/${name}`, async (context) => {
      const [value, { now }] = await Promise.all([reader(queryOf(context.req)), backend.store.read({})]);
      const answer: Answer<unknown> = { value, now, readOnly: context.var.readOnly };
      return context.json(answer as object);
    });
  }
  for (const action of ['retry', 'forget', 'cancel', 'run'] as const) {
    api.post(`/${action}`, mayChange, async (context) => {
      const { ids, ...counted } = readTargets(queryOf(context.req), `${action}:`);
      const acted = await actOnIds(backend, action, ids.split(','), counted);
      views.jobsChanged();
      return context.json(acted);
    });
  }
  api.post('/signal', mayChange, async (context) => {
    const { id, name } = readSignal(queryOf(context.req), 'signal:');
    if (!(await queue.signal(id, name, signalValueOf(context.req))))
      throw new DrayqError('The job has ended, so it takes no signal.');
    views.jobsChanged();
    return context.json({});
  });
  for (const action of ['pause', 'resume'] as const) {
    api.post(`/${action}`, mayChange, async (context) => {
      await queue[action](context.req.query('queue')!);
      return context.json({});
    });
  }
  api.post('/schedule/run', mayChange, async (context) => {
    const { id, isDuplicate } = await outcomeOf(() => queue.schedules.runNow(context.req.query('id')!));
    views.jobsChanged();
    return context.json(isDuplicate ? { notice: duplicateNotice(id) } : {});
  });
  for (const action of ['pause', 'resume'] as const) {
    api.post(`/schedule/${action}`, mayChange, async (context) => {
      const id = context.req.query('id')!;
      if (!(await queue.schedules[action](id))) throw noSuchSchedule(id);
      views.jobsChanged();
      return context.json({});
    });
  }
  return api;
}
