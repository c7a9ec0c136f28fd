// The toolbar, the search box, the row that needs a kernel, and the legend.
const TYPING_MS = 120;

// `on` has `update(changes)`, `clear()`, `zoom(factor)`, `save()`, `firstMatch()`, and in a page `link()`.
function mountControls(data, on, hasKernel) {
  const group = (name, ...buttons) =>
    make("span", { className: "nc-group", role: "group", ariaLabel: name }, ...buttons);
  const turn = (isCohort) => () => on.update({ isCohort, member: null, text: null, chapter: "", camera: WHOLE_MAP });
  const views = [button("Codes", turn(false)), button("Notes and patients", turn(true))];
  const stages = data.stages.map(({ id, name, about }) =>
    button(name, () => on.update({ stage: id }), { title: `${name}: ${about}` }),
  );
  const chapter = make("select", { ariaLabel: "Chapter", onchange: () => on.update({ chapter: chapter.value }) });
  const zooms = [
    ["+", "Zoom in", () => on.zoom(1.5)],
    ["−", "Zoom out", () => on.zoom(1 / 1.5)],
    ["Fit", "Fit the whole map", () => on.update({ camera: WHOLE_MAP })],
  ];
  const copy = button("Copy link", async () => {
    const said = await navigator.clipboard?.writeText(on.link()).then(
      () => "Copied",
      () => null,
    );
    copy.textContent = said ?? "Copy the address";
    setTimeout(() => (copy.textContent = "Copy link"), 2000);
  });
  const toolbar = part(
    "row",
    data.cohort ? group("Map", ...views) : "",
    stages.length > 1 ? group("Stage", "Stage ", ...stages) : "",
    chapter,
    group("Zoom", ...zooms.map(([sign, name, zoom]) => button(sign, zoom, { ariaLabel: name, title: name }))),
    group("View", button("Clear", on.clear), on.link ? copy : "", button("Save picture", on.save)),
  );

  const search = make("input", { type: "search", placeholder: "Search by code or name", ariaLabel: "Search" });
  let typing = null;
  const take = () => {
    typing = clearTimeout(typing);
    search.ariaBusy = false;
    on.update({ query: search.value });
  };
  search.oninput = () => {
    clearTimeout(typing);
    [typing, search.ariaBusy] = [setTimeout(take, TYPING_MS), true];
  };
  search.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    take();
    on.firstMatch()?.[event.key === "Enter" ? "click" : "focus"]();
  };

  const phrase = make("textarea", { rows: 1, placeholder: "Type a phrase, or paste a note", ariaLabel: "Text" });
  const place = button("Place it", () =>
    on.update({ text: phrase.value, member: null, ...(isCohort ? {} : { code: "" }) }),
  );
  phrase.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    place.click();
  };
  const whole = make("input", { type: "checkbox", onchange: () => on.update({ whole: whole.checked }) });
  const [bar, counter] = [make("progress", { ariaLabel: "Descriptions read" }), make("span")];
  const cancel = button("Cancel", () => {
    whole.focus();
    on.update({ whole: false });
  });
  const wholeLabel = make("label", { hidden: data.isWhole }, whole, "Whole catalogue");
  wholeLabel.onclick = (event) => event.detail < 2; // it slides under the second half of a double click on Cancel
  const progress = Object.assign(part("progress", bar, counter, cancel), { hidden: true });
  const live = hasKernel ? part("row", phrase, place, wholeLabel, progress) : "";

  const legend = part("legend");
  const [offered, explained] = [lastOnly(), lastOnly()];
  let isCohort = false;

  function show(view, scene, chapters) {
    isCohort = whole.disabled = view.isCohort;
    views.forEach((each, n) => (each.ariaPressed = isCohort === Boolean(n)));
    data.stages.forEach((stage, n) =>
      Object.assign(stages[n], { ariaPressed: stage === scene.stage, disabled: isCohort }),
    );
    const option = (each) => new Option(data.styles[each].name, each);
    offered(chapters, () => chapter.replaceChildren(new Option("All chapters", ""), ...chapters.map(option)));
    [chapter.value, whole.checked] = [view.chapter, view.whole];
    if (!typing) search.value = view.query;
    const entry = (style) => make("span", {}, sprite(style, 11, 2), style.name);
    const styles = legendOf(scene, data.marks);
    explained(
      styles.map(({ name }) => name),
      () => legend.replaceChildren(...styles.map(entry)),
    );
  }

  // Without counts, the bar only says that work is going on.
  function showProgress(isOn, { done, total } = {}) {
    progress.hidden = !isOn;
    total ? (bar.value = done / total) : bar.removeAttribute("value");
    counter.textContent = total ? `${number(done)} of ${number(total)}` : "Starting…";
  }

  function empty() {
    phrase.value = search.value = "";
  }

  return { toolbar, live, search, legend, show, showProgress, empty };
}
