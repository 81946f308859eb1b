// Small pieces that several views use.
import {h, show} from './dom.js';
import {number, percent} from './format.js';

export const linkTo = place => `#${new URLSearchParams(place)}`;
export const releaseLink = name => h('a', {href: linkTo({view: 'release', name})}, name);

// badge's tone is good, warn, bad, info or plain.
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const empty = (...text) => h('p.empty', text);
export const problem = error => h('p.problem', {role: 'alert'}, error.message);

export function card(title, note, ...content) {
  return h('section.card', h('header', h('h2', title), typeof note === 'string' ? h('span.note', note) : note), content);
}

// loadBar changes colour where the scheduler calls a load medium, and full.
export function loadBar(load) {
  const tone = load >= 0.9 ? 'bad' : load >= 0.5 ? 'warn' : 'info';
  return h('span.load', h('span.bar', h(`i.${tone}`, {style: {width: percent(Math.min(load, 1))}})), percent(load));
}

export const searchBox = (label, oninput) => h('input', {type: 'search', placeholder: label, 'aria-label': label, spellcheck: 'false', oninput});

// matches reports whether one of texts has what is typed in a search box.
export function matches(box, ...texts) {
  const wanted = box.value.trim().toLowerCase();
  return texts.some(text => text.toLowerCase().includes(wanted));
}

// Table shows a page of rows at a time. A column is [title, cell of a row]; a
// title that starts with > is that of a column of figures.
export class Table {
  element = h('div.table');
  #rows = [];
  #first = 0;

  constructor(columns, nothing, pageSize = 50) {
    Object.assign(this, {columns, nothing, pageSize});
  }

  show(rows) {
    this.#rows = rows;
    if (this.#first >= rows.length) this.#first = 0;
    if (!rows.length) return show(this.element, empty(this.nothing));
    const cell = (tag, title, content) => h(title.startsWith('>') ? `${tag}.figure` : tag, content);
    const page = rows.slice(this.#first, this.#first + this.pageSize);
    show(this.element,
      h('table',
        h('thead', h('tr', this.columns.map(([title]) => cell('th', title, title.replace(/^>/, ''))))),
        h('tbody', page.map(row => h('tr', this.columns.map(([title, of]) => cell('td', title, of(row))))))),
      rows.length > this.pageSize && h('footer',
        `${number(this.#first + 1)}–${number(this.#first + page.length)} of ${number(rows.length)}`,
        this.#turn('Previous', this.#first - this.pageSize), this.#turn('Next', this.#first + this.pageSize)));
  }

  #turn(label, first) {
    const onclick = () => {
      this.#first = first;
      this.show(this.#rows);
    };
    return h('button', {disabled: first < 0 || first >= this.#rows.length, onclick}, label);
  }
}
