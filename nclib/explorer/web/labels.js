// What is named on a map: chapters from afar, then blocks, and from near the codes.
const BLOCKS_FROM = 2.2; // zoom
const CODES_UP_TO = 400; // points in view
const TITLES_UP_TO = 60; // points in view. Among more, a code stands without its title.
const MOST_LABELS = 120;
const CELLS = 12; // across the view, in which a group's points are counted

const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1).trimEnd()}…` : text);

// Returns each group's name at the middle of its fullest cell, the fullest first. A scattered group has none.
function groupLabels(points, inView, groupOf, pixelsOf, width, height) {
  const [lefts, tops] = pixelsOf;
  const groups = new Map();
  for (const place of inView) {
    const group = groupOf(place);
    if (!group?.title) continue;
    if (!groups.has(group)) groups.set(group, { place, count: 0, cells: new Float32Array(3 * (CELLS + 1) ** 2) });
    const own = groups.get(group);
    const cell = Math.floor((tops[place] / height) * CELLS) * (CELLS + 1) + Math.floor((lefts[place] / width) * CELLS);
    own.count += 1;
    own.cells[3 * cell] += 1;
    own.cells[3 * cell + 1] += lefts[place];
    own.cells[3 * cell + 2] += tops[place];
  }
  const labels = [...groups].map(([{ title }, { place, count, cells }]) => {
    let best = 0;
    for (let at = 3; at < cells.length; at += 3) if (cells[at] > cells[best]) best = at;
    const [most, left, top] = cells.subarray(best, best + 3);
    const { color } = points.styleOf(place);
    return { text: shortened(title, 34), pixel: [left / most, top / most], color, gap: 0, most, count };
  });
  return labels.filter(({ most, count }) => most >= 3 && most >= count / 20).sort((a, b) => b.most - a.most);
}

// `points` may have `blockOf(place)`, and `nameOf`, `titleOf` and `commonnessOf` for each.
function labelsOf(points, inView, zoom, pixelsOf, width, height) {
  if (points.isMoving) return [];
  if (points.nameOf && inView.length <= (zoom < BLOCKS_FROM ? MOST_LABELS : CODES_UP_TO)) {
    const commonFirst = [...inView].sort((a, b) => points.commonnessOf(b) - points.commonnessOf(a));
    return commonFirst.slice(0, MOST_LABELS).map((place) => {
      const title = inView.length <= TITLES_UP_TO ? ` ${shortened(points.titleOf(place), 26)}` : "";
      return { place, text: points.nameOf(place) + title, pixel: pixelsOf.map((axis) => axis[place]) };
    });
  }
  const groupOf = (zoom >= BLOCKS_FROM && points.blockOf) || points.styleOf;
  return groupLabels(points, inView, groupOf, pixelsOf, width, height).slice(0, MOST_LABELS);
}
