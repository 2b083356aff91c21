// A worker's round as a function: one round trip, and plans that are kept even behind PgBouncer.
import type { Exchanged, Take } from '../contract.js';
import { NEVER } from '../jobs.js';
import type { Cursor } from '../sql/cursors.js';
import { IN_ORDER, MAX_PROMOTED, STATE_CODES } from '../sql/job-rows.js';
import { nameOf } from '../sql/records.js';
import { raw, sql, type Program } from '../sql/statement.js';
import { holding, TAKEN_COLUMNS, toTakenJob } from '../sql/take.js';
import { NOW, PLANNER_SETTINGS, type Names } from './schema.js';

const { pending, delayed, waiting, failed } = STATE_CODES;
const BEFORE_ALL_RANKS = -2_000_000;

export function createExchange({ jobs, records, exchange }: Names): string {
  const inState = (state: number | string): string =>
    `FROM ${jobs} WHERE queue = this_queue AND state = ${state}`;
  const firstAt = (state: number): string => `(SELECT at ${inState(state)} ${IN_ORDER.text} LIMIT 1)`;
  const nextAt = `least(${firstAt(delayed)}, ${firstAt(waiting)})`;
  const takeable = `${inState(pending)} AND lease_until <= clock`;
  // Asked again with the jobs, or a take that stalled could see a job that is newer than a change of the record.
  const guardHolds = `(SELECT value FROM ${records} WHERE name = guard_name) IS NOT DISTINCT FROM guard_value`;
  return `CREATE OR REPLACE FUNCTION ${exchange}(
  done text[], queues json, taker text, wanted bigint, lease bigint, guard_name text, guard_value text,
  cursor_queue text, cursor_rank integer, cursor_at bigint, cursor_id text
) RETURNS TABLE (fields text, job_data text, job_meta text) LANGUAGE plpgsql
${[...PLANNER_SETTINGS, 'plan_cache_mode = force_generic_plan'].map((setting) => `SET ${setting}`).join(' ')}
AS $$
DECLARE
  clock bigint := ${NOW};
  owners text[];
  owner text;
  refused boolean := false;
  this_queue text;
  queue_next_at bigint;
  next_at bigint;
  timed_state integer;
  resumes boolean;
  from_rank integer;
  places tid[];
BEGIN
  IF cardinality(done) > 0 THEN
    WITH deleted AS (DELETE FROM ${jobs} WHERE id = ANY (done) AND state < ${failed} RETURNING id, has_records)
    SELECT array_agg(id) INTO owners FROM deleted WHERE has_records = 1;
    FOREACH owner IN ARRAY coalesce(owners, '{}') LOOP
      DELETE FROM ${records} WHERE name >= owner || ' ' AND name < owner || '!';
    END LOOP;
  END IF;

  IF guard_name IS NOT NULL THEN
    refused := NOT (${guardHolds});
  END IF;

  FOR queue_index IN 0 .. json_array_length(queues) - 1 LOOP
    EXIT WHEN refused OR wanted = 0;
    this_queue := queues ->> queue_index;
    resumes := this_queue IS NOT DISTINCT FROM cursor_queue;
    SELECT ${nextAt},
      resumes AND NOT EXISTS (SELECT ${takeable} AND sort_rank < cursor_rank)
    INTO queue_next_at, resumes;

    IF queue_next_at <= clock THEN
      FOREACH timed_state IN ARRAY ARRAY[${delayed}, ${waiting}] LOOP
        places := ARRAY(
          SELECT ctid ${inState('timed_state')} AND sort_rank = 0 AND at <= clock
          ${IN_ORDER.text} LIMIT ${MAX_PROMOTED} FOR UPDATE SKIP LOCKED
        );
        UPDATE ${jobs} SET state = ${pending}, sort_rank = 0 - priority WHERE ctid = ANY (places);
      END LOOP;
      queue_next_at := ${nextAt};
      resumes := false;
    END IF;
    next_at := least(next_at, queue_next_at);

    LOOP
      from_rank := CASE WHEN resumes THEN cursor_rank ELSE ${BEFORE_ALL_RANKS} END;
      places := ARRAY(
        SELECT ctid ${takeable} AND (sort_rank, at, id) >= (from_rank, cursor_at, cursor_id) AND ${guardHolds}
        ${IN_ORDER.text} LIMIT wanted FOR UPDATE SKIP LOCKED
      );
      IF cardinality(places) > 0 THEN
        RETURN QUERY SELECT ${TAKEN_COLUMNS} FROM ${jobs} WHERE ctid = ANY (places);
        UPDATE ${jobs} SET ${holding(raw('taker'), raw('clock'), raw('clock + lease')).text}
        WHERE ctid = ANY (places);
        wanted := wanted - cardinality(places);
      END IF;
      EXIT WHEN wanted = 0 OR NOT resumes;
      resumes := false;
    END LOOP;
  END LOOP;

  fields := concat_ws(' ', clock, refused::text, coalesce(next_at, ${NEVER}));
  RETURN NEXT;
END
$$`;
}

export function* callExchange(
  names: Names,
  done: readonly string[],
  take: Take | null,
  cursor: Cursor | null,
): Program<Exchanged> {
  const { worker = '', queues = [], limit = 0, lease = 0, onlyIf } = take ?? {};
  const { priority = 0, at = 0, id = '' } = cursor?.place ?? {};
  const rows = yield sql`SELECT * FROM ${raw(names.exchange)}(
    string_to_array(${done.join(' ')}, ' '), ${JSON.stringify(queues)}, ${worker}, ${limit}, ${lease},
    ${onlyIf ? nameOf(onlyIf) : null}, ${onlyIf?.value ?? null}, ${cursor?.queue ?? null}, ${0 - priority}, ${at}, ${id})`;
  const jobs = rows.slice(0, -1).map((row) => toTakenJob(row, worker));
  const [now, refused, nextAt] = (rows.at(-1)![0] as string).split(' ');
  const hasNext = jobs.length < limit && Number(nextAt) < NEVER;
  return { now: Number(now), jobs, nextAt: hasNext ? Number(nextAt) : null, refused: refused === 'true' };
}
