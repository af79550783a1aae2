// A mask is {top, rows}. Each row lists where its runs start and stop, so that work follows outlines, not areas.

export const EMPTY = { top: 0, rows: [] };

const rowAt = (mask, y) => mask.rows[y - mask.top] ?? [];

function remembered(compute) {
  const known = new WeakMap();
  return (mask) => known.get(mask) ?? known.set(mask, compute(mask)).get(mask);
}

function trimmed(top, rows) {
  const first = rows.findIndex((row) => row.length);
  return first < 0 ? EMPTY : { top: top + first, rows: rows.slice(first, rows.findLastIndex((row) => row.length) + 1) };
}

function combinedRow(first, second, rule) {
  const row = [];
  for (let i = 0, j = 0; i < first.length || j < second.length; ) {
    const x = Math.min(first[i] ?? Infinity, second[j] ?? Infinity);
    while (first[i] === x) i++;
    while (second[j] === x) j++;
    if (rule(i % 2 === 1, j % 2 === 1) !== (row.length % 2 === 1)) row.push(x);
  }
  return row;
}

function combined(first, second, rule) {
  const both = [first, second].filter((mask) => mask.rows.length);
  if (!both.length) return EMPTY;
  const top = Math.min(...both.map((mask) => mask.top));
  const length = Math.max(...both.map((mask) => mask.top + mask.rows.length)) - top;
  return trimmed(top, Array.from({ length }, (_, y) => combinedRow(rowAt(first, top + y), rowAt(second, top + y), rule)));
}

export const isEmpty = (mask) => !mask.rows.length;
export const union = (first, second) => combined(first, second, (a, b) => a || b);
export const without = (first, second) => (mayTouch(first, second) ? combined(first, second, (a, b) => a && !b) : first);
export const contains = (mask, x, y) => rowAt(mask, y).filter((end) => end <= x).length % 2 === 1;
export const shared = (first, second) => area(first) - area(without(first, second));
export const isSame = (first, second) => area(first) === area(second) && shared(first, second) === area(first);

export const area = remembered((mask) =>
  mask.rows.reduce((sum, row) => row.reduce((own, end, index) => own + (index % 2 ? end : -end), sum), 0));

/** [x0, y0, x1, y1], the ends exclusive. */
export const box = remembered((mask) => [
  mask.rows.reduce((least, row) => Math.min(least, row[0] ?? Infinity), Infinity),
  mask.top,
  mask.rows.reduce((most, row) => Math.max(most, row.at(-1) ?? 0), 0),
  mask.top + mask.rows.length,
]);

export const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
const mayTouch = (first, second) => overlap(box(first), box(second));

/** The mask's pixels, and the sides of them that are its outline. */
export const paths = remembered((mask) => {
  const inside = new Path2D(), outline = new Path2D();
  for (let y = mask.top; y <= mask.top + mask.rows.length; y++) {
    const row = rowAt(mask, y), steps = combinedRow(row, rowAt(mask, y - 1), (a, b) => a !== b);
    for (let i = 0; i < row.length; i += 2) inside.rect(row[i], y, row[i + 1] - row[i], 1);
    for (const x of row) outline.moveTo(x, y), outline.lineTo(x, y + 1);
    for (let i = 0; i < steps.length; i += 2) outline.moveTo(steps[i], y), outline.lineTo(steps[i + 1], y);
  }
  return { inside, outline };
});

/** The pixels of an image whose centres lie in a polygon of [x, y], where a pixel spans one unit from its index. */
export function filled(points, { width, height }) {
  const heights = points.map((point) => point[1]);
  const top = Math.max(0, Math.floor(Math.min(...heights))), bottom = Math.min(height, Math.ceil(Math.max(...heights)));
  return trimmed(top, Array.from({ length: Math.max(0, bottom - top) }, (_, row) => {
    const y = top + row + 0.5, ends = [];
    points.forEach(([x0, y0], index) => {
      const [x1, y1] = points.at(index - 1);
      if (y0 <= y !== y1 <= y) ends.push(Math.min(width, Math.max(0, Math.round(x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)))));
    });
    return combinedRow(ends.sort((a, b) => a - b), [], (isInside) => isInside);
  }));
}

/** What a round brush covers between the centres of two pixels. The smallest covers one. */
export function stroke(from, to, radius, size) {
  const heading = Math.atan2(to[1] - from[1], to[0] - from[0]), reach = Math.max(radius, 0.6);
  const cap = ([x, y], start) => Array.from({ length: 13 }, (_, step) => {
    const angle = start + (step * Math.PI) / 12;
    return [Math.floor(x) + 0.5 + reach * Math.cos(angle), Math.floor(y) + 0.5 + reach * Math.sin(angle)];
  });
  return filled([...cap(to, heading - Math.PI / 2), ...cap(from, heading + Math.PI / 2)], size);
}
