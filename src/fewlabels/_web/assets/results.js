// Progress, the answers of the latest fit, and the way to the next batch.

function showResults() {
  const { first_batch: first, batches, size, waiting, labelled, failed, pool, awaiting_second: seconds } = study.progress;
  $("batch").textContent = !batches ? "No batch yet" : first < batches ? `Batches ${first} to ${batches}` : `Batch ${batches}`;
  $("count").textContent = batches ? `${whole(size - waiting)} of ${whole(size)}` : "";
  Object.assign($("bar"), { max: size || 1, value: size - waiting });
  $("totals").textContent = [`${whole(labelled)} of ${counted(pool, "row")} labelled`, failed && `${whole(failed)} failed`, seconds && `${whole(seconds)} for a second person`].filter(Boolean).join(", ");

  const { fits, fit_problem: problem, notes } = study;
  whenChanged($("results"), [fits, problem, notes, view === "results"], (element) => {
    fill(element,
      problem && h("p", { class: "banner warn" }, h("span", {}, h("strong", {}, "The last fit did not work. "), worded(problem))),
      fits.map(fitPanel),
      !fits.length && !problem && h("section", { class: "panel" }, h("div", { class: "spread" }, h("h2", {}, "The answer so far"), h("span", { class: "fitting" })),
        h("p", { class: "quiet" }, "After the first few labels, this shows how good the answer is and whether more labels would help.")),
      notes.length && h("section", { class: "panel" }, remarks("labels", "on the labels", notes)));
  });
  for (const each of document.querySelectorAll(".fitting")) each.textContent = study.is_fitting && labelled ? "updating …" : "";
  whenChanged($("files"), study.outputs, (element) => fill(element,
    study.outputs.includes("report.html") && h("a", { href: address("report.html"), target: "_blank", rel: "noopener" }, "Open the report"),
    folded("downloads", "Downloads", h("p", { class: "files" }, study.outputs.map((name) => h("a", { href: address(name), download: name }, name))))));
  const canDraw = batches && study.progress.unasked && (queue.length || view !== "row");
  whenChanged($("more"), Boolean(canDraw), (element) => fill(element, canDraw && drawForm(false)));
}

// Each refit draws the results anew, and what was unfolded stays so.
const unfolded = new Set();

function folded(name, summary, body, isOpen = false) {
  const click = () => unfolded.delete(name) || unfolded.add(name);
  return h("details", { class: "card", open: isOpen !== unfolded.has(name) }, h("summary", { click }, summary), body);
}

function fitPanel(fit) {
  const [first, ...others] = fit.cards;
  return h("section", { class: "panel fit" },
    study.targets.length > 1 && h("p", { class: "tag" }, fit.target),
    h("div", { class: "spread" }, h("h2", { class: "question" }, first.question), h("span", { class: "fitting" })),
    h("strong", { class: "headline" }, first.headline),
    fit.slips.length && h("p", { class: "banner warn slip" },
      h("span", {}, `This rests on ${counted(fit.slips.length, "suspect label")}. ${fit.slips[0]} `, h("button", { class: "link", click: showFlagged }, "Check"))),
    h("p", {}, worded(first.text)),
    h("div", { class: "card" }, h("h2", { class: "question" }, "Should I label more?"), h("strong", {}, fit.advice[0]), h("p", {}, worded(fit.advice[1]))),
    parts(first, curve(fit)),
    others.map((card) => folded(`${view === "results"} ${fit.target} ${card.question}`,
      [h("span", { class: "question" }, card.question), h("strong", {}, card.headline)], [h("p", {}, worded(card.text)), parts(card)], view === "results")),
    fit.cautions.length && remarks(fit.target, "on the fit", fit.cautions));
}

