// From a file to a study. Nothing that was typed is changed or cleared when the file is read again.

const form = $("start");
// The table of columns and the lines of targets are the controls for these options.
const ROLES = ["text", "molecules", "id", "ignore"];
const roles = new Map();
const newTargets = new Set();
let table = { columns: [], near: {} };
let hasUpload = false;
let lastRead = "";
let reading = Promise.resolve();
let isBudgetTyped = false;

const selectOption = (name) => OPTIONS.select.find((option) => option.name === name);
const groupOf = (name) => OPTIONS.select.filter((option) => option.group === selectOption(name).group);
const targets = () => [...$("targets").children].map((line) => [...line.querySelectorAll("input, select")].map(({ value }) => value.trim())).filter(([name]) => name);
const unsure = () => Object.entries(table.near).filter(([name]) => !newTargets.has(name));

function description() {
  const named = (role) => table.columns.filter(({ name }) => roles.get(name) === role).map(({ name }) => [name]);
  const own = [
    ...ROLES.map((role) => [role, named(role)]),
    ["target", targets().map(([name]) => [name])],
    ["task", targets().filter(([, task]) => task).map(([name, task]) => [`${name}=${task}`])],
  ];
  const classes = targets().filter(([, task]) => task === "classification").map(([name, , text]) => [name, text.split(",").map((each) => each.trim()).filter(Boolean)]);
  const options = { ...givenIn(form), ...Object.fromEntries(own.filter(([, uses]) => uses.length)) };
  return { options, classes: Object.fromEntries(classes), path: $("path").value.trim(), tab: TAB };
}

// Uploads and readings take turns, so the last that was asked for is the one on show.
function inTurn(step) {
  return (reading = reading.then(step).catch((error) => {
    $("file-size").textContent = "Choose another file, or drop it here.";
    $("columns-panel").hidden = true;
    refuse(form, error.message, $("table-panel"));
  }));
}

function upload(file) {
  if (!file) return;
  // Choosing the same file again would otherwise be no change.
  $("path").value = $("file").value = "";
  $("file-name").textContent = file.name;
  $("file-size").textContent = "Reading …";
  inTurn(async () => {
    const limit = Number(document.body.dataset.limit);
    [hasUpload, lastRead] = [false, ""];
    if (file.size > limit) throw new Error(`${file.name} is over ${limit / 1e6} MB, which is the limit for an upload. Give its path instead.`);
    await api("PUT", "pool", file, { name: file.name, tab: TAB });
    hasUpload = true;
    await read();
  });
}

async function read() {
  const { options, path, tab } = description();
  const names = [...ROLES, "target", "vectors", ...groupOf("separator").map(({ name }) => name)];
  const asked = { options: Object.fromEntries(Object.entries(options).filter(([name]) => names.includes(name))), path, tab };
  if (!(path || hasUpload) || lastRead === JSON.stringify(asked)) return;
  lastRead = JSON.stringify(asked);
  const wasPictures = table.is_pictures;
  table = await api("POST", "pool", asked);
  if (table.is_pictures && !wasPictures) fieldOf("embed").querySelector("input").checked = true;
  showColumns();
  // The parts of columns that have come or gone count from now on.
  await read();
}

function showColumns() {
  const { rows, columns, notes, problem } = table;
  refuse(form, "");
  if ($("path").value) $("file-name").textContent = $("path").value;
  $("file-size").textContent = `${counted(rows, "row")} and ${counted(columns.length, "column")}`;
  whenChanged($("columns"), columns.map(({ name, examples }) => [name, examples]), (body) =>
    fill(body, columns.map(({ name, examples }) => h("tr", {},
      h("th", { scope: "row" }, name), h("td", { class: "quiet" }, examples.join(", ")), h("td", { class: "treatment" }),
      h("td", {}, h("select", { "aria-label": `The part of the column ${name}`, change: (event) => setRole(name, event.target) },
        ["", ...ROLES].map((value) => h("option", { value, selected: roles.get(name) === value }, value ? titleOf(value) : "As found"))))))));
  document.querySelectorAll(".treatment").forEach((cell, at) => fill(cell, worded(columns[at].treatment)));
  fill($("columns-refusal"), problem && [worded(problem), " If this column is what you will label, name it as the target."]);
  fill($("notes"), notes.map((note) => h("li", {}, worded(note.replace("start again with", "use")))));
  fill($("names"), columns.map(({ name }) => h("option", { value: name })));
  if (!isBudgetTyped) fieldOf("budget").querySelector("input").value = Math.min(40, rows);
  $("columns-panel").hidden = false;
  showNear();
}

