// The grid of chunks by node: one canvas for each IDC, one row for each node.
import {h, show} from './dom.js';
import {byName, count, number, percent, share, size} from './format.js';
import {badge, empty, matches, searchBox} from './parts.js';

// Up to this many nodes have rows tall enough for a name.
const maxNamed = 60;
const named = {cells: 128, row: 19, gap: 2};
const dense = {cells: 96, row: 4, gap: 1};
const maxCanvasHeight = 800;

export class Grid {
  #summary = h('div.summary');
  #sites = h('div.sites');
  #pointed = h('p.note');
  #filter = searchBox('Filter by node or IDC', () => this.#draw());
  #views = new Map(); // by IDC
  #spread = null;
  #rows = new Map(); // by node: its cells now, and at the look before
  #shape = named;
  #legend = h('div.key', h('span', h('i.held'), 'held'), h('span', h('i.fresh'), 'just arrived'), h('span', h('i.missing'), 'missing'), this.#pointed);

  element = h('div.grid', {hidden: true}, h('div.toolbar', this.#summary, this.#filter), this.#sites, this.#legend);

  // cells is how many to ask for in each row.
  get cells() {
    return this.#shape.cells;
  }

  // show takes a spread whose nodes have grids, or nothing.
  show(spread) {
    this.element.hidden = !spread;
    if (!spread) return;
    const earlier = spread.id === this.#spread?.id ? this.#rows : new Map();
    this.#rows = new Map(spread.idcs.flatMap(idc => idc.nodes).map(node => {
      const now = Uint8Array.from(atob(node.grid), c => c.charCodeAt(0));
      const before = earlier.get(node.name)?.now;
      // Cells that fold several chunks move as an upload grows, and cannot be compared.
      const comparable = before && (spread.chunks === this.#spread.chunks ? before.length === now.length : Number(spread.chunks) === now.length);
      return [node.name, {now, before: comparable ? before : now}];
    }));
    this.#spread = spread;
    this.#draw();
  }

