// Keeps the page in step with the study, and gives the keys their meanings.

let study = null;
let who = stored("localStorage", "fewlabels:who") || document.body.dataset.who;
let refreshing = null;
let isStale = false;
const TAB = newId();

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
    if (who) takeRows(await api("POST", "rows", { who, tab: TAB, held: queue.map(slotOf), skipped, guesses: $("guesses").checked }), askedAt);
    const latest = await api("GET", "study", undefined, { who });
    // A reply from before a class was added would take its key away again.
    if (askedAt > classesAt) takeStudy(latest);
    problem = study.problem && `The study cannot be read, so this page may be behind. ${study.problem}`;
    showStudy();
  } catch (error) {
    if (error.status === undefined) console.error(error);
    problem = cannotSave ? "" : error.message;
  }
  $("problem").hidden = !problem;
  $("problem").textContent = problem;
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
  if (who) showRow();
  showResults();
}

function showView(isTable) {
  $("table-view").hidden = !isTable;
  $("row-view").hidden = isTable;
  $("show-table").ariaPressed = isTable;
  $("show-row").ariaPressed = !isTable;
  $("table-refusal").textContent = "";
  if (queue[0]?.isGone && !draft.size) queue.shift();
  showStudy();
  if (!isTable) return focusNext();
  $("show-table").focus();
  loadTable();
}

function askName() {
  $("name").value = who;
  $("name-dialog").showModal();
}

const ROW_KEYS = {
  s: () => submit("skip"),
  x: () => submit("fail"),
  u: undo,
  r: openRemark,
  a: () => openClasses(focusedTarget()),
  g: () => $("guesses").click(),
};
const PAGE_KEYS = {
  t: () => showView($("table-view").hidden),
  n: () => [...document.querySelectorAll(".draw input")].find((input) => input.offsetParent)?.select(),
  "?": () => $("help-dialog").showModal(),
};

addEventListener("keydown", (event) => {
  const { target: field } = event;
  // A key that is held down would label rows that nobody has read.
  if (!study || event.repeat || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  const isTyping = field.matches("input:not([type=checkbox]), select");
  if (isTyping && key === "escape") return field.blur();
  // No number starts with a letter, so an empty field for one lets the letters through.
  if (isTyping && !(field.dataset.numbers && !field.value && /^[a-z?]$/.test(key))) return;
  const isOnRow = !$("row-view").hidden;
  const target = isOnRow && focusedTarget();
  const digit = /^\d$/.test(key) ? key : /^Digit\d$/.test(event.code) && !/^[a-z?]$/.test(key) && event.code[5];
  const name = target && digit ? target.classes.find((each) => keyFor(target, each) === digit) : undefined;
  const action = name !== undefined ? () => choose(target, name)
    : key === "enter" && isOnRow && field.matches("fieldset, body") ? () => (draft.size ? submit() : focusNext())
    : (PAGE_KEYS[key] ?? (isOnRow && ROW_KEYS[key]));
  if (!action) return;
  event.preventDefault();
  action();
});

$("name-form").onsubmit = (event) => {
  event.preventDefault();
  who = $("who").textContent = $("name").value.trim();
  stored("localStorage", "fewlabels:who", who);
  // Which rows are for a second opinion depends on who asks.
  [queue, draft, undoable.length] = [[], new Map(), 0];
  $("name-dialog").close();
  refresh().then(() => showView(false));
};
$("name-dialog").onclose = () => who || askName();
$("who").onclick = askName;
$("help").onclick = PAGE_KEYS["?"];
$("show-row").onclick = () => showView(false);
$("show-table").onclick = () => showView(true);
$("settle").onclick = () => {
  $("order").value = "";
  showView(true);
};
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
