// The first view: health, what is spreading, and what it costs.
import {call, latest} from './api.js';
import {Chart} from './chart.js';
import {health} from './cluster.js';
import {h, show} from './dom.js';
import {count, number, percent, rate, share, size, sum} from './format.js';
import {Grid} from './grid.js';
import {nodesOf} from './history.js';
import {card, empty, releaseLink, Table} from './parts.js';

const tile = (label, value, note, tone = 'plain') => h(`div.tile.${tone}`, h('span.note', label), h('strong', value), h('span.note', note));
const titleOf = spread => (spread.version === '0' ? 'upload' : `version ${spread.version}`);

// costs adds to each IDC what its nodes took from each other, which would
// otherwise have been paid for.
function costs(status) {
  const nodes = Map.groupBy(nodesOf(status), m => m.member.profile.idc);
  const idcs = status.idcs.map(idc => ({...idc, paid: Number(idc.entered), saved: sum(nodes.get(idc.idc) ?? [], m => m.fromIdc)}));
  const most = Math.max(...idcs.map(idc => idc.paid + idc.saved));
  return idcs.map(idc => ({...idc, most}));
}

function tiles(status, idcs) {
  const nodes = nodesOf(status);
  const up = nodes.filter(m => m.up).length;
  const [paid, saved] = [sum(idcs, i => i.paid), sum(idcs, i => i.saved)];
  const {tone, word, detail} = health(status);
  return [
    tile('Cluster', word, detail, tone),
    tile('Nodes up', number(up), `of ${number(nodes.length)}, in ${count(idcs.length, 'IDC')}`),
    tile('Live', size(status.liveBytes), `in ${count(status.releases, 'release')}`),
    tile('Serving', rate(sum(status.members, m => m.load?.downloadRate)), count(sum(status.members, m => m.load?.openDownloads), 'open download')),
    tile('Paid for', size(paid), 'into the IDCs'),
    tile('Saved', size(saved), `${percent(share(saved, paid + saved))} of what nodes fetched`),
  ];
}

export function overview() {
  const top = h('div.tiles');
  const title = h('span');
  const others = h('div.choices');
  const nothing = h('div');
  const grid = new Grid();
  const charts = [new Chart('carrierTraffic'), new Chart('nodeLoad')];
  const bills = new Table([
    ['IDC', i => i.idc],
    ['', i => h('span.bar', h('i.paid', {style: {width: percent(share(i.paid, i.most))}}), h('i.info', {style: {width: percent(share(i.saved, i.most))}}))],
    ['>Paid', i => size(i.paid)],
    ['>Repeated', i => size(i.repeated)],
    ['>Saved', i => size(i.saved)],
  ], 'No node has joined yet.', 6);
  const releaseStatus = latest('ReleaseStatus');
  let shown = null; // {release, id}, which stays until something else spreads
  let listed = {}; // the catalog's place at the last listing, and the newest entry's time

  // justPublished finds a put that was too quick to be seen spreading.
  async function justPublished(status) {
    if (listed.seq === status.cursor.seq) return null;
    const {entries} = await call('List');
    const [entry] = entries.sort((a, b) => new Date(b.modified) - new Date(a.modified));
    const known = entry?.modified === listed.modified;
    listed = {seq: status.cursor.seq, modified: entry?.modified};
    return entry && !known ? {release: entry.name, id: '0'} : null;
  }

  async function follow(status) {
    if (!status.spreads.some(s => s.id === shown?.id)) shown = status.spreads[0] ?? await justPublished(status) ?? shown;
    const choose = spread => () => {
      shown = spread;
      follow(status).catch(() => {}); // The next refresh reports it.
    };
    show(others, status.spreads.length > 1 && status.spreads.map(s =>
      h('button', {'aria-pressed': String(s.id === shown.id), onclick: choose(s)}, h('bdi', s.release), ` · ${titleOf(s)}`)));
    const answer = !shown ? {spreads: []} : await releaseStatus({name: shown.release, gridOf: shown.id, gridCells: grid.cells})
      .catch(error => (error.status === 404 ? {spreads: []} : Promise.reject(error)));
    if (!answer) return;
    const spread = answer.spreads.find(s => s.id === shown.id) ?? answer.spreads[0];
    if (shown && !spread) [shown, listed] = [null, {}];
    show(title, spread ? [releaseLink(spread.release), h('span.note', titleOf(spread))] : 'Spread');
    show(nothing, !spread && empty('Nothing is published. ', h('code', 'spate put FILE'), ' starts a spread, and it shows here.'));
    grid.show(spread);
  }

  return {
    element: h('div.view', top, card(title, null, others, nothing, grid.element),
      h('div.columns', card('Bytes by IDC', 'since the leader started', bills.element), charts.map(c => c.element))),
    async refresh(status) {
      const idcs = costs(status);
      show(top, tiles(status, idcs));
      bills.show(idcs);
      charts.forEach(chart => chart.draw());
      await follow(status);
    },
  };
}