function showNear() {
  const use = (name, column) => {
    for (const input of form.querySelectorAll("[name=target]")) if (input.value.trim() === name) input.value = column;
    inTurn(read);
  };
  whenChanged($("near"), unsure(), (element) => fill(element, unsure().map(([name, column]) => h("p", { class: "hint" }, `The table has no column '${name}', but it has '${column}'. `,
    h("button", { type: "button", click: () => use(name, column) }, `Use ${column}`), " ",
    h("button", { type: "button", click: () => (newTargets.add(name), refuse(form, ""), showNear()) }, `${name} is a new target`)))));
}

function setRole(name, select) {
  if (select.value === "id") {
    for (const other of $("columns").querySelectorAll("select")) if (other !== select && other.value === "id") other.value = "";
    for (const [column, role] of roles) if (role === "id") roles.set(column, "");
  }
  roles.set(name, select.value);
}

function addTarget() {
  const count = $("targets").children.length + 1;
  const name = h("input", { name: "target", list: "names", required: count === 1, pattern: ".*\\S.*", placeholder: "such as yield" });
  const classes = h("label", { class: "field", hidden: true }, "Classes, with commas between them", h("input", { placeholder: "spam, not spam" }));
  const task = h("select", { change: () => (classes.hidden = task.value !== "classification") },
    ["", ...selectOption("task").choices].map((value) => h("option", { value }, CHOICES[value] ?? "Decide from the labels")));
  $("targets").append(h("div", { class: "fields" },
    h("label", { class: "field" }, count > 1 ? `Target ${count}` : "Target: a new name, or a column", name), h("label", { class: "field" }, titleOf("task"), task), classes));
  return name;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const isEmbedding = fieldOf("embed").querySelector("input").checked;
  Object.assign($("begin"), { disabled: true, textContent: isEmbedding ? "Embedding, which may take minutes …" : "Choosing rows …" });
  try {
    await inTurn(read);
    for (const [name] of unsure()) throw new Error(`Say first whether '${name}' is a new target.`);
    await api("POST", "study", description());
    return location.reload();
  } catch (error) {
    refuse(form, error.message);
  }
  Object.assign($("begin"), { disabled: false, textContent: "Start labelling" });
};
// Enter ends what is being typed. Only the button starts the study, which cannot be taken back.
form.onkeydown = (event) => {
  if (event.key !== "Enter" || !event.target.matches("input:not([type=file])")) return;
  event.preventDefault();
  inTurn(read);
};
form.onchange = () => inTurn(read);
$("add-target").onclick = () => addTarget().focus();
$("file").onchange = () => upload($("file").files[0]);
$("ranges").onchange = () => $("ranges").value.trim() && upload(new File([$("ranges").value], "ranges.toml"));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  upload(event.dataTransfer.files[0]);
});

const placed = new Set([...ROLES, "target", "task"]);
for (const [id, options] of [["basics", ["goal", "budget"].map(selectOption)], ["aim", groupOf("goal")], ["reading", groupOf("separator")], ["others", OPTIONS.select]]) {
  $(id).append(optionFields(options.filter(({ name }) => !placed.has(name) && placed.add(name)), { goal: [["predict"]] }));
}
fieldOf("budget").querySelector("input").value = 40;
fieldOf("budget").oninput = () => (isBudgetTyped = true);
fieldOf("goal").onchange = () => ($("aim").open = true);
addTarget();
inTurn(read);
