// From a file to a study.

let roles = new Map();
let readings = 0;
let resets = 0;

function description() {
  const form = new FormData($("start"));
  const named = (role) => [...roles].filter((pair) => pair[1] === role).map((pair) => pair[0]);
  const stated = [...new FormData($("reading"))].filter((pair) => pair[1]);
  return {
    targets: form.getAll("target").filter((name) => name.trim()),
    id: named("id")[0],
    ignore: named("ignore"),
    text: named("text"),
    molecules: named("molecules"),
    pictures: $("pictures").value.trim(),
    reading: Object.fromEntries(stated.map(([name, value]) => [name, name === "header_row" ? Number(value) : value])),
  };
}

async function upload(file) {
  if (!file) return;
  $("pictures").value = "";
  [roles, resets] = [new Map(), resets + 1];
  $("columns-panel").hidden = $("start").hidden = true;
  $("table-refusal").textContent = "";
  $("options").open = [...new FormData($("reading")).values()].some(Boolean);
  $("file-name").textContent = file.name;
  $("file-size").textContent = "Reading …";
  try {
    const limit = Number(document.body.dataset.limit);
    if (file.size > limit) throw new Error(`${file.name} is over ${limit / 1e6} MB, which is the limit here. Start the study with fewlabels select, which reads a file of any size.`);
    await api("PUT", "pool", file, { name: file.name });
    await read(true);
  } catch (error) {
    $("table-refusal").textContent = error.message;
  }
  if ($("start").hidden) $("file-size").textContent = "Choose another file, or drop it here.";
}

async function read(isAboutFile = false) {
  const own = ++readings;
  try {
    const table = await api("POST", "pool", description());
    if (own === readings) showColumns(table);
  } catch (error) {
    // The commands' options are fields here.
    const remedy = isAboutFile ? " On this page, the options for reading a file are below." : "";
    $(isAboutFile ? "table-refusal" : "start-refusal").textContent = error.message + remedy;
    $("options").open ||= isAboutFile;
  }
}

function showColumns({ rows, columns, notes }) {
  $("table-refusal").textContent = $("start-refusal").textContent = "";
  $("file-size").textContent = `${counted(rows, "row")} and ${counted(columns.length, "column")}`;
  const choices = [["", "As found"], ["text", "Categories"], ["molecules", "Molecules (SMILES)"], ["id", "The ID"], ["ignore", "Leave out"]];
  whenChanged($("columns"), [columns.map((column) => [column.name, column.examples]), resets], (body) =>
    fill(body, columns.map(({ name, examples }) => h("tr", {},
      h("th", { scope: "row" }, name), h("td", { class: "quiet" }, examples.join(", ")), h("td", { class: "treatment" }),
      h("td", {}, h("select", { "aria-label": `The part of the column ${name}`, change: (event) => setRole(name, event.target) },
        choices.map(([value, text]) => h("option", { value, selected: roles.get(name) === value }, text))))))));
  document.querySelectorAll(".treatment").forEach((cell, at) => (cell.textContent = columns[at].treatment));
  fill($("notes"), notes.map((note) => h("li", {}, note)));
  fill($("names"), columns.map(({ name }) => h("option", { value: name })));
  const { budget } = $("start").elements;
  budget.value = Math.min(budget.value, (budget.max = rows));
  $("columns-panel").hidden = $("start").hidden = false;
}

function setRole(name, select) {
  if (select.value === "id") {
    for (const other of $("columns").querySelectorAll("select")) if (other !== select && other.value === "id") other.value = "";
    for (const [column, role] of roles) if (role === "id") roles.set(column, "");
  }
  roles.set(name, select.value);
  read();
}

$("start").onsubmit = async (event) => {
  event.preventDefault();
  const form = new FormData($("start"));
  const study = { ...description(), budget: Number(form.get("budget")), goal: form.get("goal"), task: form.get("task") || null };
  if (!$("find-field").hidden) study.find = form.get("find").trim() || null;
  const classes = study.task === "classification" ? form.get("classes").split(",").map((name) => name.trim()).filter(Boolean) : [];
  Object.assign($("begin"), { disabled: true, textContent: study.pictures ? "Embedding the pictures, which may take minutes …" : "Choosing rows …" });
  try {
    const { targets } = await api("POST", "study", study);
    const listed = Object.fromEntries(targets.map((target) => [target, classes]));
    // The study exists by now, so only its own page can take other names.
    if (classes.length) await api("PATCH", "study", { classes: listed }).catch((error) => alert(error.message));
    location.reload();
  } catch (error) {
    $("start-refusal").textContent = error.message;
    Object.assign($("begin"), { disabled: false, textContent: "Start labelling" });
  }
};
$("start").onchange = () => {
  const { task, goal } = $("start").elements;
  $("classes-field").hidden = task.value !== "classification";
  $("find-field").hidden = $("classes-field").hidden || goal.value !== "max";
};
$("add-target").onclick = () => {
  const input = h("input", { name: "target", list: "names" });
  $("targets").append(h("label", { class: "field" }, `Target ${$("targets").children.length + 1}`, input));
  input.focus();
};
$("targets").onchange = () => read();
$("pictures").onchange = $("reading").onchange = () => {
  [roles, resets] = [new Map(), resets + 1];
  read(true);
};
if ($("pictures").value) read(true);
$("file").onchange = () => upload($("file").files[0]);
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  upload(event.dataTransfer.files[0]);
});
