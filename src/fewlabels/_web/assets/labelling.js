// One row at a time. The next few are fetched ahead, and the first of the queue is on show.

let queue = [];
let skipped = [];
let elsewhere = { skipped: 0, others: 0 };
let draft = new Map();
let isChecking = false;
let classTarget = null;
let classesAt = 0;
const undoable = [];
// When each row was last saved or skipped, since a reply that left earlier may still list it.
const leftAt = new Map();

const slotOf = (row) => [row.key, row.repeat];
const nameOf = (row) => String(slotOf(row));
const placeOf = ({ pool_row, key, repeat }) => ({ pool_row, key, repeat });
const targetsOf = (row) => study.targets.filter((target) => row.targets.includes(target.name));
const pictureOf = (row, column) => address("api/picture", { row: row.key, column });
const canAct = () => queue.length && !isChecking && !cannotSave;

function takeRows(reply, askedAt) {
  const rows = reply.rows.filter((row) => !(leftAt.get(nameOf(row)) >= askedAt));
  // The row on show is never swapped, or a key meant for it would reach another.
  const isGone = !outbox.length && askedAt > savedAt;
  const isUnwatched = (document.hidden || $("row-view").hidden) && !draft.size;
  const shown = queue.slice(0, 1)
    .map((row) => rows.find((each) => nameOf(each) === nameOf(row)) ?? { ...row, isGone })
    .filter((row) => !(row.isGone && isUnwatched));
  const known = new Set(queue.map(nameOf));
  queue = [...shown, ...rows.filter((row) => !shown.includes(row))];
  elsewhere = { ...reply, isPartial: rows.length < reply.rows.length };
  for (const row of queue.filter((row) => !known.has(nameOf(row)))) {
    for (const column of row.pictures) new Image().src = pictureOf(row, column);
  }
}

function showRow() {
  const row = queue[0];
  $("work").hidden = !row;
  $("rest").hidden = Boolean(row);
  $("undo").disabled = !undoable.length;
  if (!row) return showRest();
  whenChanged($("row"), [row.pictures, row.unseen, row.isGone, row.name, row.cells, nameOf(row)], (element) => fill(element, rowContent(row)));
  const shape = targetsOf(row).map(({ name, task, classes }) => [name, task, classes]);
  whenChanged($("answer"), [nameOf(row), shape, undoable.length], (form) => {
    const hasFields = targetsOf(row).some((target) => target.task !== "classification");
    form.className = row.targets.length > 1 ? "several" : "";
    fill(form, targetsOf(row).map(control), (hasFields || row.targets.length > 1) && h("button", { class: "primary save" }, "Save"));
    focusNext();
  });
  for (const [at, element] of document.querySelectorAll(".guess").entries()) {
    const guess = row.guesses[targetsOf(row)[at].name];
    const none = row.is_check ? "No guess is shown for a check row." : "No guess for this row.";
    element.textContent = !$("guesses").checked ? "" : typeof guess === "string" ? `The model guesses ${guess}.` : none;
  }
}

function rowContent(row) {
  const hint = row.offer
    ? ["This row names a picture. ", h("button", { click: allowPictures }, `Show pictures from ${row.images}`)]
    : row.images
      ? `There is no picture ${row.unseen[0]} under ${row.images}.`
      : "This row names a picture. To see it, start fewlabels label with --images FOLDER.";
  return [
    h("h2", {}, `Row ${row.name}`, row.repeat && h("span", { class: "tag" }, `measurement ${row.repeat + 1}`), row.is_check && h("span", { class: "tag" }, "check")),
    row.isGone && h("p", { class: "hint" }, "This row has meanwhile been labelled elsewhere, or given to somebody else. ", h("button", { click: () => submit("skip") }, "Go on")),
    row.pictures.length && h("div", { class: "pictures" }, row.pictures.map((column) => h("img", { src: pictureOf(row, column), alt: `The picture in the column ${column}` }))),
    row.unseen.length && h("p", { class: "hint" }, hint),
    row.texts.map(([name, text]) => [h("h3", {}, name), h("p", { class: "prose", dir: "auto" }, text || "—")]),
    row.cells.length && h("dl", { class: row.texts.length || row.pictures.length ? "cells minor" : "cells" },
      row.cells.map(([name, text]) => h("div", { class: text.length > 24 && "wide" }, h("dt", {}, name), h("dd", { dir: "auto" }, text || "—")))),
    row.more && h("p", { class: "quiet" }, `${counted(row.more, "more column")} not shown.`),
    row.remarks.map((remark) => h("p", { class: "hint" }, `Earlier remark: ${remark}`)),
  ];
}

