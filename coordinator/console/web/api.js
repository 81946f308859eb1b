// Calls the cluster. The token lasts as long as the tab, and is never a cookie,
// so no other site can make the browser send it.

const key = 'spate-token';
const timeout = 60_000;

export const hasToken = () => sessionStorage.getItem(key) !== null;
export const keepToken = token => sessionStorage.setItem(key, token.trim());
export const forgetToken = () => sessionStorage.removeItem(key);

// call resolves to the response of an API method. Its error has the HTTP
// status, if there was an answer.
export async function call(method, request = {}) {
  const token = sessionStorage.getItem(key);
  if (!/^[!-~]+$/.test(token)) throw Object.assign(new Error('This is not a Spate token.'), {status: 401});
  const response = await fetch(`api/${method}`, {
    method: 'POST',
    headers: {Authorization: `Bearer ${token}`, 'Content-Type': 'application/json'},
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(timeout),
  }).catch(() => {
    throw new Error('The coordinator does not answer.');
  });
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), {status: response.status});
  return response.json();
}

// latest is call for one part of the page. It resolves to null when a newer
// request has been made meanwhile, since answers may come in any order.
export function latest(method) {
  let made = 0;
  return async request => {
    const mine = ++made;
    const answer = call(method, request);
    await Promise.allSettled([answer]);
    return mine === made ? answer : null;
  };
}
