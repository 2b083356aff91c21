import { formatNumber, formatRatio, STORE_NAMES, type Comparison } from './compare.ts';

const PANEL_WIDTH = 440;
const MARGIN = 24;
const HEADER = 76;
const ROW_HEIGHT = 54;
const LONGEST_BAR = 200;

const STYLE = `
  svg { font: 12px system-ui, -apple-system, 'Segoe UI', sans-serif; --ink: #1f2328; --soft: #59636e; --paper: #fff; --ours: #0969da; --theirs: #afb8c1 }
  @media (prefers-color-scheme: dark) { svg { --ink: #f0f6fc; --soft: #9198a1; --paper: #0d1117; --ours: #4493f8; --theirs: #59636e } }
  text { fill: var(--ink) } .soft { fill: var(--soft) } .title { font-size: 16px; font-weight: 600 }
  .ratio { font-size: 15px; font-weight: 600; text-anchor: end } .paper { fill: var(--paper) }
  .ours { fill: var(--ours) } .theirs { fill: var(--theirs) }`;

/** A panel for each store, with a pair of bars for each rate that has a peer. */
export function chart(comparisons: Comparison[]): string {
  const races = comparisons.filter(({ row, best }) => best && !row.baseline && !row.unit);
  const panels = [...Map.groupBy(races, ({ row }) => STORE_NAMES[row.subject.store])];
  const parts: string[] = [];
  let top = HEADER;
  for (let index = 0; index < panels.length; index += 2) {
    const pair = panels.slice(index, index + 2);
    parts.push(
      ...pair.map(([store, rows], column) => panel(store, rows, MARGIN + column * PANEL_WIDTH, top)),
    );
    top += 44 + ROW_HEIGHT * Math.max(...pair.map(([, rows]) => rows.length));
  }
  const width = 2 * PANEL_WIDTH + MARGIN / 2;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${top}" viewBox="0 0 ${width} ${top}" role="img">
<title>Jobs a second: drayq and the fastest other queue on each store</title>
<style>${STYLE}</style>
<rect class="paper" width="100%" height="100%" rx="8"/>
<text class="title" x="${MARGIN}" y="32">Jobs a second: drayq and the fastest other queue</text>
<text class="soft" x="${MARGIN}" y="52">Longer is faster. Each pair of bars has its own scale.</text>
${parts.join('\n')}
</svg>
`;
}

function panel(store: string, rows: Comparison[], left: number, top: number): string {
  const pairs = rows.map(({ row, value, best, ratio }, index) => {
    const y = 42 + index * ROW_HEIGHT;
    const bar = (kind: string, name: string, rate: number, barTop: number): string => {
      const length = Math.max(1, Math.round((rate / Math.max(value, best!.value)) * LONGEST_BAR));
      return (
        `<rect class="${kind}" y="${barTop}" width="${length}" height="11" rx="2"/>` +
        `<text class="soft" x="${length + 6}" y="${barTop + 10}">${formatNumber(rate)} ${name}</text>`
      );
    };
    return [
      `<text y="${y}">${row.name}</text>`,
      bar('ours', 'drayq', value, y + 6),
      bar('theirs', best!.name, best!.value, y + 20),
      `<text class="ratio" x="${PANEL_WIDTH - 48}" y="${y + 16}">${formatRatio(ratio!)}</text>`,
    ].join('');
  });
  const title = `<text class="title" y="18">${store}</text>`;
  return `<g transform="translate(${left} ${top})">\n${[title, ...pairs].join('\n')}\n</g>`;
}
