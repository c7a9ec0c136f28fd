// What a view shows, in points and in words: the codes, or the cohort. `near` has each side's neighbours.
const codeLabel = (data, place) => `${data.codes[place]} ${data.descriptions[place]}`;

const groupLabel = (data, code, group) =>
  group.length === 1 && data.codes[group[0]] === code
    ? codeLabel(data, group[0])
    : `${code}, with its ${number(group.length)} ${group.length === 1 ? "code" : "codes"} on this map`;

// The places of a code and of those below it, among the first `count`.
const placesUnder = (data, code, count) => (code ? upTo(count).filter((n) => data.codes[n].startsWith(code)) : []);

function pointsOf({ x, y }, places, styles, styleOf) {
  const byStyle = new Map(styles.map((style) => [style, []]));
  for (const place of places) byStyle.get(styleOf(place)).push(place);
  const groups = [...byStyle].map(([style, places]) => ({ style, places })).filter(({ places }) => places.length);
  return { x, y, groups, styleOf };
}

function focusOn({ x, y }, place, name) {
  return place !== null && place < x.length ? { point: [x[place], y[place]], name, place } : null;
}

function codeScenes(data) {
  const [remembered, styles] = [lastOnly(), Object.values(data.styles)];
  const blocks = data.blockTitles.map((title) => ({ title }));
  const naming = {
    nameOf: (each) => data.codes[each],
    titleOf: (each) => data.descriptions[each],
    blockOf: (each) => blocks[data.blocks[each]],
    commonnessOf: (each) => data.wording.commonness[each] ?? 0,
  };
  const headings = ["Codes, by the code encoder", "Their descriptions, by the note encoder"];
  return ({ stage, isWhole, chapter, place, visible, found, near }) => {
    const points = remembered([stage.id, isWhole, chapter], () =>
      [stage.code, isWhole ? stage.catalogue : stage.text].map((side) => {
        const own = visible.filter((each) => each < side.x.length);
        const ofEach = data.chapters.map((each) => data.styles[each]);
        return { ...pointsOf(side, own, styles, (each) => ofEach[each]), ...naming };
      }),
    );
    const maps = SIDES.map((side, n) => ({
      heading: headings[n],
      listed: ["Nearest codes, by the code encoder", "Nearest descriptions, by the note encoder"][n],
      points: points[n],
      found: found.slice(0, 2 * MOST_BOXED).filter((each) => each < points[n].x.length),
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
  return ({ chapter, code, group, member, near }) => {
    const has = (side) => (each) => cohort[side].codes[each].some((one) => group.includes(one));
    const [without, having] = [
      { ...marks.without, name: `Without ${code}` },
      { ...marks.having, name: `With ${code}` },
    ];
    const points = remembered([code, chapter], () =>
      SIDES.map((side) => {
        const { chapters } = cohort[side];
        const own = everyone.filter((each) => !chapter || chapters[each] === chapter);
        return !code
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
      subject: near.point ? "Your text" : member !== null ? name("code", member) : code ? groupLabel(data, code, group) : "",
      help: "Search for a code or a category to colour the patients and notes that were billed it. A patient's number is only a place on this map, and no id.",
      untitled: "Patients and their latest notes",
      counted: `${number(everyone.length)} patients${chapter && ` (shown: ${data.styles[chapter].name})`}${colouring}`,
      caution: cohort.caution,
      // The codes that are shared with the chosen patient, or that are searched for, come first and in full.
      label(side, each) {
        const wanted = member === null ? group : cohort[side].codes[member];
        const own = cohort[side].codes[each];
        const shared = own.filter((one) => wanted.includes(one)).map((one) => `● ${codeLabel(data, one)}`);
        const others = own.filter((one) => !wanted.includes(one)).map((one) => data.codes[one]);
        const count = member === null || each === member ? "" : `, shares ${shared.length} of ${own.length}`;
        return `${name(side, each)}${count}: ${[...shared, ...others].slice(0, 8).join("; ")}${own.length > 8 ? "…" : ""}`;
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

function captionOf({ counted, stage, caution = "" }, { title, stages }) {
  const about = stages.length > 1 ? `Stage ${stage.name}: ${stage.about}` : stage.about;
  return `${title[0].toUpperCase()}${title.slice(1)}: ${counted}. ${about} ${caution}`.trim();
}

// Three digits tell no neighbours apart where all cosines are near 1.
const areAlike = ({ cosines }) => cosines.at(-1) > 0.999;
const cosineAt = (map, rank) => map.cosines[rank].toFixed(areAlike(map) ? 7 : 3);
