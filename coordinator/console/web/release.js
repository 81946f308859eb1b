// One release: its versions, how far they have spread, and which is live.
import {call, latest} from './api.js';
import {h, show} from './dom.js';
import {count, number, size, time} from './format.js';
import {Grid} from './grid.js';
import {badge, card, problem, Table} from './parts.js';
import {downloadsTable} from './traffic.js';

const gone = v => Boolean(v.removedAt) || (Boolean(v.expiresAt) && new Date(v.expiresAt) <= Date.now());
const hex = base64 => Array.from(atob(base64), c => c.charCodeAt(0).toString(16).padStart(2, '0')).join('');

function stateOf(v, release) {
  if (gone(v)) return badge('bad', v.removedAt ? 'removed' : 'expired');
  const expiry = v.expiresAt && h('span.note', `expires ${time(v.expiresAt)}`);
  if (v.number === release.live) return [badge('good', 'live'), expiry];
  const schedule = v.number === release.schedule?.version && h('span.note', `goes live ${time(release.schedule.at)}`);
  return [v.liveAt ? badge('plain', 'was live') : badge('info', 'staged'), schedule, expiry];
}

// confirm asks before a version goes live, and stays open with any refusal.
function confirm({method, verb}, name, version, done) {
  const trouble = h('div');
  const now = h('input', {type: 'checkbox'});
  const go = h('button.primary', {onclick: act}, verb);
  const dialog = h('dialog', {onclose: () => dialog.remove()},
    h('h2', `Make version ${version} live?`),
    h('p', 'Everyone who asks for ', h('b', h('bdi', name)), ' will get it.'),
    method === 'Promote' && h('label', now, 'Even if an IDC lacks it (', h('code', '--now'), ')'),
    trouble,
    h('footer', h('button', {onclick: () => dialog.close(), autofocus: true}, 'Cancel'), go));

  async function act() {
    go.disabled = true;
    try {
      const outcome = await call(method, {name, version, ...(now.checked && {now: true})});
      dialog.close();
      done(outcome);
    } catch (error) {
      show(trouble, problem(error));
      go.disabled = false;
    }
  }

  document.querySelector('.view').append(dialog);
  dialog.showModal();
}

export function release(place) {
  const name = place.get('name') ?? '';
  const [releaseStatus, listVersions] = [latest('ReleaseStatus'), latest('Versions')];
  const [heading, news, choices] = [h('h1', name), h('div', {role: 'status'}), h('div.choices')];
  const grid = new Grid();
  const [byCarrier, byNode] = [downloadsTable('Carrier'), downloadsTable('Node')];
  let record = null;
  let chosen = '0'; // the ID of the spread in the grid; by default the newest
  const versions = new Table([
    ['Version', v => v.number], ['State', v => stateOf(v, record)], ['>Files', v => number(v.content.files)], ['>Size', v => size(v.content.size)],
    ['SHA-256', v => h('code', {title: hex(v.content.sha256)}, hex(v.content.sha256).slice(0, 12))],
    ['Published', v => time(v.createdAt)], ['By token', v => h('code', v.createdBy)], ['>', action],
  ], 'Its first upload is still running.', 10);
  const spreadCard = card('Spread', choices, grid.element);
  const content = h('div.stack', {hidden: true}, card('Versions', null, versions.element), spreadCard,
    h('div.columns.two', card('Downloads by carrier', null, byCarrier.element), card('Downloads by node', null, byNode.element)));
  const again = () => refresh().catch(() => {}); // The next refresh reports it.

  function action(v) {
    if (v.liveAt ? v.number === record.live && !gone(v) : gone(v)) return null;
    const change = v.liveAt ? {method: 'Rollback', verb: 'Roll back'} : {method: 'Promote', verb: 'Promote'};
    return h('button', {'aria-label': `${change.verb} version ${v.number}`, onclick: () => confirm(change, name, v.number, announce)}, change.verb);
  }

  function announce({event, unconfirmed}) {
    show(news, h('p.news', `Version ${event.version} was made live.`,
      unconfirmed.length > 0 && ` ${count(unconfirmed.length, 'server')} did not confirm: ${unconfirmed.slice(0, 10).join(', ')}${unconfirmed.length > 10 ? '…' : '.'}`));
    again();
  }

  function choice(spread, pressed) {
    const onclick = () => {
      chosen = spread.id;
      again();
    };
    return h('button', {'aria-pressed': String(pressed), onclick}, spread.version === '0' ? 'upload' : `version ${spread.version}`);
  }

  async function refresh() {
    const status = await releaseStatus({name, gridOf: chosen, gridCells: grid.cells});
    const listed = status?.release ? await listVersions({name}) : {versions: []};
    if (!status || !listed) return;
    record = listed.release;
    const spread = status.spreads.find(s => s.id === chosen) ?? status.spreads[0];
    content.hidden = false;
    spreadCard.hidden = !spread;
    show(heading, h('bdi', name), record?.private && badge('plain', 'private'));
    versions.show(listed.versions);
    show(choices, status.spreads.map(s => choice(s, s === spread)));
    grid.show(spread);
    byCarrier.show(status.byCarrier);
    byNode.show(status.byNode);
  }

  return {element: h('div.view', heading, news, content), refresh};
}