// In a narrow panel each cell carries its column's name, so that no figure is out of sight.
function parts({ tables, plots }, more) {
  return h("div", { class: "parts" },
    tables.map(({ title, rows: [header, ...rows], footnote }) => h("div", { class: "figures" }, h("h3", {}, title),
      h("table", { class: (header.length > 3 || rows.some((cells) => cells.join("").length > 40)) && "stacks" }, h("thead", {}, h("tr", {}, header.map((name) => h("th", {}, name)))),
        h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell, at) => h("td", { "data-name": header[at] }, cell)))))),
      footnote && h("p", { class: "quiet" }, worded(footnote)))),
    more,
    plots.map(([title, caption, digest]) => h("figure", { class: "plot" }, h("h3", {}, title),
      h("img", { src: address("api/plot", { digest }), alt: title, loading: "lazy", width: 660, height: 525 }), h("figcaption", { class: "quiet" }, caption))));
}

function remarks(name, subject, notes) {
  return folded(name, `${counted(notes.length, "note")} ${subject}`, h("ul", { class: "notes" }, notes.map((note) => h("li", {}, worded(note)))));
}

// Each point is a number of labels, a value, and the two ends of its interval.
function curve({ curve: { measure, points }, forecast, interval }) {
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
    h("figcaption", { class: "quiet" }, `${measure} by number of labels${now[2] < now[3] ? `, with its ${interval}` : ""}.${forecast.length ? " The dashed part is a forecast." : ""}`));
}

function drawForm(isMain) {
  const { last_size: size, unasked } = study.progress;
  const input = h("input", { type: "number", min: 1, required: true, value: Math.min(size || 30, unasked) });
  const button = h("button", { class: isMain && "primary" }, !isMain ? "Draw more" : study.progress.batches ? "Draw the next batch" : "Draw the first batch");
  const draw = async (event) => (await runCommand(event, "more", { budget: [[input.value]] })) && !hasDraft() && focusNext();
  return h("form", { class: "draw", submit: draw }, h("label", {}, input, " rows"), button, h("div", { class: "outcome" }, h("p", { class: "refusal", role: "alert" })));
}

// What stands in the row's place when this person has none to label.
function showRest() {
  const { batches, unasked, waiting, awaiting_second: seconds } = study.progress;
  const { skipped: left, others, isPartial } = elsewhere;
  const ahead = typedAhead.length ? `${counted(typedAhead.length, "answer")} will go to the next rows, in order.` : "";
  if (isPartial) return whenChanged($("rest"), ahead, (element) => fill(element, h("p", { class: "quiet" }, `One moment … ${ahead}`)));
  const [title, text] = left ? [`You skipped ${counted(left, "row")}`, "Skipped rows stay in the batch until they get a label or are marked as failed."]
    : others ? ["The other rows are taken", `${counted(others, "row")} of this batch ${others === 1 ? "is" : "are"} open in another tab, or with another person.`]
    : labelsIn(refused).length && waiting ? ["Some labels are not saved", "Change or discard them above."]
    : !batches ? ["Nothing to label yet", "Say how many rows you can label, and fewlabels chooses those that tell the most."]
    : !unasked && !waiting ? ["Every row is done", "There is no row left to ask for."]
    : [`Batch ${batches} is done`, seconds ? `${counted(seconds, "row")} will also go to a second person.` : ""];
  const advice = unasked && !study.is_fitting && !study.fit_problem && !study.conflicts ? study.fits.map((fit) => [fit.target, ...fit.advice]) : [];
  whenChanged($("rest"), [title, Boolean(unasked)], (element) => fill(element,
    h("h2", { class: "title" }, title), h("div", { id: "rest-text" }),
    left && h("button", { class: "primary", click: () => (setSkipped([]), refresh()) }, "Go through them again"),
    unasked && drawForm(!left)));
  whenChanged($("rest-text"), [text, advice, study.is_fitting], (element) => fill(element,
    text && h("p", { class: "quiet" }, text),
    batches && unasked && study.is_fitting && h("p", { class: "quiet" }, "Fitting the latest labels …"),
    advice.map(([target, answer, reason]) => h("p", {}, h("strong", {}, `Label more${study.targets.length > 1 ? ` for ${target}` : ""}? ${answer} `), worded(reason)))));
}
