// All labels, for correction. Rows keep their places until the table is opened again, and new ones go last.

let listing = { rows: [], start: 0 };
let pasted = [];

function openTable(start = 0) {
  listing = { rows: [], start };
  $("table-refusal").textContent = "";
  fill($("labels"));
  refresh();
}

async function loadTable() {
  const [own, version, askedAt] = [listing, String(study.version), performance.now()];
  if (own.version === version) return;
  own.version = version;
  const reply = await api("GET", "labels", undefined, { who, start: own.start, by_sheet: Boolean($("order").value) }).catch((error) => {
    own.version = null;
    throw error;
  });
  if (own !== listing) return;
  const fresh = new Map(reply.rows.map((row) => [nameOf(row), row]));
  const known = new Set(own.rows.map(nameOf));
  own.rows = [...own.rows.filter((row) => fresh.has(nameOf(row))), ...reply.rows.filter((row) => !known.has(nameOf(row))).map(withElements)];
  arrange($("labels"), own.rows.map((row) => row.element));
  for (const row of own.rows) {
    const { labels, ...about } = fresh.get(nameOf(row));
    showLine(Object.assign(row, about));
    for (const [column, input] of row.inputs.entries()) {
      // What is being typed or saved stays, and so do the labels that the person saw before typing it.
      const isBusy = input.value !== input.defaultValue || (known.has(nameOf(row)) && isUnsettled(row, askedAt));
      if (!isBusy) showCell(row, column, labels[column]);
      input.ariaInvalid = labelsIn(refused).some((label) => nameOf(label) === nameOf(row)) || null;
    }
  }
  showTableFrame(reply);
}

function showTableFrame({ start, count, step, rows }) {
  $("no-labels").hidden = count > 0;
  whenChanged($("label-names"), study.targets, (element) => fill(element, h("th", {}, "Row"), study.targets.map((target, column) =>
    h("th", {}, target.name, h("datalist", { id: `classes-${column}` }, target.classes.map((name) => h("option", { value: String(name) })))))));
  whenChanged($("pages"), [start, count], (element) => fill(element, count > step && [
    h("button", { disabled: !start, click: () => openTable(start - step) }, "Previous"),
    h("span", { class: "quiet" }, `${whole(start + 1)} to ${whole(start + rows.length)} of ${whole(count)}`),
    h("button", { disabled: start + step >= count, click: () => openTable(start + step) }, "Next"),
  ]));
}

function withElements(given) {
  const row = { ...given };
  const input = (target, column) => h("input", {
    maxlength: 200, autocomplete: "off", list: target.classes.length > 0 && `classes-${column}`,
    // A field stays active while another window has the focus, and its text may then be half typed.
    blur: ({ target: own }) => own !== document.activeElement && own.value !== own.defaultValue && correct([[row, column, own.value]]),
    paste: (event) => paste(event, listing.rows.indexOf(row), column),
    keydown: (event) => {
      if (event.key === "Escape") [event.target.value, listing.version] = [event.target.defaultValue, null];
      const move = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!move || event.isComposing) return;
      event.preventDefault();
      event.target.blur();
      const next = (listing.rows[listing.rows.indexOf(row) + move] ?? row).inputs[column];
      next.focus();
      next.select();
    },
  });
  row.inputs = study.targets.map(input);
  row.element = h("tr", {}, h("th", { scope: "row", class: row.labels.some((cell) => cell.flag) && "whole", click: (event) => event.currentTarget.classList.add("whole") }),
    row.inputs.map((each) => h("td", {}, h("div", { class: "cell" }, each, h("div", { class: "about" })))));
  return row;
}

function showLine(row) {
  whenChanged(row.element, [row.name, row.summary, row.pictures], () => fill(row.element.firstChild,
    row.pictures.slice(0, 1).map((column) => h("img", { loading: "lazy", src: pictureOf(row, column), alt: "" })),
    h("b", {}, row.name), h("span", { dir: "auto" }, row.repeat && `(measurement ${row.repeat + 1}) `, row.summary)));
  for (const [column, input] of row.inputs.entries()) input.setAttribute("aria-label", `${study.targets[column].name} for row ${row.name}`);
}

