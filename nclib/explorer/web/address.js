// A view as text, such as "stage=notecontrast_8k&code=I10", and the page's address as the place that keeps it.
const WHOLE_MAP = { x: 0, y: 0, zoom: 1 };
const MOST_ZOOM = 400;

function firstView(data) {
  const choices = { chapter: "", query: "", code: "", member: null, text: null, camera: WHOLE_MAP };
  return { isCohort: false, stage: (data.stages.at(-2) ?? data.stages[0]).id, whole: false, ...choices };
}

// A pasted text is left out, because addresses end up in histories and messages.
function viewAsText({ isCohort, stage, whole, chapter, query, code, member, camera: { x, y, zoom } }) {
  const at = (x || y || zoom !== 1) && [x, y, zoom].map((value) => +value.toFixed(7)).join("_");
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
  view.whole = given.map === "catalogue" && hasKernel && !data.isWhole;
  if (view.isCohort && data.cohort.splits[given.patient - 1]) view.member = given.patient - 1;
  return { ...view, query: given.search ?? "", code: (given.code ?? "").toUpperCase() };
}

// An address without a view, such as a report's own link to a section, keeps the view in its entry of the history.
function pageAddress(root) {
  const hash = () => location.hash.slice(1);
  const read = () => (hash().includes("=") ? hash() : history.state?.view);
  let shown = read() ?? "";
  if (hash().includes("=")) addEventListener("load", () => root.scrollIntoView());
  else history.replaceState({ view: shown }, "");
  return {
    first: shown,
    write(text, isStep) {
      shown = text;
      if (text !== hash()) history[isStep ? "pushState" : "replaceState"](null, "", `#${text}`);
    },
    watch: (show) =>
      addEventListener("hashchange", () => {
        if (read() === undefined) history.replaceState({ view: shown }, "");
        else show((shown = read()));
      }),
    // The path of a local file is the sender's own, and of no use to anyone else.
    link: (text) =>
      location.protocol === "file:" ? `${location.pathname.split("/").pop()}#${text}` : new URL(`#${text}`, location).href,
  };
}
