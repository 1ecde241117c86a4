// Progress, the answers of the latest fit, and the way to the next batch.

function showResults() {
  const { first_batch: first, batches, size, waiting, labelled, failed, pool, awaiting_second: seconds } = study.progress;
  $("batch").textContent = !batches ? "No batch yet" : first < batches ? `Batches ${first} to ${batches}` : `Batch ${batches}`;
  $("count").textContent = batches ? `${whole(size - waiting)} of ${whole(size)}` : "";
  Object.assign($("bar"), { max: size || 1, value: size - waiting });
  $("totals").textContent = [`${whole(labelled)} of ${counted(pool, "row")} labelled`, failed && `${whole(failed)} failed`, seconds && `${whole(seconds)} for a second person`].filter(Boolean).join(", ");

  const { fits, fit_problem: problem, notes } = study;
  whenChanged($("results"), [fits, problem, notes], (element) => {
    const open = [...element.querySelectorAll("details[open]")].map((each) => each.dataset.name);
    fill(element,
      problem && h("p", { class: "banner warn" }, h("span", {}, h("strong", {}, "The last fit did not work. "), problem)),
      fits.map(fitPanel),
      !fits.length && !problem && h("section", { class: "panel" }, h("div", { class: "spread" }, h("h2", {}, "The answer so far"), h("span", { class: "fitting" })),
        h("p", { class: "quiet" }, "After the first few labels, this shows how good the answer is and whether more labels would help.")),
      notes.length && h("section", { class: "panel" }, remarks("labels", "on the labels", notes)));
    for (const each of element.querySelectorAll("details")) each.open = open.includes(each.dataset.name);
  });
  for (const each of document.querySelectorAll(".fitting")) each.textContent = study.is_fitting && labelled ? "updating …" : "";
  $("files").hidden = !fits.length;
  const canDraw = batches && study.progress.unasked && (queue.length || !$("table-view").hidden);
  whenChanged($("more"), Boolean(canDraw), (element) => fill(element, canDraw && drawForm(false)));
}

function fitPanel(fit) {
  const [[question, headline, text], ...others] = fit.cards;
  const folded = (name, title, summary, body) =>
    h("details", { class: "card", "data-name": `${fit.target} ${name}` }, h("summary", {}, h("span", { class: "question" }, title), h("strong", {}, summary)), h("p", {}, body));
  return h("section", { class: "panel fit" },
    study.targets.length > 1 && h("p", { class: "tag" }, fit.target),
    h("div", { class: "spread" }, h("h2", { class: "question" }, question), h("span", { class: "fitting" })),
    h("strong", { class: "headline" }, headline),
    h("p", {}, text),
    curve(fit),
    h("div", { class: "card" }, h("h2", { class: "question" }, "Should I label more?"), h("strong", {}, fit.advice[0]), h("p", {}, fit.advice[1])),
    others.map(([title, summary, body]) => folded(title, title, summary, body)),
    fit.cautions.length && remarks(fit.target, "on the fit", fit.cautions));
}

function remarks(name, subject, notes) {
  return h("details", { class: "card", "data-name": name }, h("summary", {}, `${counted(notes.length, "note")} ${subject}`), h("ul", { class: "notes" }, notes.map((note) => h("li", {}, note))));
}