function showCell(row, column, cell) {
  const input = row.inputs[column];
  row.labels[column] = cell;
  if (input.value !== cell.text) {
    input.value = input.defaultValue = cell.text;
    if (input === document.activeElement) input.select();
  }
  const time = (when) => when && new Date(when).toLocaleString("en-GB", { ...(!when.startsWith(new Date().getFullYear()) && { year: "numeric" }), month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  const origin = (claim) => [claim.source !== "page" && claim.source, claim.who, time(claim.when)].filter(Boolean).join(" · ");
  // Where only the page disagrees, its labels are withdrawn, and nothing is overruled.
  const isAlone = (claim) => cell.claims.every((each) => (each === claim) !== (each.source === "page"));
  const keepClaim = (claim) => correct([[row, column, isAlone(claim) ? "" : claim.labels.length === 1 ? claim.labels[0] : claim.text]]);
  const canConfirm = cell.flag === "suspect" && study.targets[column].task === "regression";
  const confirm = (event) => runCommand(event, "fit", { confirm: [[String(row.pool_row)]] });
  whenChanged(input.nextSibling, cell, (element) => fill(element,
    cell.flag && h("p", {}, h("span", { class: `tag ${cell.flag}` }, cell.flag), ` ${cell.reason}`),
    canConfirm && h("form", { class: "claim", submit: confirm }, h("button", {}, "It is right"), h("div", {}, h("p", { class: "refusal" }))),
    cell.flag === "conflict"
      ? cell.claims.map((claim) => h("p", { class: "claim" }, h("button", { click: (event) => event.detail > 1 || keepClaim(claim) }, `Keep ${claim.text}`), h("span", {}, origin(claim))))
      : [...new Set(cell.claims.map(origin))].map((text) => h("p", {}, text)),
    cell.second && h("p", {}, "A second opinion. The first label is hidden from you."),
    cell.opinions.map((claim) => h("p", {}, `Opinion: ${claim.text} · ${origin(claim)}`)),
    cell.remarks.map((remark) => h("p", { class: "remark" }, remark))));
}

// Each edit is a row, a column and a label. A blank withdraws the page's own label.
function correct(edits) {
  $("table-refusal").textContent = "";
  const labels = [];
  for (const [row, column, given] of edits) {
    const { claims, second } = row.labels[column];
    const [input, label] = [row.inputs[column], String(given).trim() === "" ? null : given];
    const place = { ...placeOf(row), target: study.targets[column].name };
    const own = ownIds.get(who + cellOf(place)) ?? [];
    if (label === null && !own.length && claims.length && claims.every((claim) => claim.source !== "page")) {
      input.value = input.defaultValue;
      return ($("table-refusal").textContent = `The label of row ${row.name} is not the page's own, so it cannot be cleared here. Type another, or mark it as failed.`);
    }
    input.value = input.defaultValue = given;
    const remark = claims.find((claim) => claim.remark)?.remark;
    labels.push({ ...place, label, id: newId(), replaces: [...claims.map((claim) => claim.id), ...own], second, remark });
    // A row that was labelled here must not come up again, even if it was on show.
    if (queue.length && nameOf(queue[0]) === nameOf(row)) setDraft();
    leave(row);
  }
  if (!labels.length) return;
  const text = labels.length > 1 ? counted(labels.length, "label") : `${labels[0].label ?? "a blank"} for row ${edits[0][0].name}`;
  undoable.push({ labels, text });
  $("undo").disabled = false;
  save(labels, text, edits.map(([row]) => row.name)).then((isSaved) => isSaved && say(`Saved ${text}.`));
}

function paste(event, start, first) {
  const lines = event.clipboardData.getData("text").replace(/\r?\n$/, "").split(/\r?\n/).map((line) => line.split("\t"));
  if (lines.length === 1 && lines[0].length === 1) return;
  event.preventDefault();
  if (lines[0][0].trim() === study.targets[first].name) lines.shift();
  const [room, width] = [listing.rows.length - start, lines.reduce((most, cells) => Math.max(most, cells.length), 0)];
  if (lines.length > room || first + width > study.targets.length) {
    const size = (rows, columns) => `${counted(rows, "row")} and ${counted(columns, "column")}`;
    $("table-refusal").textContent = `Nothing was pasted: it has ${size(lines.length, width)}, and from here the table has ${size(room, study.targets.length - first)}.`;
    return;
  }
  pasted = lines.flatMap((cells, down) => cells.map((text, across) => [listing.rows[start + down], first + across, text.trim()])).filter((edit) => edit[2]);
  const isSorted = lines.some((_, down) => listing.rows[start + down].place !== listing.rows[start].place + down) || listing.rows[0].place !== listing.start;
  $("paste-title").textContent = `Save ${counted(pasted.length, "label")}?`;
  fill($("paste-rows"),
    isSorted && h("p", { class: "hint" }, "Suspect labels were listed first, so these rows may not be in the order of the sheets."),
    h("table", {}, h("thead", {}, h("tr", {}, ["Row", "Target", "Label", "In place of"].map((name) => h("th", {}, name)))),
      h("tbody", {}, pasted.map(([row, column, text]) => h("tr", {}, [row.name, study.targets[column].name, text, row.labels[column].text].map((cell) => h("td", {}, cell)))))));
  $("paste-dialog").showModal();
}

$("paste-form").onsubmit = (event) => {
  event.preventDefault();
  $("paste-dialog").close();
  correct(pasted);
};
$("order").onchange = () => openTable();
