const SWATCH = { width: 22, height: 14 };

/** What the picture needs explained: each entry has a label, and paints its swatch. */
function legendEntries(data, links) {
  const line = (label, colour, dashes = [], lineWidth = 2.5) => ({
    label,
    paint(context) {
      Object.assign(context, { strokeStyle: colour, lineWidth });
      context.setLineDash(dashes.map((length) => length * lineWidth));
      context.moveTo(0, SWATCH.height / 2);
      context.lineTo(SWATCH.width, SWATCH.height / 2);
      context.stroke();
    },
  });
  const entries = data.legend.filter((group) => group.label).map(({ label, colour, shape }) => ({
    label,
    paint(context) {
      Object.assign(context, { fillStyle: colour, strokeStyle: data.colours.ink, lineWidth: 1 });
      traceMarker(context, shape, SWATCH.width - 7, SWATCH.height / 2, 5);
      context.fill();
      context.stroke();
    },
  }));
  if (links.stroke.some(Boolean) || links.figures.difference) {
    const used = links.strokes.filter((_, stroke) => links.stroke.includes(stroke));
    entries.push(...used.map(({ label, colour, dashes }) => line(label, colour, dashes)));
  }
  if (links.differing.length) entries.push(line("differs", data.colours.differing, [], 8));
  if (links.figures.lag?.some(Boolean)) {
    const { label, paint } = line("lagged (a number gives the rows)", data.colours.ink, [], 1.5);
    entries.push({ label, paint: (context) => (paint(context), context.fill(new Path2D("M9 2L18 7L9 12"))) });
    if (links.figures.lag.includes(0)) entries.push(line("same row", data.colours.ink, [], 1.5));
  }
  return entries;
}

function legendElement({ label, paint }) {
  const swatch = element("canvas", "", { width: 2 * SWATCH.width, height: 2 * SWATCH.height });
  swatch.style.width = `${SWATCH.width}px`;
  swatch.getContext("2d").scale(2, 2);
  paint(swatch.getContext("2d"));
  const entry = element("span");
  entry.append(swatch, label);
  return entry;
}

/** A canvas with the graph as it is shown, above its legend and some lines of caption. */
function pictureWithLegend(view, entries, caption) {
  const [sharpness, margin, lineHeight, font] = [2.5, 12, 20, "13px system-ui, sans-serif"];
  const [graph, picture] = [element("canvas"), element("canvas")];
  const context = Object.assign(picture.getContext("2d"), { font });
  const words = caption.flatMap((text) => text.split(" ").map((label, index) => ({ label, opens: !index })));
  let [left, top] = [margin, view.height];
  const placed = [...entries, ...words].map((piece) => {
    const width = context.measureText(`${piece.label} `).width + (piece.paint ? SWATCH.width + 16 : 0);
    if (left > margin && (piece.opens || left + width > view.width - margin)) [left, top] = [margin, top + lineHeight];
    left += width;
    return { ...piece, left: left - width, top };
  });

  Object.assign(picture, { width: view.width * sharpness, height: (top + lineHeight + margin) * sharpness });
  context.fillStyle = "white";
  context.fillRect(0, 0, picture.width, picture.height);
  view.draw(graph, sharpness);
  context.drawImage(graph, 0, 0);
  Object.assign(context, { font, fillStyle: view.data.colours.ink, textBaseline: "middle" });
  for (const { label, paint, left, top } of placed) {
    context.save();
    context.setTransform(sharpness, 0, 0, sharpness, left * sharpness, top * sharpness);
    context.fillText(label, paint ? SWATCH.width + 6 : 0, SWATCH.height / 2);
    context.beginPath();
    paint?.(context);
    context.restore();
  }
  return picture;
}
