// Saves the view as a 16:9 picture that explains itself.
const SLIDE = { width: 1280, height: 720, margin: 32, ratio: 3 };
const PICTURED_NEAREST = 3;

// Breaks pieces into lines, given each piece's width.
function inLines(pieces, widthOf, width) {
  let used = Infinity;
  const lines = [];
  for (const piece of pieces) {
    if (used + widthOf(piece) > width) {
      lines.push([]);
      used = 0;
    }
    lines.at(-1).push([piece, used]);
    used += widthOf(piece);
  }
  return lines;
}

// The camera under which a picture's map has all that the screen's has, though their shapes differ.
function widened(camera, [width, height], [across, down]) {
  const factor = (Math.min(across / width, down / height) * Math.min(width, height)) / Math.min(across, down);
  return { ...camera, zoom: Math.max(1, camera.zoom * factor) };
}

function slideOf(scene, data, view, onScreen) {
  const { width, height, margin, ratio } = SLIDE;
  const [canvas, pen] = canvasOf(width, height, ratio);
  const room = width - 2 * margin;
  const use = (size, color = "#111") =>
    Object.assign(pen, { font: `${size}px ${FONT}`, fillStyle: color, textBaseline: "top" });
  const wrapped = (text, size) => inLines(text.split(" "), (word) => use(size).measureText(`${word} `).width, room);
  const write = (lines, top, size, color) =>
    lines.forEach((line, n) =>
      use(size, color).fillText(line.map(([word]) => word).join(" "), margin, top + n * size * 1.3),
    );
  use(0, "white").fillRect(0, 0, width, height);

  const searched = view.query.trim() && !scene.isCohort ? ` The search is “${view.query.trim().slice(0, 60)}”.` : "";
  const zoomed = view.camera.zoom > 1 ? `, enlarged ${view.camera.zoom.toFixed(1)} times` : "";
  const nearest = Math.max(...scene.maps.map(({ near }) => near.length));
  const rows = scene.isCohort ? 0 : Math.min(PICTURED_NEAREST, nearest);
  const rings = nearest ? ` Rings mark the ${nearest} nearest by the cosine of the full vectors` : "";
  const method = `The maps are a UMAP${zoomed}.${rings && `${rings}${rows ? `; the first ${rows} are listed` : ""}.`}`;
  const title = wrapped(scene.subject || scene.untitled, 26);
  const caption = wrapped(`${captionOf(scene, data)} ${method}${searched}`, 15);
  const legend = inLines(legendOf(scene, data.marks, true), ({ name }) => use(14).measureText(name).width + 38, room);
  const captionTop = height - 18 - caption.length * 19.5;
  const legendTop = captionTop - 8 - legend.length * 21;
  const top = 22 + title.length * 34 + 30;
  write(title, 22, 26);
  write(caption, captionTop, 15, "#444");
  legend.forEach((line, n) => {
    for (const [style, left] of line) {
      paintShape(pen, style, [margin + left + 7, legendTop + n * 21 + 7], 12);
      use(14).fillText(style.name, margin + left + 20, legendTop + n * 21);
    }
  });

  const [across, down] = [(room - 16) / 2, legendTop - 14 - rows * 20 - top];
  scene.maps.forEach((map, n) => {
    const [own, ownPen] = canvasOf(across, down, ratio);
    const left = margin + n * (across + 16);
    paintMap(ownPen, map, data.marks, widened(view.camera, onScreen, [across, down]), across, down, ratio);
    pen.drawImage(own, left, top, across, down);
    use(16).fillText(map.heading, left, top - 23, across);
    map.near.slice(0, rows).forEach((place, rank) => {
      const text = `${cosineAt(map, rank)}  ${scene.label(SIDES[n], place)}`;
      use(15).fillText(text.length > 72 ? `${text.slice(0, 70)}…` : text, left, top + down + 6 + rank * 20, across);
    });
    Object.assign(pen, { strokeStyle: "#bbb", lineWidth: 1 }).strokeRect(left, top, across, down);
  });
  return canvas;
}

function savePicture(scene, data, view, onScreen) {
  const name = ["notecontrast", scene.isCohort ? "cohort" : "codes", scene.stage.name, view.code].join(" ").trim();
  slideOf(scene, data, view, onScreen).toBlob((blob) => {
    const link = make("a", { href: URL.createObjectURL(blob), download: `${name.replace(/\W+/g, "-")}.png` });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  });
}
