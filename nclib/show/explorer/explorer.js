// The controls and lists around the maps. With `ask` there is a kernel; without, `data` has the neighbours.
const MOST_LISTED = 12;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children); // a string is only ever text
  return element;
}

function mountExplorer(root, data, ask = null) {
  const vocabulary = data.codes.length;
  const state = { stage: data.stages.at(-2), whole: false, chapter: "", query: "", place: null, text: null };
  let searchable = [];
  let updates = 0;

  const part = (name, tag = "div") => make(tag, { className: `nc-${name}` });
  const [plot, tip, status, matches, focus] = ["maps", "tip", "status", "matches", "focus"].map((n) => part(n));
  const lists = { code: part("near-code"), text: part("near-text") };
  const label = (place) => `${data.codes[place]} ${data.descriptions[place]}`;
  const choose = (place) => update({ place, text: null });
  const maps = new Maps(plot, data.styles, { onHover: hover, onClick: choose });

  const buttons = data.stages.map((stage) => make("button", { onclick: () => update({ stage }) }, stage.name));
  const search = make("input", { type: "search", placeholder: "Search by code or words", ariaLabel: "Search" });
  search.oninput = () => update({ query: search.value });
  const chapter = make("select", { ariaLabel: "Chapter" }, new Option("All chapters", ""));
  for (const [numeral, { name }] of Object.entries(data.styles)) chapter.append(new Option(name, numeral));
  chapter.onchange = () => update({ chapter: chapter.value });
  const clear = make("button", { onclick: () => choose(null) }, "Clear");
  const controls = make("div", { className: "nc-row" }, make("span", { className: "nc-stages" }, ...buttons));
  controls.append(search, chapter, clear);

  const whole = make("input", { type: "checkbox", onchange: () => update({ whole: whole.checked, place: null }) });
  const phrase = make("textarea", { rows: 2, placeholder: "Type a phrase, or paste a note", ariaLabel: "Text" });
  const locate = make("button", { onclick: () => update({ text: phrase.value, place: null }) }, "Place it");
  const live = make("div", { className: "nc-row" }, phrase, locate, make("label", {}, whole, "Whole catalogue"));

  const columns = make("div", { className: "nc-columns" }, lists.code, lists.text);
  const frame = make("div", { className: "nc-explorer" }, controls, ask ? live : "", status, matches);
  frame.append(plot, tip, focus, columns);
  frame.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes typed letters for its commands
  root.replaceChildren(frame);

  function hover(place, event) {
    tip.hidden = place === null;
    if (tip.hidden) return;
    tip.textContent = label(place);
    const box = frame.getBoundingClientRect();
    tip.style.left = `${Math.min(event.clientX - box.left + 14, box.width - tip.offsetWidth)}px`;
    tip.style.top = `${event.clientY - box.top + 14}px`;
  }

  function link(place, ...more) {
    return make("button", { className: "nc-link", onclick: () => choose(place) }, ...more, label(place));
  }

  // A code counts from its start, with or without its dot. Codes come first, and short descriptions next.
  function find(places) {
    const words = state.query.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) return [];
    if (searchable.length < data.codes.length) {
      searchable = data.codes.map((code, i) => [code.toLowerCase().replace(".", ""), data.descriptions[i].toLowerCase()]);
    }
    const bare = words.map((word) => word.replace(".", ""));
    const byCode = (i, n) => bare[n] && searchable[i][0].startsWith(bare[n]);
    const cost = (i) => (byCode(i, 0) ? searchable[i][0].length : 10 + searchable[i][1].length);
    const found = places.filter((i) => words.every((word, n) => byCode(i, n) || searchable[i][1].includes(word)));
    return found.sort((a, b) => cost(a) - cost(b));
  }

  async function loadCatalogue(stage) {
    status.textContent = "Reading the whole catalogue. The first time, this takes minutes on a CPU…";
    const { text, listing } = await ask("catalogue", { stage: stage.id, listed: data.codes.length > vocabulary });
    Object.assign(data, listing);
    Object.assign(stage, { text, isWhole: true });
  }

  function neighbours({ stage, whole, place, text }) {
    if (text !== null) return ask("text", { stage: stage.id, whole, text });
    if (place === null) return {};
    if (ask) return ask("code", { stage: stage.id, whole, place });
    const stored = (side) => ({ near: stage[side].near[place], cosines: stage[side].cosines[place] });
    return { code: stored("code"), text: stored("text") };
  }

  function list(side, found) {
    const heading = make("b", {}, `Nearest in the ${side} space, by the cosine of the full vectors`);
    if (!found) return state.place === null ? [] : [heading, make("p", {}, "The code encoder lacks this code.")];
    const cosine = (n) => make("span", { className: "nc-cosine" }, found.cosines[n].toFixed(3));
    return [heading, make("ol", {}, ...found.near.map((place, n) => make("li", {}, link(place, cosine(n)))))];
  }

  async function update(changes) {
    const ticket = ++updates;
    const { stage, whole, place } = Object.assign(state, changes);
    frame.ariaBusy = "true";
    buttons.forEach((button, n) => (button.ariaPressed = String(data.stages[n] === stage)));
    let near = {};
    let problem = "";
    try {
      if (whole && !stage.isWhole) await loadCatalogue(stage);
      near = await neighbours(state);
    } catch (error) {
      problem = `Could not: ${error.message}. `;
    }
    if (ticket !== updates) return;

    const count = whole && stage.isWhole ? data.codes.length : vocabulary;
    const visible = [...Array(count).keys()].filter((i) => !state.chapter || data.chapters[i] === state.chapter);
    const found = find(visible);
    const view = { chapters: data.chapters, focus: {} };
    for (const side of SIDES) {
      const { x, y } = stage[side];
      const own = (places) => places.filter((i) => i < x.length);
      view[side] = { x, y, visible: own(visible), found: own(found), near: near[side]?.near ?? [] };
      view.focus[side] = place !== null && place < x.length ? [x[place], y[place]] : null;
      lists[side].replaceChildren(...list(side, near[side]));
    }
    view.focus.text ??= near.point;
    const counted = `${visible.length.toLocaleString("en")} codes`;
    const matched = state.query.trim() ? `, of which ${found.length.toLocaleString("en")} match` : "";
    const caution = stage === data.stages.at(-1) ? " This stage was trained on the vocabulary's pairs." : "";
    status.textContent = `${problem}${data.title}: ${counted}${matched}.${caution}`;
    matches.replaceChildren(...found.slice(0, MOST_LISTED).map((i) => link(i)));
    focus.textContent = place !== null ? label(place) : near.point ? "Your text" : "Click a code for its neighbours.";
    await maps.draw(view, "stage" in changes);
    if (ticket === updates) frame.ariaBusy = "false";
  }

  hover(null);
  update({});
  return () => maps.close();
}
