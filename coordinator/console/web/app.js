// Signs in, shows the view that the address names, and keeps it fresh.
import {call, forgetToken, hasToken, keepToken} from './api.js';
import {cluster, health} from './cluster.js';
import {h, show} from './dom.js';
import {record} from './history.js';
import {overview} from './overview.js';
import {badge, linkTo, problem} from './parts.js';
import {release} from './release.js';
import {releases} from './releases.js';
import {traffic} from './traffic.js';
import {where} from './where.js';

// A view's open returns its element and refresh(status). Only admins have a status.
const views = new Map(Object.entries({
  overview: {tab: 'Overview', open: overview},
  releases: {tab: 'Releases', open: releases, forPublishers: true},
  release: {under: 'releases', open: release, forPublishers: true},
  traffic: {tab: 'Traffic', open: traffic},
  cluster: {tab: 'Cluster', open: cluster},
  where: {tab: 'Where', open: where},
}));

// The page rests for several times as long as a refresh took, so that it asks
// less of a large or busy cluster.
const restAfter = took => Math.min(Math.max(4 * took, 1000), 10_000);

const root = document.getElementById('app');
const place = () => new URLSearchParams(location.hash.slice(1));
const brand = () => h('span.brand', h('img', {src: 'console/icon.svg', alt: ''}), 'Spate');
let session = null;

class Session {
  #tabs = h('nav');
  #health = h('span');
  #trouble = h('div');
  #main = h('main');
  #status = null;
  #view = null;

  constructor(token) {
    this.admin = token.role === 'admin';
    root.replaceChildren(
      h('header.top', brand(), this.#tabs, this.#health, h('span.note', `${token.role} ${token.id}`), h('button', {onclick: () => signOut()}, 'Sign out')),
      this.#trouble, this.#main);
  }

  route() {
    const allowed = new Map([...views].filter(([, view]) => this.admin || view.forPublishers));
    const name = allowed.has(place().get('view')) ? place().get('view') : [...allowed.keys()][0];
    const {under = name, open} = allowed.get(name);
    show(this.#tabs, [...allowed].map(([view, {tab}]) => tab && h('a', {href: linkTo({view}), 'aria-current': view === under && 'page'}, tab)));
    this.#view = open(place());
    this.#main.replaceChildren(this.#view.element);
    if (this.#status || !this.admin) this.#attempt(() => this.#view.refresh(this.#status));
  }

  async run() {
    while (session === this) {
      const began = performance.now();
      if (!document.hidden) await this.#attempt(() => this.#refresh());
      await new Promise(wake => setTimeout(wake, restAfter(performance.now() - began)));
    }
  }

  async #refresh() {
    if (this.admin) {
      this.#status = await call('Status').catch(error => {
        show(this.#health, badge('bad', 'Out of date'));
        throw error;
      });
      record(this.#status);
      const {tone, word} = health(this.#status);
      show(this.#health, badge(tone, word));
    }
    await this.#view.refresh(this.#status);
  }

  async #attempt(work) {
    try {
      await work();
      show(this.#trouble);
    } catch (error) {
      if (error.status === 401 && session === this) signOut(error);
      else show(this.#trouble, problem(error));
    }
  }
}

function askForToken(error) {
  session = null;
  const token = h('input', {type: 'password', name: 'token', required: true, autocomplete: 'off', placeholder: 'spate1_…'});
  const onsubmit = event => {
    event.preventDefault();
    keepToken(token.value);
    signIn();
  };
  root.replaceChildren(h('form.card.signin', {onsubmit}, brand(), h('label', 'Token', token), error && problem(error), h('button.primary', 'Sign in'),
    h('p.note', 'The first is in ', h('code', 'admin.token'), ' in the founder’s data directory. ', h('code', 'spate token create'), ' makes more.')));
  token.focus();
}

function signOut(error) {
  forgetToken();
  askForToken(error);
}

async function signIn() {
  if (!hasToken()) return askForToken();
  try {
    const {token} = await call('Whoami');
    if (token.role !== 'admin' && token.role !== 'publisher') return signOut(new Error(`This token only lets a ${token.role} join. Use an admin’s or a publisher’s.`));
    session = new Session(token);
    session.route();
    session.run();
  } catch (error) {
    (error.status === 401 ? signOut : askForToken)(error);
  }
}

// A token in the address signs in, and is taken out of the tab's history.
function navigate() {
  const wanted = place();
  if (wanted.has('token')) {
    keepToken(wanted.get('token'));
    wanted.delete('token');
    history.replaceState(null, '', wanted.size ? linkTo(wanted) : location.pathname);
    session = null;
  }
  if (session) session.route();
  else signIn();
}

addEventListener('hashchange', navigate);
navigate();
