// A worker's round as a function: one round trip, and plans that are kept even behind PgBouncer.
import { NEVER } from '../jobs.js';
import { fieldsWith, IN_ORDER, JOB, STATE_CODES } from '../sql/job-rows.js';
import { MAX_PROMOTED, PROMOTION } from '../sql/look.js';
import { raw } from '../sql/statement.js';
import { ADMISSION, holding, releasing } from '../sql/take.js';
import { MOVED_WITHIN, movedByAny, movedSince, SNAPSHOT } from './bookmarks.js';
import { scanList } from './lists.js';
import { NOW, PLANNER_SETTINGS, type Names } from './schema.js';

const { pending, delayed, waiting, limited, admitted } = STATE_CODES;
const BEFORE_ALL_RANKS = -2_000_000;
const BEFORE_ALL_TIMES = Number.MIN_SAFE_INTEGER;
/** To lock so many rows costs about as much as to be ready for an error. */
const FEW = 20;

/** From the updated row of a job that had no holder. To join in the old row would cost a third more. */
const FIELDS_BEFORE_TAKE = fieldsWith('token - 1', 'attempts - 1', 'NULL');

export const NOTE_MOVE = raw(', moved_in = DEFAULT');

/**
 * `admitted` and `finished` have a line of ids, a line with their token if they all have the same, and otherwise a third
 * line with the token of each. With no number `wanted`, it only promotes. Its last row is a summary.
 *
 * A queue's bookmark has the earliest time of its delayed and waiting jobs, the earliest end of an admitted job's
 * lease, and the place of its first limited job if it has one. Each may be earlier than the truth, and never later.
 *
 * `calm_queues` has a line for each queue up to the cursor's. Their bookmarks saw every transaction before `calm_since`,
 * and show no limited job and nothing due before `calm_until`. If nothing has moved since, one statement takes from the cursor.
 */
