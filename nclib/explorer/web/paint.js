// Paints one map on a canvas, for the screen and for the saved picture alike.
const FONT = "system-ui, sans-serif";
const MOST_SHAPED = 5000; // points in view; more are painted as dots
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

function paintShape(pen, { outline, color, filled, weight }, [left, top], size) {
  pen.beginPath();
  for (const [x, y] of outline) pen.lineTo(left + x * size, top - y * size);
  pen.closePath();
  Object.assign(pen, { fillStyle: color, strokeStyle: color, lineWidth: weight, lineJoin: "round" });
  pen[filled ? "fill" : "stroke"]();
}

function sprite(style, size, ratio) {
  const [canvas, pen] = canvasOf(2 * size, 2 * size, ratio);
  paintShape(pen, style, [size, size], size);
  return canvas;
}

function paintSprites(pen, groups, [lefts, tops], size, ratio) {
  pen.globalAlpha = 0.85;
  for (const [style, places] of groups) {
    const image = sprite(style, size, ratio);
    for (const place of places) pen.drawImage(image, lefts[place] - size, tops[place] - size, 2 * size, 2 * size);
  }
}

// Sets the pixels directly, since a call of the canvas for each of 100,000 points is too slow for dragging.
function paintDots(pen, groups, [lefts, tops], ratio) {
  const image = pen.createImageData(pen.canvas.width, pen.canvas.height);
  const [pixels, side, { width }] = [new Uint32Array(image.data.buffer), Math.round(2 * ratio), image];
  for (const [{ color }, places] of groups) {
    const bytes = Uint8Array.from(`${color}ff`.match(/\w\w/g), (hex) => parseInt(hex, 16));
    const [value] = new Uint32Array(bytes.buffer);
    for (const place of places) {
      const first = Math.floor(tops[place] * ratio) * width + Math.min(Math.floor(lefts[place] * ratio), width - side);
      for (let row = 0; row < side; row++) for (let n = 0; n < side; n++) pixels[first + row * width + n] = value;
    }
  }
  pen.putImageData(image, 0, 0);
}

// The points in view, painted, with each one's pixel and the labels that suit them.
function layer(points, camera, width, height, ratio) {
  const key = JSON.stringify([camera, width, height, ratio]);
  if (layers.get(points)?.key === key) return layers.get(points);
  const { scale, toPixel } = projection(camera, width, height);
  const [{ x, y }, [left, top]] = [points, toPixel(0, 0)];
  const [lefts, tops] = [new Float32Array(x.length), new Float32Array(x.length)];
  for (let n = 0; n < x.length; n++) {
    lefts[n] = left + x[n] * scale;
    tops[n] = top - y[n] * scale;
  }
  const isInView = (n) => lefts[n] >= 0 && lefts[n] <= width && tops[n] >= 0 && tops[n] <= height;
  const groups = points.groups.map(({ style, places }) => [style, places.filter(isInView)]);
  const inView = [].concat(...groups.map(([, places]) => places));
  const [canvas, pen] = canvasOf(width, height, ratio);
  const [size, pixels] = [sizeFor(inView.length), [lefts, tops]];
  if (inView.length > MOST_SHAPED) paintDots(pen, groups, pixels, ratio);
  else paintSprites(pen, groups, pixels, size, ratio);
  const labels = labelsOf(points, inView, camera.zoom, pixels, width, height);
  return layers.set(points, { key, canvas, inView, pixels, size, labels }).get(points);
}