function control(target, at) {
  const add = h("button", { type: "button", class: "plain add", "aria-keyshortcuts": "A", click: () => openClasses(target) }, target.task && h("kbd", {}, "A"), " Add a class");
  const guess = h("p", { class: "guess" });
  if (target.task === "classification") {
    const buttons = target.classes.map((name) =>
      h("button", { type: "button", class: "choice", "aria-pressed": String(draft.get(target.name) === name), "aria-keyshortcuts": keyFor(target, name), click: () => choose(target, name) },
        ![undefined, String(name)].includes(keyFor(target, name)) && h("kbd", {}, keyFor(target, name)), h("span", {}, String(name))));
    return h("fieldset", { id: `answer-${at}`, tabindex: -1 }, h("legend", {}, target.name), h("div", { class: "choices" }, buttons, add), guess);
  }
  const input = h("input", {
    id: `answer-${at}`,
    value: draft.get(target.name),
    maxlength: 200,
    enterkeyhint: "next",
    placeholder: target.task ? "A number, or a limit such as <0.1" : "A number, or the name of a class",
    "data-numbers": Boolean(target.task),
    input: () => (input.value.trim() ? draft.set(target.name, input.value.trim()) : draft.delete(target.name)),
    keydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      if (!event.repeat && !focusNext(at + 1, true)) submit();
    },
  });
  return h("div", { class: "typed" }, h("label", { for: input.id }, target.name), h("div", { class: "choices" }, input, !target.task && add), guess);
}

// Classes that are digits are their own keys.
function keyFor(target, name) {
  if (target.classes.every((each) => /^\d$/.test(each))) return String(name);
  return "1234567890"[target.classes.indexOf(name)];
}

function focusNext(from = 0, onlyEmpty = false) {
  if (!queue.length || $("row-view").hidden || document.querySelector("dialog[open]")) return false;
  const empty = targetsOf(queue[0]).findIndex((target, at) => at >= from && !draft.has(target.name));
  if (empty < 0 && onlyEmpty) return false;
  const element = $(`answer-${Math.max(empty, 0)}`);
  element.focus({ preventScroll: true });
  element.select?.();
  return true;
}

function focusedTarget() {
  const targets = queue.length ? targetsOf(queue[0]) : [];
  const inFocus = targets.find((target, at) => $(`answer-${at}`).contains(document.activeElement));
  return [inFocus, ...targets].find((target) => target && target.task !== "regression");
}

function choose(target, name) {
  if (!canAct()) return;
  draft.set(target.name, name);
  const at = queue[0].targets.length > 1 ? targetsOf(queue[0]).findIndex((each) => each.name === target.name) : 0;
  for (const [index, button] of $(`answer-${at}`).querySelectorAll(".choice").entries()) {
    button.setAttribute("aria-pressed", target.classes[index] === name);
  }
  if (!focusNext(0, true)) submit();
}

// With "fail", the targets that have no answer are marked as failed. With "skip", none is saved.
async function submit(how) {
  if (!canAct()) return;
  const row = queue[0];
  const step = { row, draft, remark: $("remark").value };
  const common = { ...placeOf(row), remark: step.remark, second: row.second };
  const given = how === "skip" ? [] : targetsOf(row).filter(({ name }) => how === "fail" || draft.has(name));
  if (!given.length && !how) return ($("refusal").textContent = "Give a label first, or skip the row.");
  const isLost = (name) => how === "fail" && (given.every((each) => draft.has(each.name)) || !draft.has(name));
  const labels = given.map(({ name }) => ({ ...common, target: name, ...(isLost(name) ? { failed: true } : { label: draft.get(name) }) }));
  const words = (labels) => labels.map((each) => each.label ?? "failed").join(", ");
  const notes = !labels.length && step.remark.trim() ? [{ ...common, target: row.targets[0] }] : [];
  const changes = [...labels, ...notes].map((change) => ({ ...change, id: newId() }));
  step.changes = changes;
  step.isSkip = given.length < row.targets.length;

  // Typed text may be refused, so its row stays until it is saved. A class needs no waiting.
  isChecking = given.some((target) => target.task !== "classification" && !isLost(target.name));
  leftAt.set(nameOf(row), Infinity);
  if (!isChecking) advance(step);
  try {
    const saved = changes.length ? await save(changes, `${words(labels) || "a remark"} for row ${row.name}`) : [];
    $("last").textContent = labels.length ? `Saved ${words(saved)} for row ${row.name}.` : `Skipped row ${row.name}.`;
    if (isChecking && queue[0] && nameOf(queue[0]) === nameOf(row)) {
      isChecking = false;
      advance(step);
    }
  } catch (error) {
    if (undoable.includes(step)) goBack(step);
    isChecking = false;
    $("refusal").textContent = error.message;
    focusNext();
  }
  leftAt.set(nameOf(row), performance.now());
  refresh();
}

