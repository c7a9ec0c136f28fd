// A view as text, such as "stage=notecontrast_8k&code=I10", and the page's address as the place that keeps it.
const WHOLE_MAP = { x: 0, y: 0, zoom: 1 };
const MOST_ZOOM = 400;

function firstView(data) {
  const choices = { chapter: "", query: "", code: "", member: null, text: null, camera: WHOLE_MAP };
  return { isCohort: false, stage: data.stages.at(-2).id, whole: false, ...choices };
}

// A pasted text is left out, because addresses end up in histories and messages.
function viewAsText({ isCohort, stage, whole, chapter, query, code, member, camera: { x, y, zoom } }) {
  const at = (x || y || zoom !== 1) && [x, y, zoom].map((value) => +value.toFixed(4)).join("_");
  const map = isCohort ? "cohort" : whole && "catalogue";
  const values = { stage, map, chapter, search: query, code, patient: member !== null && member + 1, at };
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
}

// What the data lacks is left as in the first view, since an address may come from another run.
function viewFromText(text, data, hasKernel) {
  const given = Object.fromEntries(new URLSearchParams(text));
  const view = firstView(data);
  const [x, y, zoom] = (given.at ?? "").split("_").map(Number);
  if (data.stages.some(({ id }) => id === given.stage)) view.stage = given.stage;
  if (data.chapters.includes(given.chapter)) view.chapter = given.chapter;
  if (Number.isFinite(x + y) && zoom >= 1 && zoom <= MOST_ZOOM) view.camera = { x, y, zoom };
  view.isCohort = given.map === "cohort" && Boolean(data.cohort);
  view.whole = given.map === "catalogue" && hasKernel;
  if (view.isCohort && data.cohort.splits[given.patient - 1]) view.member = given.patient - 1;
  return { ...view, query: given.search ?? "", code: (given.code ?? "").toUpperCase() };
}

function pageAddress(root) {
  const read = () => location.hash.slice(1);
  const holdsView = () => read().includes("="); // a report's own links have none
  if (holdsView()) addEventListener("load", () => root.scrollIntoView());
  return {
    first: read(),
    write: (text, isStep) => text === read() || history[isStep ? "pushState" : "replaceState"](null, "", `#${text}`),
    watch: (show) => addEventListener("hashchange", () => (holdsView() || !read()) && show(read())),
    link: (text) => new URL(`#${text}`, location.href).href,
  };
}
