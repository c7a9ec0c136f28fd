// The two maps, as one WebGL figure with shared axes. No text of the data reaches Plotly, which reads HTML.
const SIDES = ["code", "text"];
const GLIDE_MS = 700;
const MOST_GLIDING = 12000; // points; more just jump

class Maps {
  constructor(element, styles, { onHover, onClick }) {
    Object.assign(this, { element, styles, onHover, onClick, shown: null, drawing: 0 });
  }

  // `view` has, for each side: x, y, and the places that are `visible`, `found` and `near`. Also `chapters`,
  // and the `focus`, a point or null for each side.
  async draw(view, glide = false) {
    const drawing = ++this.drawing;
    const before = this.shown;
    const points = view.code.visible.length + view.text.visible.length;
    if (glide && before && points <= MOST_GLIDING && !matchMedia("(prefers-reduced-motion)").matches) {
      const began = performance.now();
      for (let share = 0; share < 1; share = (performance.now() - began) / GLIDE_MS) {
        await this.plot(between(before, view, share * share * (3 - 2 * share)));
        await new Promise((resolve) => setTimeout(resolve, 16));
        if (drawing !== this.drawing) return;
      }
    }
    await this.plot(view);
  }

  async plot(view) {
    const isFirst = !this.shown;
    this.shown = view;
    const traces = SIDES.flatMap((side) => this.traces(view, side));
    await Plotly.react(this.element, traces, this.layout(), {
      displaylogo: false,
      scrollZoom: true,
      modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
    });
    if (!isFirst) return;
    this.element.on("plotly_hover", ({ points, event }) => this.onHover(points[0].customdata, event));
    this.element.on("plotly_unhover", () => this.onHover(null));
    this.element.on("plotly_click", ({ points }) => this.onClick(points[0].customdata));
    this.watcher = new ResizeObserver(() => this.element.offsetParent && Plotly.Plots.resize(this.element));
    this.watcher.observe(this.element);
  }

  traces(view, side) {
    const { x, y, visible, found, near } = view[side];
    const axes = side === "code" ? {} : { xaxis: "x2", yaxis: "y2" };
    const base = { type: "scattergl", mode: "markers", hoverinfo: "none", showlegend: false, ...axes };
    const at = (places) => ({ x: places.map((i) => x[i]), y: places.map((i) => y[i]), customdata: places });
    const size = Math.max(3, Math.min(9, 260 / Math.sqrt(visible.length)));
    const opacity = found.length || near.length ? 0.35 : 0.85;
    const byChapter = new Map(Object.keys(this.styles).map((chapter) => [chapter, []]));
    for (const place of visible) byChapter.get(view.chapters[place]).push(place);
    const chapters = [...byChapter]
      .filter(([, places]) => places.length)
      .map(([chapter, places]) => {
        const { name, color, symbol } = this.styles[chapter];
        const showlegend = side === "text";
        return { ...base, ...at(places), name, showlegend, marker: { color, symbol, size, opacity } };
      });
    const ring = (points, symbol, width, color) => {
      return { ...base, ...points, hoverinfo: "skip", marker: { symbol, color, size: width, line: { width: 2 } } };
    };
    const focus = view.focus[side];
    const marks = [
      ring(at(found), "square-open", size + 6, "#0b57d0"),
      ring(at(near), "circle-open", size + 7, "#111"),
      ring({ x: focus ? [focus[0]] : [], y: focus ? [focus[1]] : [] }, "star-open", 24, "#c00"),
    ];
    return [...chapters, ...marks.filter((trace) => trace.x.length)];
  }

  layout() {
    const axis = { range: [-1.06, 1.06], showticklabels: false, showgrid: false, zeroline: false, ticks: "" };
    const frame = { ...axis, showline: true, mirror: true, linecolor: "#ccc" };
    const heading = (text, x) => {
      return { text, x, y: 1, xref: "paper", yref: "paper", xanchor: "center", yanchor: "bottom", showarrow: false };
    };
    return {
      uirevision: 1, // a zoom outlasts a redraw
      dragmode: "pan",
      hovermode: "closest",
      margin: { l: 4, r: 4, t: 44, b: 4 },
      xaxis: { ...structuredClone(frame), domain: [0, 0.495] },
      yaxis: structuredClone(frame),
      xaxis2: { ...structuredClone(frame), domain: [0.505, 1], matches: "x", anchor: "y2" },
      yaxis2: { ...structuredClone(frame), matches: "y", anchor: "x2" },
      annotations: [heading("Codes, by the code encoder", 0.25), heading("Descriptions, by the note encoder", 0.75)],
      legend: {
        orientation: "h",
        y: -0.01,
        yanchor: "top",
        font: { size: 11 },
        itemsizing: "constant",
        itemclick: false,
        itemdoubleclick: false,
        maxheight: 0.4,
      },
    };
  }

  close() {
    this.watcher?.disconnect();
    Plotly.purge(this.element);
  }
}

function between(before, after, share) {
  const mix = (side, axis) =>
    after[side][axis].map((to, place) => (1 - share) * (before[side][axis][place] ?? to) + share * to);
  const moved = SIDES.map((side) => [side, { ...after[side], x: mix(side, "x"), y: mix(side, "y") }]);
  return { ...after, ...Object.fromEntries(moved), focus: {} };
}
