import type { VNode } from 'preact';
import type { Timeline } from '../../protocol.js';
import { compact, number, span, sum } from '../format.js';
import { Chart } from './chart.js';

export function ActivityCharts({ timeline: { points, step } }: { timeline: Timeline }): VNode {
  const times = points.map(({ at }) => at);
  const per = step === 1 ? 'a minute' : `per ${step} min`;
  const total = (key: keyof (typeof points)[number]): number => sum(points, (point) => point[key]);
  const waits = points.map(({ waited, started }) => (started ? waited / started : 0));
  return (
    <div class="charts">
      <Chart
        title="Throughput"
        summary={`${number(total('completed'))} completed`}
        times={times}
        series={[
          { label: `completed ${per}`, colour: 'chart-good', values: points.map((at) => at.completed) },
        ]}
        format={compact}
      />
      <Chart
        title="Failures"
        summary={`${number(total('failed'))} failed, ${number(total('retried'))} retried`}
        times={times}
        series={[
          { label: 'failed', colour: 'chart-bad', values: points.map(({ failed }) => failed) },
          { label: 'retried', colour: 'chart-warn', values: points.map(({ retried }) => retried) },
        ]}
        format={compact}
      />
      <Chart
        title="Waiting time"
        summary={
          total('started') ? `${span(total('waited') / total('started'))} on average` : 'nothing started'
        }
        times={times}
        series={[{ label: 'from due to start', colour: 'chart-info', values: waits }]}
        format={span}
      />
    </div>
  );
}
