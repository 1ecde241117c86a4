// All labels, for correction. Rows keep their places until the table is opened again.

let listing = { rows: [], start: 0 };
let pasted = [];

const labelInput = (at, column) => $(`label-${at}-${column}`);

async function loadTable(start = 0, keepOrder = false) {
  let reply;
  try {
    reply = await api("GET", "labels", undefined, { who, start, by_sheet: Boolean($("order").value) });
  } catch (error) {
    return ($("table-refusal").textContent = error.message);
  }
  const fresh = new Map(reply.rows.map((row) => [nameOf(row), row]));
  if (keepOrder && listing.rows.every((row) => fresh.has(nameOf(row)))) {
    listing.rows = listing.rows.map((row) => fresh.get(nameOf(row)));
  } else {
    listing = reply;
    drawTable();
  }
  listing.rows.forEach((row, at) => row.labels.forEach((cell, column) => showCell(cell, at, column)));
}

function drawTable() {
  const { rows, start, count, step } = listing;
  const input = (row, at, target, column) => h("input", {
    id: `label-${at}-${column}`, "aria-label": `${target.name} for row ${row.name}`, maxlength: 200, autocomplete: "off",
    list: target.classes.length > 0 && `classes-${column}`,
    change: (event) => correct([[at, column, event.target.value]]),
    paste: (event) => paste(event, at, column),
    keydown: (event) => {
      const move = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!move || event.isComposing) return;
      event.preventDefault();
      const next = labelInput(at + move, column) ?? event.target;
      event.target.blur();
      next.focus();
      next.select();
    },
  });
  fill($("table"), !rows.length ? h("p", { class: "rest quiet" }, "No row has been asked for yet, so there is no label to list.") : [
    h("table", { class: "labels" },
      h("thead", {}, h("tr", {}, h("th", {}, "Row"), study.targets.map((target) => h("th", {}, target.name)))),
      h("tbody", {}, rows.map((row, at) => h("tr", {},
        h("th", { scope: "row", class: row.labels.some((cell) => cell.flag) && "whole", click: (event) => event.currentTarget.classList.add("whole") },
          row.pictures.slice(0, 1).map((column) => h("img", { loading: "lazy", src: pictureOf(row, column), alt: "" })),
          h("b", {}, row.name), h("span", { dir: "auto" }, row.repeat && `(measurement ${row.repeat + 1}) `, row.summary)),
        study.targets.map((target, column) => h("td", {}, h("div", { class: "cell" }, input(row, at, target, column), h("div", { id: `about-${at}-${column}`, class: "about" })))))))),
    study.targets.map((target, column) => h("datalist", { id: `classes-${column}` }, target.classes.map((name) => h("option", { value: String(name) })))),
  ]);
  fill($("pages"), count > step && [
    h("button", { disabled: !start, click: () => loadTable(start - step) }, "Previous"),
    h("span", { class: "quiet" }, `${whole(start + 1)} to ${whole(start + rows.length)} of ${whole(count)}`),
    h("button", { disabled: start + step >= count, click: () => loadTable(start + step) }, "Next"),
  ]);
}

function showCell(cell, at, column) {
  const input = labelInput(at, column);
  // What is being typed stays. Otherwise the input shows what the study holds.
  if (input.value === input.defaultValue || input.dataset.sent === input.value) input.value = cell.text;
  input.defaultValue = cell.text;
  delete input.dataset.sent;
  const time = (when) => when && new Date(when).toLocaleString("en-GB", { ...(!when.startsWith(new Date().getFullYear()) && { year: "numeric" }), month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  const origin = (claim) => [claim.source !== "page" && claim.source, claim.who, time(claim.when)].filter(Boolean).join(" · ");
  whenChanged($(`about-${at}-${column}`), cell, (element) => fill(element,
    cell.flag && h("p", {}, h("span", { class: `tag ${cell.flag}` }, cell.flag), ` ${cell.reason}`),
    cell.flag === "conflict"
      ? cell.claims.map((claim) => h("p", { class: "claim" }, h("button", { click: () => correct([[at, column, claim.label ?? claim.text]]) }, `Keep ${claim.text}`), h("span", {}, origin(claim))))
      : [...new Set(cell.claims.map(origin))].map((text) => h("p", {}, text)),
    cell.second && h("p", {}, "A second opinion. The first label is hidden from you."),
    cell.opinions.map((claim) => h("p", {}, `Opinion: ${claim.text} · ${origin(claim)}`)),
    cell.remarks.map((remark) => h("p", { class: "remark" }, remark))));
}

// Each edit is a place in the table and a label. A blank withdraws the page's own label.
async function correct(edits) {
  $("table-refusal").textContent = "";
  const changes = [];
  for (const [at, column, given] of edits) {
    const row = listing.rows[at];
    const { replaces, second, own_remark: remark, is_elsewhere: isElsewhere } = row.labels[column];
    const isBlank = String(given).trim() === "";
    const input = labelInput(at, column);
    input.dataset.sent = input.value;
    input.ariaInvalid = null;
    if (isBlank && isElsewhere) {
      $("table-refusal").textContent = `The label of row ${row.name} is not the page's own, so it cannot be cleared here. Type another, or mark it as failed.`;
    } else {
      changes.push({ ...placeOf(row), target: study.targets[column].name, label: isBlank ? null : given, id: newId(), replaces, second, remark });
      // A further correction may be typed before the table has caught up.
      row.labels[column] = { ...row.labels[column], replaces: [...replaces, changes.at(-1).id], is_elsewhere: false };
    }
  }
  const [one] = changes;
  try {
    if (one) await save(changes, changes.length > 1 ? counted(changes.length, "label") : `${one.label ?? "a blank"} for row ${listing.rows.find((row) => row.key === one.key).name}`);
  } catch (error) {
    $("table-refusal").textContent = `${error.message} Nothing was changed.`;
    if (edits.length === 1) delete Object.assign(labelInput(...edits[0]), { ariaInvalid: "true" }).dataset.sent;
  }
  // A row that was labelled here must not come up again, even if it was on show.
  const names = $("table-refusal").textContent ? [] : changes.map(nameOf);
  if (queue.length && names.includes(nameOf(queue[0]))) draft = new Map();
  queue = queue.filter((row) => !names.includes(nameOf(row)));
  for (const name of names) leftAt.set(name, performance.now());
  await Promise.all([loadTable(listing.start, true), refresh()]);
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
  pasted = lines.flatMap((cells, down) => cells.map((text, across) => [start + down, first + across, text.trim()])).filter((edit) => edit[2]);
  const isSorted = !$("order").value && listing.rows[0].labels.some((cell) => cell.flag);
  $("paste-title").textContent = `Save ${counted(pasted.length, "label")}?`;
  fill($("paste-rows"),
    isSorted && h("p", { class: "hint" }, "Suspect labels are listed first, so these rows are not in the order of the sheets."),
    h("table", {}, h("thead", {}, h("tr", {}, ["Row", "Target", "Label", "In place of"].map((name) => h("th", {}, name)))),
      h("tbody", {}, pasted.map(([at, column, text]) => h("tr", {}, [listing.rows[at].name, study.targets[column].name, text, listing.rows[at].labels[column].text].map((cell) => h("td", {}, cell)))))));
  $("paste-dialog").showModal();
}

$("paste-form").onsubmit = (event) => {
  event.preventDefault();
  $("paste-dialog").close();
  correct(pasted);
};
$("order").onchange = () => loadTable();