  #draw() {
    const spread = this.#spread;
    const idcs = spread.idcs.toSorted((a, b) => byName(a.idc, b.idc))
      .map(idc => ({idc, nodes: idc.nodes.filter(n => matches(this.#filter, n.name, idc.idc)).sort((a, b) => byName(a.name, b.name))}))
      .filter(({nodes}) => nodes.length);
    this.#shape = idcs.flatMap(({nodes}) => nodes).length <= maxNamed ? named : dense;
    this.#sites.classList.toggle('dense', this.#shape === dense);
    this.#views = new Map(idcs.map(({idc}) => [idc.idc, this.#views.get(idc.idc) ?? new Site(this.#pointed, this.#zoom)]));
    const elements = [...this.#views.values()].map(view => view.element);
    if (!elements.length) this.#sites.replaceChildren(empty(spread.idcs.length ? 'No node matches.' : spread.chunks === '0' ? 'It has no chunks so far.' : 'No node has joined yet.'));
    else if (elements.length !== this.#sites.children.length || elements.some((e, i) => e !== this.#sites.children[i])) this.#sites.replaceChildren(...elements);
    this.#summarise();

    // All reading of the layout comes before any writing, or each IDC would cost a reflow.
    for (const {idc, nodes} of idcs) this.#views.get(idc.idc).describe(spread, idc, nodes, this.#shape);
    const widths = [...this.#views.values()].map(view => view.canvas.clientWidth);
    const style = getComputedStyle(this.element);
    const colours = Object.fromEntries(['held', 'fresh', 'missing'].map(name => [name, style.getPropertyValue(`--${name}`)]));
    idcs.forEach(({idc, nodes}, i) => this.#views.get(idc.idc).paint(nodes.map(n => this.#rows.get(n.name)), widths[i], this.#shape, colours));
  }

  #zoom = idc => {
    this.#filter.value = this.#filter.value === idc ? '' : idc;
    this.#draw();
  };

  #summarise() {
    const spread = this.#spread;
    const nodes = spread.idcs.flatMap(idc => idc.nodes);
    const cells = Math.max(...[...this.#rows.values()].map(row => row.now.length), 1);
    const folded = spread.chunks / cells;
    show(this.#summary,
      nodes.length > 0 && [h('b', `${number(nodes.filter(n => n.complete).length)} of ${count(nodes.length, 'node')} complete`), ' · '],
      `${size(spread.bytes)} in ${count(spread.chunks, 'chunk')}`, folded > 1 && `, about ${number(folded.toFixed(folded < 10 ? 1 : 0))} to a cell`);
  }
}

// Site is one IDC's part of the grid.
class Site {
  canvas = h('canvas', {role: 'img'});
  #head = h('header');
  #names = h('ul.names');
  #states = h('ul.states');
  #nodes = [];
  #state = () => '';
  element = h('section.site', this.#head, h('div.rows', this.#names, this.canvas, this.#states));

  // pointed is where to describe the node under the pointer.
  constructor(pointed, zoom) {
    this.zoom = zoom;
    this.canvas.onpointermove = event => {
      const node = this.#nodes[Math.floor(this.#nodes.length * event.offsetY / this.canvas.clientHeight)];
      show(pointed, node && [h('bdi', node.name), `: ${this.#state(node)}`]);
    };
    this.canvas.onpointerleave = () => show(pointed);
  }

  describe(spread, idc, nodes, shape) {
    this.#nodes = nodes;
    this.#state = n => (n.complete ? 'complete' : [percent(share(n.held, spread.bytes)), n.waiting].filter(Boolean).join(' · '));
    const complete = `${number(idc.nodes.filter(n => n.complete).length)}/${number(idc.nodes.length)} complete`;
    this.canvas.setAttribute('aria-label', `${idc.idc}: ${complete}`);
    show(this.#head,
      h('button.link', {onclick: () => this.zoom(idc.idc), title: 'Filter by this IDC'}, idc.idc),
      idc.hasCopy ? badge('good', 'has a copy') : badge('info', `${percent(share(idc.held, spread.bytes))} inside`),
      h('span.note', shape === named ? `${size(idc.entered)} paid for` : complete),
      shape === named && Number(idc.repeated) > 0 && badge('warn', `${size(idc.repeated)} repeated`));
    const listed = shape === named ? nodes : [];
    show(this.#names, listed.map(n => h('li', {title: n.name}, n.name)));
    show(this.#states, listed.map(n => h(n.complete ? 'li.done' : 'li', {title: this.#state(n)}, this.#state(n))));
  }

  paint(rows, cssWidth, shape, colours) {
    const cssRow = shape === named ? shape.row : Math.max(Math.min(shape.row, Math.floor(maxCanvasHeight / rows.length)), 1);
    const scale = devicePixelRatio;
    const width = Math.round(cssWidth * scale);
    const rowGap = cssRow >= dense.row ? Math.round(shape.gap * scale) : 0;
    this.canvas.style.height = `${rows.length * cssRow}px`;
    Object.assign(this.canvas, {width, height: Math.round(rows.length * cssRow * scale)});
    const pen = this.canvas.getContext('2d');
    rows.forEach(({now, before}, r) => {
      const y = Math.round(r * cssRow * scale);
      const height = Math.round((r + 1) * cssRow * scale) - y - rowGap;
      const cellGap = shape === named && width / now.length >= 5 * scale ? Math.round(scale) : 0;
      const edge = cell => Math.round(cell * width / now.length);
      const fresh = cell => now[cell] === 255 && now[cell] > (before[cell] ?? 0);
      const fill = (colour, alpha, from, to) => {
        Object.assign(pen, {fillStyle: colour, globalAlpha: alpha});
        pen.fillRect(edge(from), y, edge(to) - edge(from) - cellGap, height);
      };
      for (let from = 0, to = 1; from < now.length; from = to++) {
        while (!cellGap && now[to] === now[from] && fresh(to) === fresh(from)) to++;
        if (now[from] < 255) fill(colours.missing, 1, from, to);
        // A cell that lacks one chunk in hundreds must not look whole.
        if (now[from]) fill(fresh(from) ? colours.fresh : colours.held, now[from] === 255 ? 1 : 0.15 + 0.55 * now[from] / 255, from, to);
      }
    });
  }
}
