// The list of releases.
import {latest} from './api.js';
import {h, show} from './dom.js';
import {number, size, time} from './format.js';
import {badge, card, linkTo, problem, releaseLink, searchBox, Table} from './parts.js';

const pageSize = 100;

export function releases() {
  const list = latest('List');
  const table = new Table([
    ['Name', e => releaseLink(e.name)],
    ['State', e => [e.live ? badge('good', 'live') : badge('info', 'staged'), e.private && badge('plain', 'private')]],
    ['>Version', e => e.version], ['>Files', e => number(e.files)], ['>Size', e => size(e.size)], ['Published', e => time(e.modified)],
  ], 'No release is listed here. To reach a removed one, type its name and press Enter.', pageSize);
  const trouble = h('div');
  const pager = h('footer');
  const prefix = searchBox('Names that start with…', () => turn([]));
  let pages = []; // the last name of each page before this one

  function turn(to) {
    pages = to;
    refresh().catch(() => {}); // The next refresh reports it.
  }

  async function refresh() {
    let answer;
    try {
      answer = await list({prefix: prefix.value, after: pages.at(-1) ?? '', limit: pageSize});
    } catch (error) {
      if (error.status !== 400 && error.status !== 403) throw error;
      return show(trouble, problem(error)); // It is about the prefix.
    }
    if (!answer) return;
    show(trouble);
    table.show(answer.entries);
    show(pager, Boolean(pages.length || answer.next) && [
      h('button', {disabled: !pages.length, onclick: () => turn(pages.slice(0, -1))}, 'Previous'),
      h('button', {disabled: !answer.next, onclick: () => turn([...pages, answer.next])}, 'Next')]);
  }

  function open(event) {
    event.preventDefault();
    if (prefix.value) location.hash = linkTo({view: 'release', name: prefix.value});
  }

  return {element: h('div.view', card('Releases', h('form', {onsubmit: open}, prefix), trouble, table.element, pager)), refresh};
}
