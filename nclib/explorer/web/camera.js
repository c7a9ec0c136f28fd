// Where the camera goes when it is not the user who moves it.

// The camera that shows all of some points, at a zoom of at most `most`.
function cameraOn(points, most) {
  if (!points.length) return WHOLE_MAP; // as while the kernel is still placing a text
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const middle = (values) => (Math.min(...values) + Math.max(...values)) / 2;
  const span = Math.max(...[xs, ys].map((values) => Math.max(...values) - Math.min(...values)));
  return { x: middle(xs), y: middle(ys), zoom: Math.max(1, Math.min(most, 1.6 / span)) };
}

const fociOf = ({ maps }) => maps.flatMap(({ focus }) => (focus ? [focus.point] : []));
const shownOn = ({ points }) => points.groups.flatMap(({ places }) => places);

function pointNearest({ x, y }, places, [across, up]) {
  const squared = (place) => (x[place] - across) ** 2 + (y[place] - up) ** 2;
  const best = places.reduce((a, b) => (squared(b) < squared(a) ? b : a));
  return [x[best], y[best]];
}

// What a view is about, as a point on each map: what is chosen, the best match, or the middle of the chapter.
function subjectOf(scene, { chapter }) {
  if (fociOf(scene).length) return fociOf(scene);
  const median = (axis, places) => Float32Array.from(places, (place) => axis[place]).sort()[places.length >> 1];
  return scene.maps.flatMap((map) => {
    const [{ x, y }, [best], shown] = [map.points, map.found, chapter ? shownOn(map) : []];
    if (best !== undefined) return [[x[best], y[best]]];
    return shown.length ? [pointNearest(map.points, shown, [median(x, shown), median(y, shown)])] : [];
  });
}

// The camera at this very zoom on the subject, or on the points that are nearest to where it looks now.
function aimed(scene, view, zoom) {
  const { x, y } = view.camera;
  const nearest = (map) => (shownOn(map).length ? [pointNearest(map.points, shownOn(map), [x, y])] : []);
  const subject = subjectOf(scene, view);
  const targets = subject.length ? subject : scene.maps.flatMap(nearest);
  const both = cameraOn(targets, zoom);
  return both.zoom === zoom ? both : cameraOn(targets.slice(0, 1), zoom);
}

function zoomed(scene, view, factor) {
  const zoom = Math.max(1, Math.min(MOST_ZOOM, view.camera.zoom * factor));
  if (zoom === 1) return WHOLE_MAP;
  return factor > 1 ? aimed(scene, view, zoom) : { ...view.camera, zoom };
}
