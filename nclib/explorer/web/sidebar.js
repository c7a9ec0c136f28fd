// The lists beside the maps: the search's matches, and the neighbours of what is chosen.
const ROWS_AT_ONCE = 100;
const HELP = [
  "Click a point, or search, to list its nearest. They are found by the cosine of the full vectors, so they can lie far off on a map.",
  "Drag to move. To zoom, hold Ctrl and scroll, or pinch on a trackpad.",
  "Keys: / goes to the search, and Enter takes the first match. On a map the arrows move, + and − zoom, 0 shows it all, and Enter chooses the point nearest the centre.",
];

// `on` has `chooseCode(code)`, `choose(place)`, `point(place)` and `zoomToNearest()`.
function mountSidebar(data, on) {
  const [count, matches, focus, details] = ["count", "matches", "focus", "details"].map((name) => part(name));
  const lists = SIDES.map((side) => part(`near-${side}`));
  const help = part("help", make("p"), ...HELP.map((text) => make("p", {}, text)));
  const chosen = part("chosen", focus, details, ...lists);
  const pointing = (place) => (isOn) => on.point(isOn ? place : null);
  const codeRow = (place) => ({ label: codeLabel(data, place), choose: () => on.chooseCode(data.codes[place]) });
  Object.assign(count, { role: "status" });
  Object.assign(focus, { role: "heading", ariaLevel: 3, tabIndex: -1 });

  // On the cohort's maps, a `category` such as I50 stands before the codes that begin with it.
  function showMatches(found, message, isCohort, category) {
    const patients = (group) => number(data.cohort.code.codes.filter((own) => own.some((n) => group.includes(n))).length);
    const group = placesUnder(data, category, data.cohort ? data.stages[0].code.x.length : 0);
    const first = { label: groupLabel(data, category, group), choose: () => on.chooseCode(category) };
    const hasOwnRow = group.length && !data.codes.includes(category);
    const list = rowList("Matches", hasOwnRow ? [{ ...first, value: patients(group) }] : []);
    const row = (place) => ({
      ...codeRow(place),
      ...(isCohort ? { value: patients([place]) } : { point: pointing(place) }),
    });
    let listed = 0;
    const more = () => addRows(list, found.slice(listed, (listed += ROWS_AT_ONCE)).map(row));
    matches.onscroll = () => matches.scrollTop + 2 * matches.clientHeight > matches.scrollHeight && more();
    more();
    count.textContent = message;
    matches.replaceChildren(list);
    matches.scrollTop = 0;
  }

  function nearest(scene, map, side) {
    const row = (place, rank) => ({
      value: cosineAt(map, rank),
      label: scene.label(side, place),
      choose: () => on.choose(place),
      point: pointing(place),
    });
    return [part("heading", map.listed), rowList(map.listed, map.near.map(row))];
  }

  function showChosen(scene, near, member) {
    const focused = [details, ...lists].find((each) => each.contains(document.activeElement));
    chosen.hidden = !scene.subject;
    help.hidden = !chosen.hidden;
    help.firstChild.textContent = scene.help;
    focus.replaceChildren(scene.subject, " ", button("Zoom to its nearest", on.zoomToNearest));
    details.replaceChildren();
    if (near.quote) details.append(make("p", {}, near.quote));
    if (member !== null) {
      const row = (place) => ({ ...codeRow(place), value: data.cohort.text.codes[member].includes(place) ? "●" : "○" });
      const heading = "The patient's codes (● billed for the note)";
      details.append(part("heading", heading), rowList(heading, data.cohort.code.codes[member].map(row)));
      const offMap = data.cohort.code.offMap[member];
      if (offMap) details.append(make("p", {}, `Codes of this patient that are not on the map: ${number(offMap)}.`));
    }
    if (!scene.isCohort && scene.maps.some(areAlike)) {
      details.append(
        make(
          "p",
          {},
          "Cosines this near 1 are usual before training, when all vectors point almost the same way. The maps subtract that common direction.",
        ),
      );
    }
    SIDES.forEach((side, n) => {
      const lacking = side === "code" && near.text ? [make("p", {}, "The code encoder lacks this code.")] : [];
      lists[n].replaceChildren(...(near[side] ? nearest(scene, scene.maps[n], side) : lacking));
    });
    if (focused) (focused.querySelector("button") ?? focus).focus({ preventScroll: true });
  }

  return {
    elements: [count, matches, chosen, help],
    showMatches,
    showChosen,
    firstMatch: () => matches.querySelector("button"),
  };
}
