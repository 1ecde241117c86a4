// One row at a time. The next few are fetched ahead, and the first of the queue is on show.
// The form outlasts the rows and never waits for the server, so no key is lost between two of them.

// A second tap within this many milliseconds was meant for the row before.
const DOUBLE_TAP = 350;
const NO_ROW = "No row is on show, so that key was not used.";

let queue = [];
let skipped = [];
let elsewhere = { skipped: 0, others: 0, isPartial: true };
let advancedAt = 0;
let tappedAt = -Infinity;
let classTarget = 0;
// Answers that were typed faster than rows came.
const typedAhead = [];
const undoable = [];
// What had been typed for a row when an undo put another before it.
const drafts = new Map();

const pictureOf = (row, column) => address("api/picture", { row: row.key, column });
// A target's field holds its answer, even where it is hidden behind the buttons of classes.
const fields = () => [...$("targets").querySelectorAll("input")];
const isTyped = () => fields().some((field) => !field.hidden);
const draft = () => ({ texts: fields().map((field) => field.value.trim()), remark: $("remark").value });
const hasDraft = () => draft().texts.some(Boolean);
const say = (...text) => fill($("last"), text);

function takeRows(reply, askedAt) {
  const rows = reply.rows.filter((row) => !isUnsettled(row, askedAt));
  // The row on show is never swapped, or a key meant for it would reach another.
  const isUnwatched = (document.hidden || $("row-view").hidden) && !hasDraft();
  const shown = queue.slice(0, 1)
    .map((row) => rows.find((each) => nameOf(each) === nameOf(row)) ?? { ...row, isGone: askedAt > advancedAt && !isUnsettled(row, askedAt) })
    .filter((row) => !(row.isGone && isUnwatched));
  const known = new Set(queue.map(nameOf));
  queue = [...shown, ...rows.filter((row) => !shown.includes(row))];
  elsewhere = { ...reply, isPartial: askedAt <= advancedAt || rows.length < reply.rows.length };
  for (const row of queue.filter((row) => !known.has(nameOf(row)))) {
    for (const column of row.pictures) new Image().src = pictureOf(row, column);
  }
  drain();
}

function showRow() {
  const row = queue[0];
  $("row").hidden = !row;
  $("rest").hidden = Boolean(row);
  $("undo").disabled = !undoable.length && !typedAhead.length;
  if (row) whenChanged($("row"), { ...row, guesses: null }, (element) => fill(element, rowContent(row)));
  else showRest();
  showForm(row);
}

function showForm(row) {
  if (!fields().length) fill($("targets"), study.targets.map(control));
  for (const [at, target] of study.targets.entries()) {
    const [element, field] = [$(`answer-${at}`), fields()[at]];
    // A field stays when the first words make classes of its target, since more may be on their way.
    field.hidden &&= target.task === "classification";
    field.placeholder = { regression: "A number, or a limit such as <0.1", classification: "The name of a class" }[target.task] ?? "A number, or the name of a class";
    if (row) element.hidden = !row.targets.includes(target.name) && !field.value;
    whenChanged(element, [target.task, target.classes, field.hidden], () => fill(element.querySelector(".classes"), classButtons(target, at)));
    for (const button of element.querySelectorAll(".choice")) button.ariaPressed = button.value === field.value;
    const guess = row?.guesses[target.name];
    const none = row?.is_check ? "No guess is shown for a check row." : "No guess for this row.";
    element.querySelector(".guess").textContent = !row || !$("guesses").checked ? "" : typeof guess === "string" ? `The model guesses ${guess}.` : none;
  }
  document.body.classList.toggle("typed", isTyped());
  $("answer").className = study.targets.length > 1 ? "several" : "";
  $("save").hidden = !isTyped() && study.targets.length === 1;
  // A class is given on sight, so it waits for its row. A value may be typed ahead.
  $("controls").hidden = !row && !isTyped();
  whenChanged($("answer"), row && nameOf(row), () => hasDraft() || document.activeElement.closest(".banner, .draw, .field") || focusNext());
}

