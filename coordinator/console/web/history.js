// The last minutes of traffic and load, as this tab has seen them.
import {share, sum} from './format.js';

export const span = 5 * 60_000;

// A download's bytes are counted when it ends, so rates by carrier are averaged over this long.
const smoothing = 10_000;

export const nodesOf = status => status.members.filter(m => m.member.role === 'node');

// samples are oldest first. Each has its time, and maps from names to values.
export const samples = [];

export function record(status, at = Date.now()) {
  const up = status.members.filter(m => m.up);
  const nodes = nodesOf(status).filter(m => m.up);
  const each = (members, value) => new Map(members.map(m => [m.member.profile.name, value(m)]));
  const carrierBytes = new Map(status.byCarrier.map(d => [d.key, Number(d.bytes)]));
  samples.push({
    at, carrierBytes, leader: status.leader,
    nodeTraffic: each(up.filter(m => m.member.role === 'node' || Number(m.load?.downloadRate)), m => Number(m.load?.downloadRate ?? 0)),
    nodeLoad: each(nodes, m => m.utilisation),
    carrierTraffic: carrierTraffic(carrierBytes, status.leader, at),
    carrierLoad: carrierLoad(nodes),
  });
  while (samples[0].at < at - span) samples.shift();
}

// Each coordinator has its own counts, so none is compared with another's. The
// list has only the busiest carriers, so a new one in it need not have been at 0.
function carrierTraffic(bytes, leader, at) {
  const comparable = samples.slice(samples.findLastIndex(s => s.leader !== leader) + 1);
  const recent = comparable.slice(Math.max(comparable.findLastIndex(s => s.at <= at - smoothing), 0));
  const rates = new Map();
  for (const [carrier, now] of bytes) {
    const before = recent.find(s => s.carrierBytes.has(carrier) && s.at < at);
    if (before) rates.set(carrier, 1000 * Math.max(now - before.carrierBytes.get(carrier), 0) / (at - before.at));
  }
  return rates;
}

// A carrier's load is that of the nodes on it, weighted by their capacity.
function carrierLoad(nodes) {
  const links = nodes.flatMap(m => m.member.profile.carriers.map(carrier => ({carrier, load: m.utilisation, capacity: m.member.profile.capacity})));
  return new Map([...Map.groupBy(links, l => l.carrier)].map(([carrier, on]) =>
    [carrier, share(sum(on, l => l.load * l.capacity), sum(on, l => l.capacity))]));
}