export function createTake({ jobs, records, tags, take }: Names): string {
  const inState = (state: number | string): string =>
    `FROM ${jobs} WHERE queue = this_queue AND state = ${state}`;
  const timed = (state: number | string): string => `${inState(state)} AND sort_rank = 0 AND at >= timed_at`;
  const firstAt = (state: number): string =>
    `(SELECT at ${timed(state)} AND at < ${NEVER} ${IN_ORDER.text} LIMIT 1)`;
  const nextAt = `least(${firstAt(delayed)}, ${firstAt(waiting)}, ${NEVER})`;
  const moved = `SELECT state, sort_rank, at, id, lease_ends_at FROM ${jobs} WHERE ${MOVED_WITHIN.queue} = this_queue`;
  const earliest = (variable: string, column: string, condition: string): string =>
    `least(${variable}, min(${column}) FILTER (WHERE ${condition}))`;
  const isFirstLimited = `state = ${limited} AND (to_rank IS NULL OR (sort_rank, at, id) < (to_rank, to_at, to_id))`;
  const promoting = `UPDATE ${jobs} SET ${PROMOTION.text}${NOTE_MOVE.text} WHERE ctid = ANY (places);
      has_promoted := true;
      resumes := false`;
  const takeable = `${inState(pending)} AND lease_ends_at <= clock`;
  // Asked with the jobs, or a take that stalled could see a job that is newer than a change of the record.
  const guardHolds = `(SELECT content FROM ${records} WHERE name = guard_name) IS NOT DISTINCT FROM guard_value`;
  const parse = (list: string): string => `ids := string_to_array(split_part(${list}, chr(10), 1), ',');
    shared_token := NULLIF(split_part(${list}, chr(10), 2), '');
    tokens := jsonb_object(ids, string_to_array(NULLIF(split_part(${list}, chr(10), 3), ''), ','))`;
  const isListed = 'id = ANY (ids) AND coalesce(token = shared_token, token::text = tokens ->> id)';
  const deleting = (condition: string): string =>
    `WITH deleted AS (DELETE FROM ${jobs} WHERE ${condition} RETURNING id, owns_records, tags)
      SELECT deleted_ids || array_agg(id), owners || array_agg(id) FILTER (WHERE owns_records = 1),
        concat_ws(',', tag_entries, string_agg(replace(tags, ' ', ' ' || id || ',') || ' ' || id, ','))
      INTO deleted_ids, owners, tag_entries FROM deleted`;
  const deletingUnlocked = deleting(
    `ctid = ANY (ARRAY(SELECT ctid FROM ${jobs} WHERE ${isListed} FOR UPDATE SKIP LOCKED))`,
  );
  const taking = `UPDATE ${jobs} SET ${holding(raw('taker'), raw('clock'), raw('clock + lease')).text}, ${releasing(raw('clock')).text}`;
  const holdingPlaces = (more = ''): string =>
    `RETURN QUERY WITH held AS (${taking}${more} WHERE ctid = ANY (places))
    SELECT ${JOB.text} FROM ${jobs} WHERE ctid = ANY (places);
    has_taken := has_taken OR FOUND`;
  // The offsets keep the planner from reading a whole index to answer for all queues at once.
  const isCalm = `NOT EXISTS (SELECT FROM unnest(string_to_array(calm_queues, chr(10))) AS calm_queue WHERE EXISTS (
        SELECT FROM ${jobs} WHERE queue = calm_queue AND state = ${pending} AND lease_ends_at <= clock
        AND sort_rank < CASE WHEN calm_queue = cursor_queue THEN cursor_rank ELSE ${-BEFORE_ALL_RANKS} END OFFSET 0
      ) OR EXISTS (SELECT FROM ${jobs} WHERE ${MOVED_WITHIN.queue} = calm_queue AND moved_in >= calm_since OFFSET 0))`;
  const settings = Object.entries({ ...PLANNER_SETTINGS, plan_cache_mode: 'force_generic_plan' });
  return `CREATE OR REPLACE FUNCTION ${take}(
  queues json, bookmarks text, wanted bigint, admitted text, finished text = NULL, taker text = NULL,
  lease bigint = NULL, guard_name text = NULL, guard_value text = NULL,
  cursor_queue text = NULL, cursor_rank integer = NULL, cursor_at bigint = NULL, cursor_id text = NULL,
  front_bookmarks text = NULL, calm_queues text = NULL, calm_since xid8 = NULL, calm_until bigint = NULL
) RETURNS TABLE (fields text, job_meta text, job_data text) LANGUAGE plpgsql
${settings.map(([name, value]) => `SET ${name} = ${value}`).join(' ')}
AS $$
DECLARE
  clock bigint := ${NOW};
  ids text[];
  shared_token bigint;
  tokens jsonb;
  has_moves boolean;
  deleted_ids text[];
  unfinished text;
  owners text[];
  owner text;
  tag_entries text;
  usual_timeout text;
  has_taken boolean := false;
  stopped_by text;
  this_queue text;
  taken bigint;
  had_written boolean := pg_current_xact_id_if_assigned() IS NOT NULL;
  has_promoted boolean := false;
  bookmark text[];
  front_bookmark text;
  new_bookmarks text;
  snapshot text;
  timed_at bigint;
  lapse_at bigint;
  next_at bigint := ${NEVER};
  timed_state integer;
  resumes boolean;
  from_rank integer;
  to_rank integer;
  to_at bigint;
  to_id text COLLATE "C";
  places tid[];
BEGIN
  IF finished IS NOT NULL THEN
    ${parse('finished')};
    IF cardinality(ids) <= ${FEW} THEN
      ${deletingUnlocked};
    END IF;
    IF cardinality(deleted_ids) IS DISTINCT FROM cardinality(ids) THEN
      -- Most locks are gone in a moment, and to lock each row first would cost every job a write.
      usual_timeout := current_setting('lock_timeout');
      BEGIN
        owner := set_config('lock_timeout', '100ms', true);
        ${deleting(isListed)};
        owner := set_config('lock_timeout', usual_timeout, true);
      EXCEPTION WHEN lock_not_available THEN
        ${deletingUnlocked};
      END;
      IF cardinality(deleted_ids) IS DISTINCT FROM cardinality(ids) THEN
        unfinished := array_to_string(ARRAY(SELECT unnest(ids) EXCEPT SELECT unnest(deleted_ids)), ' ');
      END IF;
    END IF;
    IF tag_entries <> '' THEN
      DELETE FROM ${tags} WHERE name = ANY (string_to_array(tag_entries, ','));
    END IF;
    FOREACH owner IN ARRAY coalesce(owners, '{}') LOOP
      DELETE FROM ${records} WHERE name >= owner || ' ' AND name < owner || '!';
    END LOOP;
  END IF;

  IF admitted <> '' THEN
    ${parse('admitted')};
    places := ARRAY(SELECT ctid FROM ${jobs} WHERE ${isListed} AND ${guardHolds} FOR UPDATE SKIP LOCKED);
    ${holdingPlaces(`, ${ADMISSION.text}${NOTE_MOVE.text}`)};
  END IF;

  IF clock < calm_until THEN
    this_queue := cursor_queue;
    -- A job that was abandoned, or changed during this statement, is locked but not updated. The loop below takes it.
    RETURN QUERY ${taking} WHERE held_by IS NULL AND ctid = ANY (ARRAY(
      SELECT ctid ${takeable} AND (sort_rank, at, id) >= (cursor_rank, cursor_at, cursor_id)
      AND ${guardHolds} AND ${isCalm} ${IN_ORDER.text} LIMIT wanted FOR UPDATE SKIP LOCKED
    )) RETURNING ${FIELDS_BEFORE_TAKE.text}, meta, data;
    GET DIAGNOSTICS taken = ROW_COUNT;
    wanted := wanted - taken;
    has_taken := FOUND;
  END IF;

  FOR queue_index IN 0 .. json_array_length(queues) - 1 LOOP
    EXIT WHEN stopped_by IS NOT NULL OR wanted = 0;
    this_queue := queues ->> queue_index;
    resumes := this_queue IS NOT DISTINCT FROM cursor_queue;
    snapshot := coalesce(snapshot, ${SNAPSHOT});
    bookmark := string_to_array(split_part(bookmarks, chr(10), queue_index + 1), ' ');
    IF cardinality(bookmark) = 0 THEN
      bookmark := '{NULL, NULL, ${BEFORE_ALL_TIMES}, ${BEFORE_ALL_TIMES}, ${BEFORE_ALL_RANKS}, 0, -}';
    END IF;
    timed_at := bookmark[3]::bigint;
    lapse_at := bookmark[4]::bigint;
    to_rank := bookmark[5]::integer;
    to_at := bookmark[6]::bigint;
    to_id := bookmark[7];
    -- Mostly nothing has moved, and this finds it out at a fraction of the cost.
    SELECT EXISTS (${moved} AND moved_in >= bookmark[1]::xid8),
      resumes AND NOT EXISTS (SELECT ${takeable} AND sort_rank < cursor_rank)
    INTO has_moves, resumes;
    IF NOT has_moves AND bookmark[2] <> '{}' THEN
      has_moves := EXISTS (${movedByAny(moved, 'bookmark[2]')});
    END IF;
    IF has_moves THEN
      SELECT ${earliest('timed_at', 'at', `state <= ${waiting}`)},
        ${earliest('lapse_at', 'lease_ends_at', `state = ${admitted}`)},
        ${earliest('to_rank', 'sort_rank', isFirstLimited)},
        ${earliest('to_at', 'at', isFirstLimited)},
        ${earliest('to_id', 'id', isFirstLimited)}
      INTO timed_at, lapse_at, to_rank, to_at, to_id
      FROM (${movedSince(moved, 'bookmark[1]', 'bookmark[2]')}) AS moved;
    END IF;

    IF timed_at < ${NEVER} THEN
      timed_at := ${nextAt};
    END IF;
    IF lapse_at <= clock THEN
      lapse_at := (SELECT least(min(lease_ends_at), ${NEVER}) ${inState(admitted)});
    END IF;
    IF to_rank IS NOT NULL AND admitted IS NULL THEN
      front_bookmark := split_part(front_bookmarks, chr(10), queue_index + 1);
      IF front_bookmark = '' THEN
        SELECT sort_rank, at, id INTO to_rank, to_at, to_id ${inState(limited)}
        AND (sort_rank, at, id) >= (to_rank, to_at, to_id) ${IN_ORDER.text} LIMIT 1;
      ELSIF NOT EXISTS (SELECT ${inState(limited)} AND sort_rank = to_rank AND at = to_at AND id = to_id) THEN
        SELECT list_rank, list_time, list_id INTO to_rank, to_at, to_id
        FROM (SELECT this_queue, 1, front_bookmark) AS list (list_name, list_limit, list_bookmark),
          LATERAL (${scanList(jobs, 'limited')}) AS first;
      END IF;
    END IF;
    new_bookmarks := concat_ws(chr(10), new_bookmarks, concat_ws(' ', snapshot, timed_at, lapse_at, to_rank, to_at, to_id));

    IF lapse_at <= clock THEN
      places := ARRAY(SELECT ctid ${inState(admitted)} AND lease_ends_at <= clock FOR UPDATE SKIP LOCKED);
      ${promoting};
    END IF;
    IF timed_at <= clock THEN
      places := '{}';
      FOREACH timed_state IN ARRAY ARRAY[${delayed}, ${waiting}] LOOP
        places := places || ARRAY(
          SELECT ctid ${timed('timed_state')} AND at <= clock ${IN_ORDER.text} LIMIT ${MAX_PROMOTED} FOR UPDATE SKIP LOCKED
        );
      END LOOP;
      SELECT * INTO to_rank, to_at, to_id FROM (
        SELECT to_rank, to_at, to_id
        UNION ALL SELECT 0 - priority, due_at, id FROM ${jobs} WHERE ctid = ANY (places) AND is_limited = 1
      ) AS first ORDER BY 1, 2, 3 LIMIT 1;
      ${promoting};
      timed_at := ${nextAt};
    END IF;
    next_at := least(next_at, timed_at);
    CONTINUE WHEN wanted IS NULL;
    IF admitted IS NOT NULL THEN
      to_rank := NULL;
    END IF;

    LOOP
      from_rank := CASE WHEN resumes THEN cursor_rank ELSE ${BEFORE_ALL_RANKS} END;
      IF to_rank IS NULL THEN
        places := ARRAY(
          SELECT ctid ${takeable} AND (sort_rank, at, id) >= (from_rank, cursor_at, cursor_id) AND ${guardHolds}
          ${IN_ORDER.text} LIMIT wanted FOR UPDATE SKIP LOCKED
        );
      ELSE
        -- A comparison of rows does not end an index scan, so the limited job is looked for among the first.
        places := ARRAY(
          SELECT ctid FROM ${jobs} WHERE lease_ends_at <= clock AND state = ${pending} AND ${guardHolds} AND ctid = ANY (ARRAY(
            SELECT place FROM (SELECT ctid AS place, sort_rank, at, id ${takeable} ${IN_ORDER.text} LIMIT wanted) AS first
            WHERE (sort_rank, at, id) < (to_rank, to_at, to_id)
          )) FOR UPDATE SKIP LOCKED
        );
      END IF;
      IF cardinality(places) > 0 THEN
        ${holdingPlaces()};
        wanted := wanted - cardinality(places);
      END IF;
      EXIT WHEN wanted = 0 OR NOT resumes;
      resumes := false;
    END LOOP;
    IF wanted > 0 AND to_rank IS NOT NULL THEN
      stopped_by := 'limited';
    END IF;
  END LOOP;

  IF guard_name IS NOT NULL AND NOT has_taken THEN
    stopped_by := CASE WHEN ${guardHolds} THEN stopped_by ELSE 'guard' END;
  END IF;
  stopped_by := coalesce(stopped_by, CASE WHEN wanted = 0 THEN 'limit' ELSE 'empty' END);
  fields := concat_ws(' ', clock, stopped_by, next_at, has_promoted, had_written);
  job_meta := unfinished;
  job_data := new_bookmarks;
  RETURN NEXT;
END
$$`;
}