// Writes each name beside its point, where it covers no earlier name and none of the `marked` pixels.
function paintNames(pen, names, marked, width) {
  const taken = marked.map(([x, y]) => [x - 6, x + 6, y]); // left, right and middle
  Object.assign(pen, { font: `12px ${FONT}`, textBaseline: "middle", strokeStyle: "#ffffffe0", lineWidth: 3 });
  for (const { text, pixel, gap = 10, color = "#222", isNeeded } of names) {
    const [[x, y], long] = [pixel, pen.measureText(text).width];
    const centred = Math.max(2, Math.min(width - long - 2, x - long / 2));
    const spots = [
      [centred, y - gap - 6],
      [centred, y + gap + 6],
      [x + gap, y],
      [x - gap - long, y],
    ].filter(([left, top]) => top > 7 && left > 0 && left + long < width);
    const isFree = ([left, top]) => taken.every(([a, b, c]) => Math.abs(top - c) > 13 || left > b || left + long < a);
    const spot = spots.find(isFree) ?? (isNeeded && spots[0]);
    if (!spot) continue;
    taken.push([spot[0] - 6, spot[0] + long + 6, spot[1]]);
    pen.fillStyle = `color-mix(in srgb, ${color} 70%, black)`;
    pen.strokeText(text, ...spot);
    pen.fillText(text, ...spot);
  }
}

// Paints the star, or an arrow towards it, and returns the name that goes with it.
function paintFocus(pen, style, name, pixel, isInView, width, height) {
  const label = { gap: 15, color: style.color, isNeeded: true };
  if (!isInView)
    return { ...label, text: `${name} is out of view`, pixel: paintPointer(pen, style, pixel, width, height) };
  paintShape(pen, { ...style, color: "white", weight: 5 }, pixel, 26);
  paintShape(pen, style, pixel, 26);
  return { ...label, text: name, pixel };
}

// An arrow at the edge, towards a point that is out of view.
function paintPointer(pen, style, [left, top], width, height) {
  const [across, down] = [left - width / 2, top - height / 2];
  const reach = Math.min((width / 2 - 16) / Math.abs(across), (height / 2 - 16) / Math.abs(down));
  const edge = [width / 2 + across * reach, height / 2 + down * reach];
  pen.save();
  pen.translate(...edge);
  pen.rotate(Math.atan2(down, across));
  paintShape(
    pen,
    {
      ...style,
      filled: true,
      outline: [
        [1, 0],
        [-1, 0.8],
        [-0.4, 0],
        [-1, -0.8],
      ],
    },
    [0, 0],
    11,
  );
  pen.restore();
  return edge;
}

// A `map` has its `points`, the places that are `found` and `near`, and a `focus` with its `point` and `name`.
function paintMap(pen, map, marks, camera, width, height, ratio) {
  const { points, found, near, focus } = map;
  const { toPixel, holds } = projection(camera, width, height);
  const at = (place) => toPixel(points.x[place], points.y[place]);
  const { canvas, inView, size, labels } = layer(points, camera, width, height, ratio);
  const isFew = inView.length <= MOST_LABELS;
  pen.globalAlpha = map.isDimmed ? (isFew ? 0.7 : 0.4) : 1;
  pen.drawImage(canvas, 0, 0, canvas.width / ratio, canvas.height / ratio);
  pen.globalAlpha = 1;
  const boxed = found.slice(0, MOST_BOXED);
  for (const [places, mark] of [
    [boxed, marks.found],
    [near, marks.near],
  ]) {
    for (const place of places) paintShape(pen, points.styleOf(place), at(place), size);
    for (const place of places) paintShape(pen, mark, at(place), size + 6);
  }
  const star = focus && toPixel(...focus.point);
  const names = focus ? [paintFocus(pen, marks.focus, focus.name, star, holds(star), width, height)] : [];
  const marked = [...new Set([...near, ...boxed.slice(0, 20)])];
  const others = points.nameOf ? marked.filter((place) => place !== focus?.place) : [];
  names.push(...others.map((place) => ({ text: points.nameOf(place), pixel: at(place) })));
  names.push(...labels.filter(({ place }) => place === undefined || !(place === focus?.place || marked.includes(place))));
  const named = isFew ? [...marked, ...inView] : marked;
  const shown = names.filter(({ pixel }) => holds(pixel));
  paintNames(pen, shown, [...named.map(at), ...(star ? [star] : [])], width);
}
