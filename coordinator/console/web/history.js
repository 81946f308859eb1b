// The last minutes of traffic and load, as this tab has seen them.
import {share, sum} from './format.js';

export const span = 5 * 60_000;

// Every value is an average over about this long: a node measures a quarter of
// a second at a time, and a carrier's bytes are counted when a download ends.
const smoothing = 10_000;

export const nodesOf = status => status.members.filter(m => m.member.role === 'node');

// samples are oldest first. Each has its time, and maps from names to values.
export const samples = [];

export function record(status, at = Date.now()) {
  const nodes = nodesOf(status).filter(m => m.up);
  const each = value => new Map(nodes.map(m => [m.member.profile.name, value(m)]));
  const carrierBytes = new Map(status.byCarrier.map(d => [d.key, Number(d.bytes)]));
  const last = samples.at(-1);
  const weight = last ? 1 - Math.exp(-2 * Math.max(at - last.at, 0) / smoothing) : 1;
  const averaged = (kind, values) => new Map([...values].map(([name, now]) => [name, weight * now + (1 - weight) * (last?.[kind].get(name) ?? now)]));
  samples.push({
    at, carrierBytes, leader: status.leader,
    nodeTraffic: averaged('nodeTraffic', each(m => Number(m.load?.downloadRate ?? 0))),
    nodeLoad: averaged('nodeLoad', each(m => m.utilisation)),
    carrierTraffic: carrierTraffic(carrierBytes, status.leader, at),
    carrierLoad: averaged('carrierLoad', carrierLoad(nodes)),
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
