// Keeps the page in step with the study, and gives the keys their meanings.

let study = null;
let who = stored("localStorage", "fewlabels:who") || document.body.dataset.who;
let refreshing = null;
let isStale = false;
let classesAt = 0;
let view = "row";
let isEscaped = false;

// Calls that come while one is under way are answered by one more.
function refresh() {
  isStale = true;
  refreshing ??= (async () => {
    while (isStale) {
      isStale = false;
      await catchUp();
    }
    refreshing = null;
  })();
  return refreshing;
}

async function catchUp() {
  let problem;
  try {
    if (!study) takeStudy(await api("GET", "study", undefined, { who }));
    const askedAt = performance.now();
    const unsaved = labelsIn([...outbox, ...refused]).map(slotOf);
    if (who) takeRows(await api("POST", "rows", { who, tab: TAB, held: queue.map(slotOf), skipped, unsaved, guesses: $("guesses").checked }), askedAt);
    const latest = await api("GET", "study", undefined, { who });
    // A reply from before a class was added would take its key away again.
    if (askedAt > classesAt) takeStudy(latest);
    problem = study.problem && `The study cannot be read, so this page may be behind. ${study.problem}`;
    showStudy();
    if (view === "table") await loadTable();
  } catch (error) {
    if (error.status === undefined) console.error(error);
    problem = cannotSave ? "" : error.message;
  }
  $("problem").hidden = !problem;
  whenChanged($("problem"), problem, (element) => fill(element, h("span", {}, worded(problem))));
}

function takeStudy(latest) {
  const before = study;
  study = latest;
  if (before) return;
  adoptUnsaved();
  skipped = stored("sessionStorage", `fewlabels:${study.mark}:skipped`) ?? [];
}

function showStudy() {
  $("conflicts").hidden = !study.conflicts;
  $("conflicts-text").textContent = `Two sources give different labels for ${counted(study.conflicts, "row")}. Fits wait until you have chosen.`;
  showSettings();
  if (who) showRow();
  showResults();
}

function showView(name) {
  view = document.body.dataset.view = name;
  for (const button of document.querySelectorAll("nav button")) button.ariaPressed = button.value === name;
  for (const each of ["row", "table", "settings"]) $(`${each}-view`).hidden = each !== name;
  if (queue[0]?.isGone && !hasDraft()) leave(queue[0]);
  if (study) showStudy();
  if (name === "table") openTable();
  if (!focusNext()) document.querySelector("nav [aria-pressed=true]").focus();
}

function showFlagged() {
  $("order").value = "";
  showView("table");
}

function askName() {
  $("name").value = who;
  $("name-dialog").showModal();
}

const ROW_KEYS = {
  s: () => submit("skip"),
  x: () => submit("fail"),
  r: openRemark,
  a: () => openClasses(focusedTarget()),
  g: () => $("guesses").click(),
};
const PAGE_KEYS = {
  u: undo,
  t: () => showView(view === "table" ? "row" : "table"),
  n: () => [...document.querySelectorAll(".draw input")].find((input) => input.offsetParent)?.select(),
  "?": () => $("help-dialog").showModal(),
};

// Where values are typed, every key is text. A letter is then a shortcut only with Alt, or after Esc.
addEventListener("keydown", (event) => {
  // A key that is held down would label rows that nobody has read.
  if (!study || event.repeat || event.ctrlKey || event.metaKey || document.querySelector("dialog[open]")) return;
  const { target: focused, altKey } = event;
  const key = altKey && /^Key/.test(event.code) && !/^[a-z]$/i.test(event.key) ? event.code[3].toLowerCase() : event.key.toLowerCase();
  const isInField = focused.matches("input:not([type=checkbox]), select");
  if (key === "escape") {
    focused.blur();
    isEscaped = true;
  }
  if (isInField && !altKey) return;
  const at = view === "row" && !altKey ? focusedTarget() : -1;
  const hasKeys = at >= 0 && fields()[at].hidden && (!isTyped() || $(`answer-${at}`).contains(focused));
  const digit = /^\d$/.test(key) ? key : /^Digit\d$/.test(event.code) && !/^[a-z?]$/.test(key) && event.code[5];
  const name = hasKeys ? study.targets[at].classes[study.targets[at].keys.indexOf(digit)] : undefined;
  const action = name !== undefined ? () => choose(at, name)
    : key === "enter" && view === "row" && focused.matches(".target, body") ? () => (hasDraft() ? submit() : focusNext())
    : (altKey || isEscaped || !isTyped()) && (PAGE_KEYS[key] ?? (view === "row" && ROW_KEYS[key]));
  if (action) {
    event.preventDefault();
    action();
  } else if (!altKey && !hasKeys && /^\S$/u.test(key)) {
    // After a click elsewhere, the key still reaches the field.
    focusNext();
  }
});
addEventListener("focusin", (event) => (isEscaped &&= !event.target.matches("input, .target")));

$("name-form").onsubmit = (event) => {
  event.preventDefault();
  who = $("who").textContent = $("name").value.trim();
  stored("localStorage", "fewlabels:who", who);
  // Which rows are for a second opinion depends on who asks.
  [queue, undoable.length, advancedAt] = [[], 0, performance.now()];
  $("name-dialog").close();
  refresh().then(() => showView("row"));
};
$("name-dialog").onclose = () => who || askName();
$("who").onclick = askName;
$("help").onclick = PAGE_KEYS["?"];
$("settle").onclick = showFlagged;
$("settings-view").addEventListener("reveal", () => view === "settings" || showView("settings"));
for (const button of document.querySelectorAll("nav button")) button.onclick = () => showView(button.value);
for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
addEventListener("pagehide", () => navigator.sendBeacon(address("api/rows"), JSON.stringify({ who: who || "?", tab: TAB, most: 0 })));

$("who").textContent = who;
$("guesses").checked = false;
if (!who) askName();
showSaving();
refresh();
setInterval(() => {
  send();
  refresh();
}, 1500);
