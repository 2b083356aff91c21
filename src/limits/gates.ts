import type { Draft, Reading } from '../lifecycle/draft.js';
import type { Transition } from '../lifecycle/transition.js';
import { Gate, gateRecord } from './gate.js';
import { RateWindow, windowRecord } from './rate-window.js';
import { noticesFor, windowOf, type Rule } from './rules.js';

/** Leave for some starts under a rate limit. */
export interface Grant {
  id: string;
  lane: string;
}

/** What limits have to hear of beside the moves of jobs. */
export interface LimitNews {
  /** Grants whose jobs had started by that time. */
  starts?: readonly (Grant & { by: number })[] | undefined;
  /** How long before its turn a job should ask for its start. */
  lead?: number | undefined;
  /** Lanes that pushes have added to. */
  noticed?: readonly Rule[] | undefined;
}

/** What a batch of transitions means for limits: passes come back, jobs join lanes, others are let out. */
export function planGates(
  transitions: readonly Transition[],
  { starts = [], noticed = [], lead = 0 }: LimitNews,
  reading: Reading,
): (draft: Draft) => void {
  const gates = new Map<string, Gate>();
  const gateOf = (lane: string): Gate => gates.get(lane) ?? gates.set(lane, new Gate(lane)).get(lane)!;

  for (const rule of noticed) gateOf(rule.lane).noticed = rule;
  for (const transition of transitions) {
    const { job, meta, set, limits, handsOn } = transition;
    if (!job.lane && !meta.slot && !set?.lane) continue;
    const kept = passesAfter(transition);
    for (const lane of passesBefore(transition))
      if (lane !== handsOn && !kept.includes(lane)) gateOf(lane).returnedPasses++;
    if (set?.state === 'parked' && set.lane) gateOf(set.lane).joining.push({ ...job, at: set.at ?? job.at });
    for (const rule of [limits?.concurrency, limits?.rate])
      if (rule && gates.has(rule.lane)) gateOf(rule.lane).rule = rule;
  }
  for (const { job } of transitions) if (job.state === 'parked') gates.get(job.lane!)?.leaving.add(job.id);

  const holds = transitions.flatMap(({ hold }) => hold ?? []);
  const lanes = [...gates.keys(), ...[...starts, ...holds].map(({ lane }) => lane)];
  const windowReads = [...new Set(lanes.flatMap((lane) => windowOf(lane) ?? []))].map((name) => ({
    name,
    stored: reading.record(windowRecord(name)),
  }));
  const gateReads = [...gates.values()].map((gate) => ({
    gate,
    stored: reading.record(gateRecord(gate.lane)),
    first: reading.lane(gate.lane, gate.wanted),
  }));

  return (draft) => {
    const windows = new Map<string | undefined, RateWindow>(
      windowReads.map(({ name, stored }) => [name, new RateWindow(name, stored(), reading.now)]),
    );
    for (const { id, lane, by } of starts) windows.get(windowOf(lane))!.confirm(id, by);
    for (const { lane, until } of holds) windows.get(windowOf(lane))!.hold(until);

    const unfinished: Rule[] = [];
    for (const { gate, stored, first } of gateReads) {
      const turn = gate.turn(stored(), first(), windows.get(windowOf(gate.lane)), reading.now, lead);
      for (const { job, set } of turn.released) draft.change(job, set);
      draft.write(turn.record);
      if (turn.unfinished) unfinished.push(turn.unfinished);
    }
    for (const window of windows.values()) draft.write(window.change());
    draft.add.push(...noticesFor(unfinished));
  };
}

/** The concurrency lane whose slot it holds. */
export function slotOf(held: Pick<Transition, 'job' | 'meta'>): string | undefined {
  return passesBefore(held).find((lane) => !windowOf(lane));
}

function passesBefore({ job, meta }: Pick<Transition, 'job' | 'meta'>): string[] {
  return passes(job.state === 'parked' ? null : job.lane, meta.slot);
}

function passesAfter({ job, meta, set }: Transition): string[] {
  if (!set) return [];
  const lane = set.lane === undefined ? job.lane : set.lane;
  return passes((set.state ?? job.state) === 'parked' ? null : lane, (set.meta ?? meta).slot);
}

function passes(lane: string | null, slot: string | undefined): string[] {
  if (lane === null) return slot === undefined ? [] : [slot];
  return slot === undefined || slot === lane ? [lane] : [lane, slot];
}