// Each point is a number of labels, a value, and the two ends of its interval.
function curve({ curve: { measure, points }, forecast }) {
  if (!points.length) return null;
  const [left, right, top, bottom] = [44, 304, 8, 104];
  const all = [...points, ...forecast];
  const [first, last, now] = [all[0][0], all.at(-1)[0], points.at(-1)];
  // The first fits, or one with a slip in it, can be far out, and would flatten all the rest.
  const usual = points.map((point) => point[1]).sort((a, b) => Math.abs(a - now[1]) - Math.abs(b - now[1]));
  const heights = [...usual.slice(0, Math.ceil(0.85 * usual.length)), ...[now, ...forecast].flatMap((point) => point.slice(2))];
  const span = Math.max(...heights) - Math.min(...heights) || Math.abs(now[1]) || 1;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(span / 3))).find((size) => size >= span / 3);
  const low = Math.floor(Math.min(...heights) / step) * step;
  const count = Math.max(Math.ceil((Math.max(...heights) - low) / step), 1);
  const x = (labels) => (last > first ? left + ((labels - first) / (last - first)) * (right - left) : (left + right) / 2);
  const y = (value) => Math.min(Math.max(bottom - ((value - low) / (count * step)) * (bottom - top), top), bottom);
  const path = (some, at) => some.map((point) => `${x(point[0])},${y(point[at])}`).join(" ");
  const lines = (some, kind) => [
    h("svg:polygon", { class: `band ${kind}`, points: `${path(some, 2)} ${path([...some].reverse(), 3)}` }),
    h("svg:polyline", { class: `line ${kind}`, points: path(some, 1) }),
  ];
  const short = (value) => (+value.toPrecision(12)).toLocaleString("en", { maximumSignificantDigits: 4, notation: value && Math.abs(value) < 1e-3 ? "scientific" : "compact" });
  const ticks = Array.from({ length: count + 1 }, (_, at) => low + at * step);
  const counts = [now[0], ...[first, last].filter((labels) => Math.abs(x(labels) - x(now[0])) > 30)];
  return h("figure", {},
    h("svg:svg", { viewBox: "0 0 320 124", role: "img", "aria-label": `${measure}: ${short(points[0][1])} at ${first} labels, and ${short(now[1])} at ${now[0]}` },
      ticks.map((value) => [h("svg:line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }), h("svg:text", { x: left - 7, y: y(value) + 4, "text-anchor": "end" }, short(value))]),
      counts.map((labels) => h("svg:text", { x: x(labels), y: 121, "text-anchor": "middle" }, whole(labels))),
      lines(points, "past"), lines(forecast, "ahead"),
      h("svg:line", { class: "line", x1: x(now[0]), x2: x(now[0]), y1: y(now[2]), y2: y(now[3]) }),
      h("svg:circle", { cx: x(now[0]), cy: y(now[1]), r: 4 })),
    h("figcaption", { class: "quiet" }, `${measure} by number of labels${now[2] < now[3] ? ", with its 90% interval" : ""}.${forecast.length ? " The dashed part is a forecast." : ""}`));
}

function drawForm(isMain) {
  const { last_size: size, unasked } = study.progress;
  const input = h("input", { type: "number", min: 1, required: true, value: Math.min(size || 30, unasked) });
  const button = h("button", { class: isMain && "primary", "aria-keyshortcuts": "N" }, !isMain ? "Draw more" : study.progress.batches ? "Draw the next batch" : "Draw the first batch");
  const refusal = h("p", { class: "refusal", role: "alert" });
  async function draw(event) {
    event.preventDefault();
    if (button.ariaBusy) return;
    const text = button.textContent;
    Object.assign(button, { ariaBusy: "true", textContent: "Choosing rows …" });
    try {
      const drawn = await api("POST", "batches", { budget: Number(input.value), after: study.progress.batches });
      $("last").textContent = [`Drew ${counted(drawn.pool_rows.length, "row")}.`, ...drawn.notes].join(" ");
      refusal.textContent = "";
    } catch (error) {
      refusal.textContent = error.message;
    }
    await refresh();
    Object.assign(button, { ariaBusy: null, textContent: text });
  }
  return h("form", { class: "draw", submit: draw }, h("label", {}, input, " rows"), button, refusal);
}

// What stands in the row's place when this person has none to label.
function showRest() {
  const { batches, unasked, waiting, awaiting_second: seconds } = study.progress;
  const { skipped: left, others, isPartial } = elsewhere;
  if (isPartial) return whenChanged($("rest"), null, (element) => fill(element, h("p", { class: "quiet" }, "One moment …")));
  const [title, text] = left ? [`You skipped ${counted(left, "row")}`, "Skipped rows stay in the batch until they get a label or are marked as failed."]
    : others ? ["The other rows are taken", `${counted(others, "row")} of this batch ${others === 1 ? "is" : "are"} open in another tab, or with another person.`]
    : !batches ? ["Nothing to label yet", "Say how many rows you can label, and fewlabels chooses those that tell the most."]
    : !unasked && !waiting ? ["Every row is done", "There is no row left to ask for."]
    : [`Batch ${batches} is done`, seconds ? `${counted(seconds, "row")} will also go to a second person.` : ""];
  const advice = unasked && !study.is_fitting && !study.fit_problem && !study.conflicts ? study.fits.map((fit) => [fit.target, ...fit.advice]) : [];
  whenChanged($("rest"), [title, Boolean(unasked), undoable.length], (element) => fill(element,
    h("h2", { class: "title" }, title), h("div", { id: "rest-text" }),
    left && h("button", { class: "primary", click: () => (setSkipped([]), refresh()) }, "Go through them again"),
    unasked && drawForm(!left),
    undoable.length && h("button", { class: "plain", click: undo }, h("kbd", {}, "U"), " Undo the last row")));
  whenChanged($("rest-text"), [text, advice, study.is_fitting], (element) => fill(element,
    text && h("p", { class: "quiet" }, text),
    batches && unasked && study.is_fitting && h("p", { class: "quiet" }, "Fitting the latest labels …"),
    advice.map(([target, answer, reason]) => h("p", {}, h("strong", {}, `Label more${study.targets.length > 1 ? ` for ${target}` : ""}? ${answer} `), reason))));
}

$("report").href = address("report.html");
$("predictions").href = address("predictions.csv");