function rowContent(row) {
  const folder = h("input", { "aria-label": "The folder of the pictures", placeholder: "such as ~/photos" });
  const ask = !document.body.dataset.shared && [" Their folder: ", folder, " ", h("button", { click: () => allowPictures(folder.value.trim()) }, "Show")];
  const hint = row.offer
    ? ["This row names a picture. ", h("button", { click: () => allowPictures("") }, `Show pictures from ${row.images}`)]
    : [row.images ? `There is no picture ${row.unseen[0]} under ${row.images}.` : "This row names a picture, but the page does not know where the pictures are.", ask];
  return [
    h("h2", {}, `Row ${row.name}`, row.repeat && h("span", { class: "tag" }, `measurement ${row.repeat + 1}`), row.is_check && h("span", { class: "tag" }, "check")),
    row.isGone && h("p", { class: "hint" }, "This row has meanwhile been labelled elsewhere, or given to somebody else. ", h("button", { click: tap(() => submit("skip")) }, "Go on")),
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
  const field = h("input", {
    id: `field-${at}`, hidden: target.task === "classification", maxlength: 200, enterkeyhint: "next", autocapitalize: "off",
    keydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      if (!event.repeat && !focusNext(at + 1, true)) submit();
    },
  });
  return h("div", { id: `answer-${at}`, class: "target", role: "group", tabindex: -1, "aria-label": `Answer for ${target.name}` },
    h("label", { for: field.id }, target.name), field, h("div", { class: "classes" }), h("p", { class: "guess" }));
}

function classButtons(target, at) {
  const buttons = target.classes.map((name, place) => {
    const key = fields()[at].hidden && target.keys[place];
    return h("button", { type: "button", class: "choice", value: name, "aria-keyshortcuts": key, click: tap(() => choose(at, name)) },
      key && key !== String(name) && h("kbd", {}, key), h("span", {}, String(name)));
  });
  const add = h("button", { type: "button", class: "plain add", click: () => openClasses(at) }, h("kbd", { class: "letter" }, "A"), " Add a class");
  return target.task !== "regression" && [buttons, add];
}

// The action of a button that moves on to another row.
function tap(action) {
  return (event) => {
    if (event.detail && event.timeStamp - tappedAt < DOUBLE_TAP) return focusNext();
    const before = queue[0];
    action();
    if (event.detail && queue[0] !== before) tappedAt = event.timeStamp;
  };
}

function focusNext(from = 0, onlyEmpty = false) {
  if ($("row-view").hidden || $("controls").hidden || document.querySelector("dialog[open]")) return false;
  const open = fields().filter((field, at) => at >= from && !field.parentElement.hidden);
  const field = open.find((each) => !each.value.trim()) ?? (!onlyEmpty && open[0]);
  if (!field) return false;
  (field.hidden ? field.parentElement : field).focus({ preventScroll: true });
  return true;
}

// The place of the target whose classes the keys give, or -1.
function focusedTarget() {
  const canTake = (at) => study.targets[at].task !== "regression" && !$(`answer-${at}`).hidden;
  const places = [...study.targets.keys()].filter(canTake);
  return places.find((at) => $(`answer-${at}`).contains(document.activeElement)) ?? places[0] ?? -1;
}

function choose(at, name) {
  if ($("controls").hidden) return say(NO_ROW);
  fields()[at].value = name;
  if (focusNext(0, true)) showRow();
  else submit();
}

// With "fail", the targets that have no answer are marked as failed. With "skip", none is saved.
function submit(how) {
  if (how && !queue.length) return say(NO_ROW);
  if (!how && !hasDraft()) return ($("refusal").textContent = "Give a label first, or skip the row.");
  typedAhead.push({ ...draft(), how });
  setDraft(queue[1] && drafts.get(nameOf(queue[1])));
  drain();
  focusNext();
  if ($("work").getBoundingClientRect().top < 0) $("work").scrollIntoView();
}

// Answers meet their rows in order. Once no row is to come, they are set aside.
function drain() {
  while (typedAhead.length && (queue.length || !elsewhere.isPartial)) give(typedAhead.shift(), queue.shift());
  showSaving();
  showRow();
}

