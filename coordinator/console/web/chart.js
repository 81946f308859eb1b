// Line charts of the history.
import {h, show} from './dom.js';
import {byName, number, percent, rate} from './format.js';
import {samples, span} from './history.js';
import {card} from './parts.js';

const maxLines = 6;
const shortestSpan = 60_000;
const gap = 20_000; // between samples, which breaks a line

// An axis ends at a round number of its unit, and at no less than its floor.
const traffic = {format: rate, unit: 1 / 8, floor: 125_000};
const load = {format: percent, unit: 0.01, floor: 0.1};

const kinds = {
  nodeTraffic: {title: 'Traffic by node', note: 'to downloaders', axis: traffic},
  nodeLoad: {title: 'Load by node', note: 'share of its capacity', axis: load},
  carrierTraffic: {title: 'Traffic by carrier', note: 'counted as downloads end', axis: traffic},
  carrierLoad: {title: 'Load by carrier', note: 'of the nodes on it', axis: load},
};

export class Chart {
  #body = h('div.chart');

  // kind is one of the maps in a sample.
  constructor(kind) {
    this.kind = kind;
    this.element = card(kinds[kind].title, kinds[kind].note, this.#body);
  }

  // draw shows the busiest of the names that wanted accepts.
  draw(wanted = () => true) {
    const {title, axis} = kinds[this.kind];
    const totals = new Map();
    for (const sample of samples) {
      for (const [name, value] of sample[this.kind]) totals.set(name, (totals.get(name) ?? 0) + value);
    }
    const all = [...totals.keys()].filter(wanted).sort((a, b) => totals.get(b) - totals.get(a));
    const names = all.slice(0, maxLines).sort(byName);
    const last = samples.at(-1);
    const width = Math.min(Math.max(last.at - samples[0].at, shortestSpan), span);
    const top = axisTop(Math.max(0, ...names.flatMap(name => samples.map(s => s[this.kind].get(name) ?? 0))), axis);
    const point = (at, value) => `${(1000 - 1000 * (last.at - at) / width).toFixed(1)} ${(100 - 100 * value / top).toFixed(1)}`;
    show(this.#body,
      h('div.y', [top, top / 2, 0].map(value => h('span', axis.format(value)))),
      h('svg', {viewBox: '0 0 1000 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': title},
        h('path.rule', {d: 'M0 0H1000M0 50H1000M0 100H1000'}),
        names.map((name, i) => h(`path.line.series${i}`, {d: this.#line(name, point)}))),
      h('div.x', h('span', width < 120_000 ? `${Math.round(width / 1000)} s ago` : `${Math.round(width / 60_000)} min ago`), h('span', 'now')),
      h('ul.legend',
        names.map((name, i) => h('li', h(`i.series${i}`), h('bdi', name), h('b', last[this.kind].has(name) ? axis.format(last[this.kind].get(name)) : '–'))),
        all.length > names.length && h('li.note', `the busiest of ${number(all.length)}`),
        !all.length && h('li.note', 'Nothing to show yet')));
  }

  #line(name, point) {
    const known = samples.filter(s => s[this.kind].has(name));
    return known.map((s, i) => (i && s.at - known[i - 1].at < gap ? 'L' : 'M') + point(s.at, s[this.kind].get(name))).join('');
  }
}

function axisTop(most, {unit, floor}) {
  const units = Math.max(most, floor) / unit;
  const decade = 10 ** Math.floor(Math.log10(units));
  return unit * decade * [1, 2, 4, 6, 8, 10].find(step => step * decade >= units);
}
