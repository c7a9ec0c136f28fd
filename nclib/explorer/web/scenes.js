// What a view shows, in points and in words: the codes, or the cohort. `near` has each side's neighbours.
const codeLabel = (data, place) => `${data.codes[place]} ${data.descriptions[place]}`;

function pointsOf({ x, y }, places, styles, styleOf) {
  const byStyle = new Map(styles.map((style) => [style, []]));
  for (const place of places) byStyle.get(styleOf(place)).push(place);
  const groups = [...byStyle].map(([style, places]) => ({ style, places })).filter(({ places }) => places.length);
  return { x, y, groups, styleOf, clusters: clustersOf(x, y, groups) };
}

// A chapter is named on the map only where most of its points lie together.
function clustersOf(x, y, groups) {
  const median = (values) => Float32Array.from(values).sort()[values.length >> 1];
  const largestFirst = [...groups].sort((a, b) => b.places.length - a.places.length);
  return largestFirst.flatMap(({ style, places }) => {
    const point = [x, y].map((axis) => median(places.map((place) => axis[place])));
    const spread = median(places.map((place) => Math.hypot(x[place] - point[0], y[place] - point[1])));
    return style.title && places.length >= 5 && spread < 0.15 ? [{ style, point }] : [];
  });
}

function focusOn({ x, y }, place, name) {
  return place !== null && place < x.length ? { point: [x[place], y[place]], name, place } : null;
}

function codeScenes(data) {
  const [remembered, styles] = [lastOnly(), Object.values(data.styles)];
  const headings = ["Codes, by the code encoder", "Their descriptions, by the note encoder"];
  return ({ stage, isWhole, chapter, place, visible, found, near }) => {
    const points = remembered([stage.id, isWhole, chapter], () =>
      [stage.code, isWhole ? stage.catalogue : stage.text].map((side) => {
        const own = visible.filter((each) => each < side.x.length);
        const plain = pointsOf(side, own, styles, (each) => data.styles[data.chapters[each]]);
        return { ...plain, nameOf: (each) => data.codes[each] };
      }),
    );
    const maps = SIDES.map((side, n) => ({
      heading: headings[n],
      listed: ["Nearest codes, by the code encoder", "Nearest descriptions, by the note encoder"][n],
      points: points[n],
      found: found.filter((each) => each < points[n].x.length),
      near: near[side]?.near ?? [],
      cosines: near[side]?.cosines ?? [],
      focus: focusOn(points[n], place, data.codes[place]),
      isDimmed: found.length > 0 || place !== null || "point" in near,
    }));
    if (near.point) maps[1].focus = { point: near.point, name: "Your text" };
    return {
      isCohort: false,
      stage,
      maps,
      legend: points[1].groups.map(({ style }) => style),
      subject: near.point ? "Your text" : place === null ? "" : codeLabel(data, place),
      help: "Each code on the left has its description on the right. Where training has worked, the two maps look alike.",
      untitled: `${data.system} codes and their descriptions`,
      counted: `${number(visible.length)} codes${chapter && ` of chapter ${data.styles[chapter].name}`}`,
      label: (side, each) => codeLabel(data, each),
    };
  };
}

function cohortScenes(data) {
  const [remembered, { cohort, marks }] = [lastOnly(), data];
  const stage = data.stages.find(({ id }) => id === cohort.stage);
  const everyone = upTo(cohort.splits.length);
  const nouns = { code: "patient", text: "note" };
  const headings = ["Patients' histories", "Their latest notes"];
  const name = (side, each) =>
    `${side === "code" ? "Patient" : "Note of patient"} ${each + 1} (${cohort.splits[each]})`;
  return ({ chapter, place, member, near }) => {
    const code = data.codes[place];
    const has = (side) => (each) => cohort[side].codes[each].includes(place);
    const [without, having] = [
      { ...marks.without, name: `Without ${code}` },
      { ...marks.having, name: `With ${code}` },
    ];
    const points = remembered([place, chapter], () =>
      SIDES.map((side) => {
        const { chapters } = cohort[side];
        const own = everyone.filter((each) => !chapter || chapters[each] === chapter);
        return place === null
          ? pointsOf(cohort[side], own, Object.values(data.styles), (each) => data.styles[chapters[each]])
          : pointsOf(cohort[side], own, [without, having], (each) => (has(side)(each) ? having : without));
      }),
    );
    const maps = SIDES.map((side, n) => {
      const nearest = near[side]?.near ?? [];
      const shown = points[n].groups.flatMap(({ places }) => places);
      const share = (places) => `${number(places.filter(has(side)).length)} of ${number(places.length)}`;
      return {
        heading: headings[n] + (code ? `: ${share(shown)} have ${code}` : `, by the ${n ? "note" : "code"} encoder`),
        listed: `Nearest ${nouns[side]}s${code ? `: ${share(nearest)} have ${code}` : ""}`,
        points: points[n],
        found: [],
        near: nearest,
        cosines: near[side]?.cosines ?? [],
        focus: focusOn(points[n], member, `Patient ${member + 1}`),
      };
    });
    if (near.point) maps[1].focus = { point: near.point, name: "Your text" };
    const inUse = new Set(points.flatMap(({ groups }) => groups.map(({ style }) => style)));
    const colouring = code ? "" : ", each in the colour of its commonest chapter";
    return {
      isCohort: true,
      stage,
      maps,
      legend: code ? [having, without] : Object.values(data.styles).filter((style) => inUse.has(style)),
      subject: near.point ? "Your text" : member !== null ? name("code", member) : code ? codeLabel(data, place) : "",
      help: "Search for a code to colour the patients and notes that were billed it. A patient's number is only a place on this map, and no id.",
      untitled: "Patients and their latest notes",
      counted: `${number(everyone.length)} patients${chapter && ` (shown: ${data.styles[chapter].name})`}${colouring}`,
      caution: cohort.caution,
      label(side, each) {
        const own = cohort[side].codes[each];
        const first = [...own.filter((one) => one === place), ...own.filter((one) => one !== place)];
        return `${name(side, each)}: ${first
          .slice(0, 8)
          .map((one) => data.codes[one])
          .join(", ")}${own.length > 8 ? "…" : ""}`;
      },
    };
  };
}

// The legend's entries: the colours, and then the marks. A picture explains only those that it has.
function legendOf({ legend, maps, isCohort }, marks, isPicture = false) {
  const most = (kind) => Math.max(...maps.map((map) => map[kind].length));
  const entries = [
    ["focus", "Chosen", maps.some(({ focus }) => focus)],
    ["near", "Its nearest", most("near")],
    ["found", most("found") > MOST_BOXED ? `Best ${MOST_BOXED} matches` : "Matches the search", most("found")],
  ].slice(0, isCohort ? 2 : 3);
  return [
    ...legend,
    ...entries.filter(([, , isUsed]) => isUsed || !isPicture).map(([kind, name]) => ({ ...marks[kind], name })),
  ];
}

const captionOf = ({ counted, stage, caution = "" }, { title }) =>
  `${title[0].toUpperCase()}${title.slice(1)}: ${counted}. Stage ${stage.name}: ${stage.about} ${caution}`.trim();

// Three digits tell no neighbours apart where all cosines are near 1.
const areAlike = ({ cosines }) => cosines.at(-1) > 0.999;
const cosineAt = (map, rank) => map.cosines[rank].toFixed(areAlike(map) ? 7 : 3);
