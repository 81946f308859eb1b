// Who downloads what, and from where.
import {Chart} from './chart.js';
import {h} from './dom.js';
import {number, size} from './format.js';
import {card, matches, releaseLink, searchBox, Table} from './parts.js';

export function downloadsTable(title, nameOf = key => key) {
  return new Table([[title, d => nameOf(d.key)], ['>Downloads', d => number(d.downloads)], ['>Sent', d => size(d.bytes)]], 'No downloads yet.', 10);
}

export function traffic() {
  const ofNodes = [new Chart('nodeTraffic'), new Chart('nodeLoad')];
  const ofCarriers = [new Chart('carrierTraffic'), new Chart('carrierLoad')];
  const byCarrier = downloadsTable('Carrier');
  const byRelease = downloadsTable('Release', releaseLink);
  const filter = searchBox('Filter by node, IDC or carrier', draw);
  let profiles = null;

  function draw() {
    if (!profiles) return;
    const chosen = profiles.filter(p => matches(filter, p.name, p.idc, ...p.carriers));
    const [names, carriers] = [new Set(chosen.map(p => p.name)), new Set(chosen.flatMap(p => p.carriers))];
    ofNodes.forEach(chart => chart.draw(name => names.has(name)));
    ofCarriers.forEach(chart => chart.draw(carrier => carriers.has(carrier) || matches(filter, carrier)));
  }

  return {
    element: h('div.view', h('div.toolbar', h('h1', 'Traffic'), filter),
      h('div.columns.two', [...ofNodes, ...ofCarriers].map(chart => chart.element),
        card('Downloads by carrier', 'the busiest, over all time', byCarrier.element),
        card('Downloads by release', 'the busiest, over all time', byRelease.element))),
    refresh(status) {
      profiles = status.members.map(m => m.member.profile);
      draw();
      byCarrier.show(status.byCarrier);
      byRelease.show(status.byRelease);
    },
  };
}
