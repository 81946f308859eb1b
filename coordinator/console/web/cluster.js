// The members and their health.
import {h, show} from './dom.js';
import {byName, count, number, rate, size} from './format.js';
import {nodesOf} from './history.js';
import {badge, card, loadBar, matches, searchBox, Table} from './parts.js';

function quorum({leader, spareCoordinators: spare}) {
  if (spare < 0) return 'downloads go on, but nothing can change';
  if (!leader) return 'electing a leader';
  return spare ? `may lose ${count(spare, 'coordinator')}` : 'no coordinator to spare';
}

// health sums up a status, the worst news first.
export function health(status) {
  const down = status.members.filter(m => !m.up).length;
  const troubled = status.members.filter(m => m.up && m.trouble).length;
  if (status.spareCoordinators < 0) return {tone: 'bad', word: 'No quorum', detail: quorum(status)};
  if (!status.leader) return {tone: 'bad', word: 'No leader', detail: quorum(status)};
  if (down) return {tone: 'warn', word: 'Degraded', detail: `${count(down, 'member')} down`};
  if (troubled) return {tone: 'warn', word: 'Degraded', detail: `${count(troubled, 'member')} in trouble`};
  if (!nodesOf(status).length) return {tone: 'warn', word: 'No nodes', detail: 'none has joined yet'};
  return {tone: 'good', word: 'Healthy', detail: quorum(status)};
}

// state ranks the worst lowest.
function state(m) {
  if (!m.up) return {rank: 0, tone: 'bad', word: 'down'};
  if (m.trouble) return {rank: 1, tone: 'warn', word: 'trouble', why: m.trouble};
  if (m.member.draining) return {rank: 2, tone: 'plain', word: 'draining'};
  if (Number(m.incomplete)) return {rank: 3, tone: 'info', word: 'fetching'};
  return {rank: 3, tone: 'good', word: 'up'};
}

function stateCell(m) {
  const {tone, word, why} = state(m);
  return [badge(tone, word), why && h('span.note', why)];
}

const measured = (field, format) => m => (m.load ? format(m.load[field]) : '–');
const said = field => m => m.member.profile[field] || '–';
const lastColumns = [['>Stored', measured('stored', size)], ['>Room', measured('room', size)], ['Address', said('address')], ['Version', said('build')]];

export function cluster() {
  const verdict = h('span.note');
  const coordinators = new Table([
    ['Name', said('name')], ['State', stateCell], ['Raft', m => (m.leader ? 'leader' : m.voter ? 'follower' : 'no vote')], ...lastColumns,
  ], 'There is no coordinator.');
  const nodes = new Table([
    ['Name', said('name')], ['State', stateCell], ['IDC', said('idc')], ['Carriers', m => m.member.profile.carriers.join(', ') || '–'],
    ['Load', m => m.up && loadBar(m.utilisation)], ['>Traffic', measured('downloadRate', rate)], ['>Open', measured('openDownloads', number)], ...lastColumns,
  ], 'No node matches.');
  const filter = searchBox('Name, IDC, carrier or state', listNodes);
  let all = [];

  function listNodes() {
    nodes.show(all.filter(m => matches(filter, state(m).word, m.member.profile.name, m.member.profile.idc, ...m.member.profile.carriers)));
  }

  return {
    element: h('div.view', card('Coordinators', verdict, coordinators.element), card('Nodes', filter, nodes.element)),
    refresh(status) {
      show(verdict, quorum(status));
      coordinators.show(status.members.filter(m => m.member.role === 'coordinator'));
      all = nodesOf(status).sort((a, b) => state(a).rank - state(b).rank || byName(a.member.profile.name, b.member.profile.name));
      listNodes();
    },
  };
}
