// Where a download from an address would go, and why.
import {latest} from './api.js';
import {h, show} from './dom.js';
import {badge, card, loadBar, problem, Table} from './parts.js';

const fact = (label, value, from) => h('div.tile', h('span.note', label), h('strong', value || 'unknown'), h('span.note', from));
const outside = (href, text) => h('a', {href, rel: 'noreferrer', target: '_blank'}, text);

export function where() {
  const ask = latest('Where');
  const ip = h('input', {name: 'ip', required: true, placeholder: '202.96.128.86', spellcheck: 'false'});
  const path = h('input', {name: 'path', placeholder: 'games/client.zip', spellcheck: 'false'});
  const [trouble, facts, steps] = [h('div'), h('div.tiles'), h('div')];
  const candidates = new Table([
    ['Node', c => c.name], ['IDC', c => c.idc], ['Carriers', c => c.carriers.join(', ') || '–'], ['Region', c => c.region || '–'],
    ['Load', c => loadBar(c.utilisation)], ['Verdict', c => (c.verdict === 'chosen' ? badge('good', c.verdict) : c.verdict)],
  ], 'No node has joined yet.');
  const result = h('div.stack', {hidden: true}, facts, card('The choice', null, steps), card('Candidates', null, candidates.element),
    h('p.note', outside('https://db-ip.com', 'IP Geolocation by DB-IP'), ', with data from ', outside('https://www.routeviews.org', 'RouteViews'),
      ' and the ', outside('https://www.nro.net', 'NRO'), ', under ', outside('https://creativecommons.org/licenses/by/4.0/', 'CC BY 4.0'), '.'));

  function explain(w) {
    show(trouble);
    show(facts,
      fact('Goes to', w.node || 'the coordinator', w.url),
      fact('Carrier', w.carrier, [w.asn && `AS${w.asn}`, w.carrierFrom && `from ${w.carrierFrom}`].filter(Boolean).join(', ')),
      fact('Region', w.region, w.regionFrom && `from ${w.regionFrom}`));
    show(steps, h('ul.steps', w.steps.map(step => h('li', step))));
    candidates.show(w.candidates);
    result.hidden = false;
  }

  async function onsubmit(event) {
    event.preventDefault();
    try {
      const answer = await ask({ip: ip.value.trim(), path: path.value});
      if (answer) explain(answer);
    } catch (error) {
      show(trouble, problem(error));
      result.hidden = true;
    }
  }

  const form = h('form.fields', {onsubmit}, h('label', 'IP address', ip), h('label', 'File (optional)', path), h('button.primary', 'Look up'));
  return {element: h('div.view', card('Where would this address go?', 'asking adds no load', form, trouble), result), refresh() {}};
}
