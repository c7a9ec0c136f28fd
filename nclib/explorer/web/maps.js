// The two maps on screen. They share a camera, which the mouse and the keyboard move.
const GLIDE_MS = 700;
const REACH = 14; // pixels from the pointer, within which a point is meant

// `on` has `move(camera)`, `choose(place)` and `label(side, place)`.
function mountMaps(marks, on) {
  let [scene, camera, glide, pointed, isDue] = [null, WHOLE_MAP, null, null, false];
  const tip = Object.assign(part("tip"), { hidden: true, role: "status" });
  const canvases = SIDES.map(() => make("canvas", { tabIndex: 0, role: "application" }));
  const headings = SIDES.map(() => part("heading"));
  const element = part("maps", ...canvases.map((canvas, n) => part("map", headings[n], canvas, part("sight"))), tip);
  const size = () => [canvases[0].clientWidth, canvases[0].clientHeight];
  const seen = () => projection(camera, ...size());

  function redraw() {
    if (!isDue) requestAnimationFrame(paint);
    element.ariaBusy = isDue = true;
  }

  function paint() {
    const [width, height] = size();
    const share = glide ? Math.min(1, (performance.now() - glide.began) / GLIDE_MS) : 1;
    element.ariaBusy = isDue = false;
    if (!scene || !width || !height) return; // a notebook hides the cells that are off screen
    canvases.forEach((canvas, n) => {
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      const pen = canvas.getContext("2d");
      const map =
        share < 1 ? between(glide.from.maps[n], scene.maps[n], share * share * (3 - 2 * share)) : scene.maps[n];
      pen.scale(devicePixelRatio, devicePixelRatio);
      paintMap(pen, map, marks, camera, width, height, devicePixelRatio);
      const { x, y } = map.points;
      if (pointed !== null && pointed < x.length)
        paintShape(pen, marks.pointed, seen().toPixel(x[pointed], y[pointed]), 22);
    });
    if (share < 1) redraw();
    else glide = null;
  }

  function placeAt(n, [left, top], reach = REACH) {
    const { points, near } = scene.maps[n];
    const { inView, pixels } = layer(points, camera, ...size(), devicePixelRatio);
    const [lefts, tops] = pixels;
    let [best, least] = [null, reach ** 2];
    for (const place of near.concat(inView)) {
      const squared = (lefts[place] - left) ** 2 + (tops[place] - top) ** 2;
      if (squared < least) [best, least] = [place, squared];
    }
    return best;
  }

  function point(place) {
    if (place !== pointed) redraw();
    pointed = place;
  }

  function say(n, text, [left, top] = [0, 0]) {
    Object.assign(tip, { hidden: !text, textContent: text });
    const [box, own] = [element, canvases[n]].map((each) => each.getBoundingClientRect());
    tip.style.left = `${Math.max(0, Math.min(own.left - box.left + left + 14, box.width - tip.offsetWidth))}px`;
    tip.style.top = `${own.top - box.top + top + 14}px`;
  }

  function hover(n, pixel, reach) {
    point(pixel && placeAt(n, pixel, reach));
    say(n, pointed === null ? "" : on.label(SIDES[n], pointed), pixel ?? undefined);
  }

  // Zooms by a factor, keeping one pixel where it is, and then moves by some pixels.
  function move(factor, [across, down] = [0, 0], [left, top] = size().map((side) => side / 2)) {
    const zoom = Math.max(1, Math.min(MOST_ZOOM, camera.zoom * factor));
    const [{ scale }, [width, height], kept] = [seen(), size(), 1 - camera.zoom / zoom];
    const within = (value) => Math.max(-1, Math.min(1, value));
    const x = within(camera.x + ((left - width / 2) * kept + across) / scale);
    on.move({ x, y: within(camera.y - ((top - height / 2) * kept + down) / scale), zoom });
  }

  canvases.forEach((canvas, n) => {
    const pixel = (event) => [event.offsetX, event.offsetY];
    let drag = null;
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      drag = { last: pixel(event), hasMoved: false };
    };
    canvas.onpointermove = (event) => {
      if (!drag) return hover(n, pixel(event));
      const step = drag.last.map((value, axis) => value - pixel(event)[axis]);
      if (!drag.hasMoved && Math.hypot(...step) < 4) return; // a click may shake a little
      drag = { last: pixel(event), hasMoved: true };
      hover(n, null);
      move(1, step);
    };
    canvas.onpointerup = (event) => {
      const place = drag && !drag.hasMoved ? placeAt(n, pixel(event)) : null;
      if (place !== null) on.choose(place);
    };
    canvas.onlostpointercapture = () => (drag = null);
    canvas.onpointerleave = canvas.onblur = () => hover(n, null);
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return say(n, "To zoom, hold Ctrl or ⌘ and scroll", pixel(event));
      event.preventDefault();
      hover(n, null);
      move(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), [0, 0], pixel(event));
    };
    canvas.onkeydown = (event) => {
      const [centre, step] = [size().map((side) => side / 2), event.shiftKey ? 8 : 40];
      const steps = { ArrowLeft: [-step, 0], ArrowRight: [step, 0], ArrowUp: [0, -step], ArrowDown: [0, step] };
      const zooms = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in steps || event.key in zooms) move(zooms[event.key] ?? 1, steps[event.key]);
      else if (event.key === "0") on.move(WHOLE_MAP);
      else if (event.key !== "Enter") return;
      event.preventDefault();
      hover(n, centre, Infinity);
      if (event.key === "Enter" && pointed !== null) on.choose(pointed);
    };
  });

  const watcher = new ResizeObserver(redraw);
  watcher.observe(canvases[0]);
  return {
    element,
    point,
    size,
    holds: (each) => seen().holds(seen().toPixel(...each)),
    close: () => watcher.disconnect(),
    show(next, nextCamera) {
      const isSmall = (each) => each.maps[1].points.x.length <= MOST_SHAPED;
      const isNewStage = scene && next.stage !== scene.stage && next.isCohort === scene.isCohort;
      if (isNewStage && isSmall(scene) && isSmall(next) && !matchMedia("(prefers-reduced-motion)").matches) {
        glide = { from: scene, began: performance.now() };
      }
      [scene, camera] = [next, nextCamera];
      next.maps.forEach(({ heading }, n) => (headings[n].textContent = canvases[n].ariaLabel = heading));
      redraw();
    },
  };
}

function between(before, after, share) {
  const mix = (axis) =>
    after.points[axis].map((to, place) => (1 - share) * (before.points[axis][place] ?? to) + share * to);
  return { ...after, points: { ...after.points, x: mix("x"), y: mix("y"), nameOf: null, isMoving: true }, focus: null };
}
