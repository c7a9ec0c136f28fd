// Holds the view, and shows it whenever it changes. With `ask` there is a kernel; without, `data` has the neighbours.
const ADDRESS_MS = 200; // browsers limit how often an address may change

function mountExplorer(root, data, address, ask = null) {
  const vocabulary = data.codes.length;
  const { find, whyNone } = searcher(data);
  const scenes = { codes: codeScenes(data), cohort: data.cohort && cohortScenes(data) };
  const [listed, searched, placed] = [lastOnly(), lastOnly(), lastOnly()];
  let view = viewFromText(address.first, data, Boolean(ask));
  let [scene, question, near, problem, writing, isReading] = [null, null, {}, "", null, false];

  const chooseCode = (code) => update({ code, member: null, text: null });
  const choose = (place) => (view.isCohort ? update({ member: place, text: null }) : chooseCode(data.codes[place]));
  const clear = () => {
    controls.empty();
    update({ ...firstView(data), isCohort: view.isCohort, stage: view.stage, whole: view.whole });
  };
  const nearPoints = () =>
    scene.maps.flatMap(({ near, points }) => near.map((place) => [points.x[place], points.y[place]]));
  const zoomToNearest = () => update({ camera: cameraOn([...fociOf(scene), ...nearPoints()], data.isWhole ? 200 : 30) });
  const zoom = (factor) => update({ camera: zoomed(scene, view, factor) });

  const maps = mountMaps(data.marks, {
    move: (camera) => update({ camera }),
    choose,
    label: (...each) => scene.label(...each),
  });
  const sidebar = mountSidebar(data, { chooseCode, choose, zoomToNearest, point: maps.point });
  const link = address.link && (() => address.link(viewAsText(view)));
  const save = () => savePicture(scene, data, view, maps.size());
  const controls = mountControls(
    data,
    { update, clear, save, link, zoom, firstMatch: sidebar.firstMatch },
    Boolean(ask),
  );
  const [status, alert] = [part("status"), Object.assign(part("alert"), { role: "alert" })];
  const left = part("main", maps.element, controls.legend, status);
  const frame = part(
    "explorer",
    controls.toolbar,
    controls.live,
    alert,
    part("body", left, part("side", controls.search, ...sidebar.elements)),
  );
  frame.dataset.lmSuppressShortcuts = "true"; // or JupyterLab takes typed letters for its commands
  (ask ? frame : document).onkeydown = (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea")) return;
    event.preventDefault();
    controls.search.select();
  };
  root.replaceChildren(frame);

  // The view's choices as places in the data.
  function resolved() {
    const stage = data.stages.find(({ id }) => id === (view.isCohort ? data.cohort.stage : view.stage));
    const isWhole = view.whole && !view.isCohort && "catalogue" in stage;
    const count = isWhole ? data.codes.length : vocabulary;
    const [place, group] = placed([view.code, view.isCohort, count], () => [
      data.codes.indexOf(view.code),
      view.isCohort ? placesUnder(data, view.code, count) : [],
    ]);
    return {
      stage,
      isWhole,
      count,
      chapter: view.chapter,
      member: view.member,
      place: place >= 0 && place < count ? place : null,
      group, // on the cohort's maps, the places of the code or category that colours them
      code: group.length ? view.code : "",
    };
  }

  // The members that are nearest to any code of a group.
  function nearestTo(group, { near, cosines }) {
    const rows = group.flatMap((place) => near[place].map((member, rank) => [member, cosines[place][rank]]));
    const best = [...new Map(rows.sort(([, a], [, b]) => a - b))].sort(([, a], [, b]) => b - a);
    const kept = best.slice(0, near[0].length);
    return { near: kept.map(([member]) => member), cosines: kept.map(([, cosine]) => cosine) };
  }

  async function neighbours({ stage, isWhole, place, group, member }) {
    const where = { stage: stage.id, whole: isWhole };
    const stored = (lists, row) =>
      Object.fromEntries(
        SIDES.map((side) => [side, { near: lists(side).near[row], cosines: lists(side).cosines[row] }]),
      );
    if (view.text !== null) return ask("text", { ...where, cohort: view.isCohort, text: view.text });
    if (member !== null)
      return { ...stored((side) => data.cohort[side], member), quote: await ask?.("quote", { member }) };
    if (group.length) return Object.fromEntries(SIDES.map((side) => [side, nearestTo(group, data.cohort[side].byCode)]));
    if (place === null) return {};
    return ask ? ask("code", { ...where, place }) : stored((side) => stage[side], place);
  }

  function show() {
    const now = resolved();
    const { isCohort, query, code } = view;
    const { visible, chapters } = listed([now.count, now.chapter, isCohort], () => {
      const present = new Set(
        isCohort ? SIDES.flatMap((side) => data.cohort[side].chapters) : data.chapters.slice(0, now.count),
      );
      return {
        visible: upTo(now.count).filter((place) => isCohort || !now.chapter || data.chapters[place] === now.chapter),
        chapters: Object.keys(data.styles).filter((each) => present.has(each) || each === now.chapter),
      };
    });
    const found = searched([now.count, now.chapter, isCohort, query], () => {
      const places = find(query, visible);
      const counted = `${number(places.length)} of ${number(visible.length)} codes match`;
      const hint = isCohort ? ", each with its number of patients" : now.chapter ? " in this chapter" : "";
      const isPart = !(now.isWhole || data.isWhole) && visible.length === now.count;
      const more = ask ? "Whole catalogue adds the others." : "`notecontrast explore icd10cm` has all of ICD-10-CM.";
      const why = () => ` ${whyNone(query, visible, now.count)}${isPart ? ` Only this map's codes are searched. ${more}` : ""}`;
      const message = query.trim() && `${counted}${hint}.${places.length ? "" : why()}`;
      const category = isCohort && /^\w\d\w/.test(query.trim()) ? query.trim().toUpperCase() : "";
      sidebar.showMatches(places, message, isCohort, category);
      return places;
    });
    scene = scenes[isCohort ? "cohort" : "codes"]({ ...now, visible, found, near });
    controls.show(view, scene, chapters);
    maps.show(scene, view.camera);
    status.textContent = captionOf(scene, data);
    alert.textContent = problem || (code && now.place === null && !now.code && !isReading ? `${code} is not on this map.` : "");
  }

  // Shows the view at once, and again with its neighbours if those had to be asked for. Then it returns true.
  async function answer() {
    const now = resolved();
    const mine = JSON.stringify([now.stage.id, now.isWhole, now.place, now.code, now.member, view.isCohort, view.text]);
    if (mine === question) return show();
    [question, near, frame.ariaBusy] = [mine, {}, true];
    show();
    const found = await neighbours(now).catch(({ message }) => ({ message }));
    if (mine !== question) return;
    [near, problem, frame.ariaBusy] = [found, found.message ?? problem, false];
    if (found.message) [question, view.text] = [null, null]; // so that the user may ask again
    show();
    sidebar.showChosen(scene, near, now.member);
    return true;
  }

  // The kernel embeds a little for each request. Other work runs in between, and to cancel is to stop asking.
  async function readCatalogue() {
    const isWanted = () => view.whole && !view.isCohort && !resolved().isWhole;
    if (isReading || !isWanted()) return controls.showProgress(isReading && isWanted());
    isReading = true;
    controls.showProgress(true);
    try {
      while (isWanted()) {
        const { stage } = resolved();
        const { listing, points, ...counts } = await ask("catalogue", {
          stage: stage.id,
          listed: data.codes.length > vocabulary,
        });
        Object.assign(data, listing);
        if (points) stage.catalogue = points;
        controls.showProgress(isWanted(), counts);
      }
    } catch ({ message }) {
      update({ whole: false });
      problem = message;
    }
    isReading = false;
    controls.showProgress(false);
    answer();
  }

  function keep(isStep) {
    writing = clearTimeout(writing);
    address.write(viewAsText(view), isStep);
  }

  // A choice is a step that Back undoes. A view that comes from the address is not kept there again.
  async function update(changes, isKept = true) {
    const isStep = ["code", "member", "text"].some((key) => key in changes);
    if (isKept && isStep && writing) keep(); // the view that Back returns to
    [view, problem] = [{ ...view, ...changes }, ""];
    clearTimeout(writing);
    if (isKept) isStep ? keep(true) : (writing = setTimeout(keep, ADDRESS_MS));
    readCatalogue();
    const isAnswered = await answer();
    const isNewSubject = isStep ? isAnswered : ["stage", "query", "chapter"].some((key) => key in changes);
    if (isKept && isNewSubject && view.camera.zoom > 1 && isLost()) update({ camera: onTheSubject() });
  }

  // If one map still has the subject, the other points to it. Without a subject, any point will do.
  function isLost() {
    const subject = subjectOf(scene, view);
    const isBlank = (map) => !shownOn(map).some((place) => maps.holds([map.points.x[place], map.points.y[place]]));
    return subject.length ? !subject.some(maps.holds) : scene.maps.some(isBlank);
  }

  const onTheSubject = () => cameraOn(subjectOf(scene, view), view.camera.zoom);

  address.watch?.((text) => update(viewFromText(text, data, Boolean(ask)), false));
  update({}, false);
  return () => {
    view.whole = false; // which stops `readCatalogue`
    maps.close();
  };
}