function advance(step) {
  undoable.push(step);
  if (step.isSkip) setSkipped([...skipped, slotOf(step.row)]);
  queue.shift();
  elsewhere.isPartial = true;
  startOn(new Map(), "");
}

function goBack(step) {
  undoable.splice(undoable.indexOf(step), 1);
  setSkipped(skipped.filter((slot) => String(slot) !== String(slotOf(step.row))));
  queue = [step.row, ...queue.filter((row) => nameOf(row) !== nameOf(step.row))];
  // A class that was undone must not look chosen, while a number is there to be corrected.
  const typed = targetsOf(step.row).filter((target) => target.task !== "classification" && step.draft.has(target.name));
  startOn(new Map(typed.map(({ name }) => [name, step.draft.get(name)])), step.remark);
}

function startOn(answers, remark) {
  draft = answers;
  $("remark").value = remark;
  $("remark-field").hidden = !remark;
  $("refusal").textContent = "";
  showRow();
  if ($("row").getBoundingClientRect().top < 0) scrollTo(0, 0);
}

async function undo() {
  const step = undoable.at(-1);
  if (!step || isChecking || cannotSave) return;
  goBack(step);
  const notes = step.changes.map(({ id, target }) => ({ ...placeOf(step.row), target, replaces: [id] }));
  try {
    if (notes.length) await save(notes, `undoing row ${step.row.name}`);
    $("last").textContent = `Undid row ${step.row.name}.`;
  } catch (error) {
    $("refusal").textContent = error.message;
  }
  refresh();
}

function setSkipped(slots) {
  skipped = slots;
  stored("sessionStorage", `fewlabels:${study.mark}:skipped`, slots);
}

function openRemark() {
  $("remark-field").hidden = false;
  $("remark").focus();
}

function openClasses(target) {
  if (!target || !canAct()) return;
  classTarget = target;
  $("class-name").value = $("class-refusal").textContent = "";
  fill($("class-names"), target.classes.map((name) => h("option", { value: String(name) })));
  fill($("unused"), target.classes.filter((name) => !target.used.includes(name)).map((name) =>
    h("button", { type: "button", class: "plain", click: () => setClasses(target.classes.filter((each) => each !== name)) }, `Remove ${name}`)));
  $("class-dialog").showModal();
}

async function setClasses(classes) {
  try {
    const { name } = classTarget;
    const listed = await api("PATCH", "study", { classes: { [name]: classes } });
    Object.assign(study.targets.find((target) => target.name === name), { classes: listed[name], task: "classification" });
    classesAt = performance.now();
    draft.delete(name);
    $("class-dialog").close();
    showRow();
    refresh();
  } catch (error) {
    $("class-refusal").textContent = error.message;
  }
}

async function allowPictures() {
  await api("PATCH", "study", { pictures: true }).catch(() => {});
  await refresh();
  focusNext();
}

$("class-form").onsubmit = (event) => {
  event.preventDefault();
  const text = $("class-name").value.trim();
  const known = classTarget.classes.find((name) => String(name) === text);
  if (text && known === undefined) return setClasses([...classTarget.classes, text]);
  $("class-dialog").close();
  if (text) choose(classTarget, known);
};
$("answer").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
$("remark").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  focusNext();
};
$("skip").onclick = () => submit("skip");
$("fail").onclick = () => submit("fail");
$("undo").onclick = undo;
$("add-remark").onclick = openRemark;
$("guesses").onchange = () => refresh();