function give(answer, row) {
  const { how, texts, remark } = answer;
  const all = study.targets.map(({ name, classes }, at) => ({ name, text: texts[at], label: classes.find((each) => String(each) === texts[at]) ?? texts[at] }));
  const isStray = all.some(({ name, text }) => text && how !== "skip" && !row?.targets.includes(name));
  if (isStray) setAside({ text: texts.filter(Boolean).join(", "), body: { labels: [] } }, "No row was waiting for it.");
  if (!row) return;
  const given = all.filter(({ name, text }) => !isStray && row.targets.includes(name) && (how ? how === "fail" : text));
  const isLost = ({ text }) => how === "fail" && (!text || given.every((each) => each.text));
  const changes = given.map((each) => ({ target: each.name, ...(isLost(each) ? { failed: true } : { label: each.label }) }));
  if (!given.length && remark.trim()) changes.push({ target: row.targets[0] });
  const labels = changes.map((change) => ({ ...placeOf(row), ...change, remark, second: row.second, id: newId() }));
  const text = `${given.map((each) => (isLost(each) ? "failed" : each.text)).join(", ") || "a remark"} for row ${row.name}`;
  undoable.push({ labels, text: `row ${row.name}`, row, answer });
  drafts.delete(nameOf(row));
  if (given.length < row.targets.length) setSkipped([...skipped, slotOf(row)]);
  if (labels.length) save(labels, text, labels.map(() => row.name)).then((isSaved) => isSaved && say(`Saved ${text}.`));
  else say(`Skipped row ${row.name}.`);
  leave(row);
}

function leave(row) {
  queue = queue.filter((each) => nameOf(each) !== nameOf(row));
  changedAt.set(nameOf(row), (advancedAt = performance.now()));
  elsewhere.isPartial = true;
  refresh();
}

// A class must not look chosen, while a value is there to be corrected.
function setDraft({ texts = [], remark = "" } = {}) {
  for (const [at, field] of fields().entries()) {
    field.value = (!field.hidden && texts[at]) || "";
    field.setSelectionRange(0, field.value.length);
  }
  $("remark").value = remark;
  $("remark-field").hidden = !remark;
  $("refusal").textContent = "";
}

// It takes back this tab's last step, in whichever view that was.
function undo() {
  const { labels = [], text, row, answer } = typedAhead.length ? { answer: typedAhead.pop() } : (undoable.pop() ?? {});
  if (!text && !answer) return say("There is nothing to undo.");
  if (row) {
    if (queue.length) drafts.set(nameOf(queue[0]), draft());
    setSkipped(skipped.filter((slot) => String(slot) !== nameOf(row)));
    leave(row);
    queue.unshift(row);
  }
  if (answer) setDraft(answer);
  const notes = labels.map((label) => ({ ...placeOf(label), target: label.target, undoes: label.id, id: newId() }));
  if (notes.length) save(notes, `the undo of ${text}`).then((isSaved) => isSaved && say(`Undid ${text}.`));
  else say(text ? `Back at ${text}.` : "");
  drain();
  focusNext();
}

function setSkipped(slots) {
  skipped = slots;
  stored("sessionStorage", `fewlabels:${study.mark}:skipped`, slots);
}

function openRemark() {
  $("remark-field").hidden = false;
  $("remark").focus();
}

function openClasses(at) {
  if (at < 0) return;
  const { classes, used } = study.targets[(classTarget = at)];
  const typed = () => [$("class-name").value.trim()].filter(Boolean);
  $("class-name").value = $("class-refusal").textContent = "";
  fill($("class-names"), classes.map((name) => h("option", { value: String(name) })));
  fill($("unused"), classes.filter((name) => !used.includes(name)).map((name) =>
    h("button", { type: "button", class: "plain", click: () => changeClasses({ add: typed(), remove: name }) }, String(name))));
  $("unused").parentElement.hidden = !$("unused").children.length;
  $("class-dialog").showModal();
}

async function changeClasses(change) {
  try {
    const { targets } = await api("PATCH", "study", { target: study.targets[classTarget].name, ...change });
    [study.targets, classesAt] = [targets, performance.now()];
    Object.assign(fields()[classTarget], { hidden: true, value: "" });
    $("class-dialog").close();
    showRow();
    focusNext();
  } catch (error) {
    fill($("class-refusal"), worded(error.message));
  }
}

async function allowPictures(pictures) {
  await api("PATCH", "study", { pictures }).catch((error) => ($("refusal").textContent = error.message));
  await refresh();
  focusNext();
}

$("class-form").onsubmit = (event) => {
  event.preventDefault();
  const text = $("class-name").value.trim();
  const isKnown = study.targets[classTarget].classes.some((name) => String(name) === text);
  if (text && !isKnown) return changeClasses({ add: [text] });
  $("class-dialog").close();
  if (text) choose(classTarget, text);
};
$("remark").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  focusNext();
};
$("save").onclick = tap(() => submit());
$("skip").onclick = tap(() => submit("skip"));
$("fail").onclick = tap(() => submit("fail"));
$("undo").onclick = undo;
$("add-remark").onclick = openRemark;
$("guesses").onchange = () => refresh();
