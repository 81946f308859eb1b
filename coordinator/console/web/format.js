// Figures in words. The API sends 64-bit numbers as strings, so all take either.

function scaled(value, step, units) {
  let n = Number(value);
  let unit = 0;
  for (; n >= 999.5 && unit < units.length - 1; unit++) n /= step;
  return `${Number(n.toFixed(unit === 0 || n >= 100 ? 0 : n >= 10 ? 1 : 2))} ${units[unit]}`;
}

export const size = bytes => scaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB']);
export const rate = bytesPerSecond => scaled(8 * bytesPerSecond, 1000, ['bit/s', 'kbit/s', 'Mbit/s', 'Gbit/s', 'Tbit/s']);
export const number = n => Number(n).toLocaleString('en');
export const count = (n, noun) => `${number(n)} ${noun}${Number(n) === 1 ? '' : 's'}`;
export const time = stamp => new Date(stamp).toLocaleString(undefined, {dateStyle: 'medium', timeStyle: 'short'});

// percent rounds down, so that only all is 100%.
export const percent = share => `${Math.floor(100 * share + 1e-9)}%`;
export const share = (part, whole) => (Number(whole) ? part / whole : 0);
export const sum = (list, of) => list.reduce((total, item) => total + Number(of(item) ?? 0), 0);
export const byName = new Intl.Collator('en', {numeric: true}).compare;
