// Paints one map on a canvas, for the screen and for the saved picture alike.
const FONT = "system-ui, sans-serif";
const MOST_SHAPED = 12000; // points in view; more are painted as dots
const MOST_NAMED = 120; // points in view; more get their chapters' names
const MOST_BOXED = 200; // matches
const layers = new WeakMap(); // the painted points, which typing and choosing leave as they are

const sizeFor = (count) => Math.max(5, Math.min(10, 260 / Math.sqrt(count)));

// A map's points lie within -1 and 1. At zoom 1 that square fills the shorter side, but for a margin.
function projection({ x, y, zoom }, width, height) {
  const scale = (zoom * Math.min(width, height)) / 2.12;
  const toPixel = (across, up) => [width / 2 + (across - x) * scale, height / 2 - (up - y) * scale];
  return { scale, toPixel, holds: ([left, top]) => left >= 0 && left <= width && top >= 0 && top <= height };
}

function canvasOf(width, height, ratio) {
  const canvas = make("canvas", { width: Math.ceil(width * ratio), height: Math.ceil(height * ratio) });
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  return [canvas, pen];
}

function paintShape(pen, { outline, color, filled, weight = 1.2 }, [left, top], size) {
  pen.beginPath();
  for (const [x, y] of outline) pen.lineTo(left + x * size, top - y * size);
  pen.closePath();
  Object.assign(pen, { fillStyle: color, strokeStyle: color, lineWidth: weight, lineJoin: "round" });
  filled ? pen.fill() : pen.stroke();
}

function sprite(style, size, ratio) {
  const [canvas, pen] = canvasOf(2 * size, 2 * size, ratio);
  paintShape(pen, style, [size, size], size);
  return canvas;
}

function layer(points, camera, width, height, ratio) {
  const key = JSON.stringify([camera, width, height, ratio]);
  if (layers.get(points)?.key === key) return layers.get(points);
  const { toPixel, holds } = projection(camera, width, height);
  const at = (place) => toPixel(points.x[place], points.y[place]);
  const groups = points.groups.map(({ style, places }) => [style, places.filter((place) => holds(at(place)))]);
  const inView = groups.flatMap(([, places]) => places);
  const [canvas, pen] = canvasOf(width, height, ratio);
  const size = sizeFor(inView.length);
  pen.globalAlpha = 0.85;
  for (const [style, places] of groups) {
    const image = sprite(style, size, ratio);
    pen.fillStyle = style.color;
    for (const [left, top] of places.map(at)) {
      if (inView.length > MOST_SHAPED) pen.fillRect(left - 1, top - 1, 2, 2);
      else pen.drawImage(image, left - size, top - size, 2 * size, 2 * size);
    }
  }
  return layers.set(points, { key, canvas, inView, size }).get(points);
}

// Writes each [text, pixel] beside its point, unless it would cover an earlier one or leave the map.
function paintNames(pen, names, width) {
  const taken = [];
  Object.assign(pen, { font: `12px ${FONT}`, textBaseline: "middle", textAlign: "left" });
  Object.assign(pen, { strokeStyle: "#ffffffe0", lineWidth: 3 });
  for (const [text, [x, y], gap = 10, color = "#222"] of names) {
    const long = pen.measureText(text).width;
    const isFree = ([left, top]) =>
      top > 7 && left > 0 && left + long < width && taken.every(([a, b, c]) => Math.abs(top - c) > 13 || left > b || left + long < a);
    const spot = [[x - long / 2, y - gap - 7], [x - long / 2, y + gap + 7], [x + gap, y], [x - gap - long, y]].find(isFree);
    if (!spot) continue;
    taken.push([spot[0] - 3, spot[0] + long + 3, spot[1]]);
    pen.fillStyle = `color-mix(in srgb, ${color} 75%, black)`;
    pen.strokeText(text, ...spot);
    pen.fillText(text, ...spot);
  }
}

// An arrow at the edge, towards a point that is out of view.
function paintPointer(pen, style, [left, top], width, height) {
  const [across, down] = [left - width / 2, top - height / 2];
  const reach = Math.min((width / 2 - 16) / Math.abs(across), (height / 2 - 16) / Math.abs(down));
  const edge = [width / 2 + across * reach, height / 2 + down * reach];
  pen.save();
  pen.translate(...edge);
  pen.rotate(Math.atan2(down, across));
  paintShape(pen, { ...style, filled: true, outline: [[1, 0], [-1, 0.8], [-0.4, 0], [-1, -0.8]] }, [0, 0], 11);
  pen.restore();
  return edge;
}

// A `map` has its `points`, the places that are `found` and `near`, and a `focus` with its `point` and `name`.
function paintMap(pen, map, marks, camera, width, height, ratio) {
  const { points, found, near, focus } = map;
  const { toPixel, holds } = projection(camera, width, height);
  const at = (place) => toPixel(points.x[place], points.y[place]);
  const { canvas, inView, size } = layer(points, camera, width, height, ratio);
  pen.globalAlpha = map.isDimmed ? 0.4 : 1;
  pen.drawImage(canvas, 0, 0, canvas.width / ratio, canvas.height / ratio);
  pen.globalAlpha = 1;
  const boxed = found.slice(0, MOST_BOXED);
  for (const [places, mark] of [[boxed, marks.found], [near, marks.near]]) {
    for (const place of places) paintShape(pen, points.styleOf(place), at(place), size);
    for (const place of places) paintShape(pen, mark, at(place), size + 6);
  }
  const names = [];
  if (focus && holds(toPixel(...focus.point))) {
    paintShape(pen, { ...marks.focus, color: "white", weight: 5 }, toPixel(...focus.point), 26);
    paintShape(pen, marks.focus, toPixel(...focus.point), 26);
    names.push([focus.name, toPixel(...focus.point), 16]);
  } else if (focus) {
    names.push([`${focus.name} is out of view`, paintPointer(pen, marks.focus, toPixel(...focus.point), width, height), 16]);
  }
  const isFew = inView.length <= MOST_NAMED;
  if (points.nameOf) {
    const named = new Set([...near, ...boxed.slice(0, 20), ...(isFew ? inView : [])]);
    named.delete(focus?.place);
    names.push(...[...named].map((place) => [points.nameOf(place), at(place)]));
  }
  if (!isFew && !names.length) names.push(...points.clusters.map(({ style, point }) => [style.title, toPixel(...point), 12, style.color]));
  paintNames(pen, names.filter(([, pixel]) => holds(pixel)), width);
}
