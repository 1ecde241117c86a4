// The options of the commands that go on with a study.

const isGoal = (option) => option.group === OPTIONS.fit.find(({ name }) => name === "goal").group;
const FORMS = {
  fit: [OPTIONS.fit.filter(isGoal), OPTIONS.fit.filter((option) => !isGoal(option))],
  more: [OPTIONS.more.filter(({ name }) => !OPTIONS.fit.some((option) => option.name === name))],
  update: [OPTIONS.update],
};

function drawOptions(command) {
  fill($(`${command}-form`).querySelector(".options"), FORMS[command].map((options) => optionFields(options, command === "fit" ? study.settings : {})));
}

// The settings follow the study, unless one is being changed here.
function showSettings() {
  const isEdited = Object.keys(givenIn($("fit-form"))).length;
  if (!isEdited) whenChanged($("fit-form"), study.settings, () => drawOptions("fit"));
  whenChanged($("names"), study.columns, (element) => fill(element, study.columns.map((value) => h("option", { value }))));
}

// It answers the submission of a form, and resolves with what the command said, if it worked.
async function runCommand(event, command, options, more) {
  event.preventDefault();
  const form = event.currentTarget;
  const button = form.querySelector("button:not([type])");
  const text = button.textContent;
  if (button.ariaBusy) return null;
  Object.assign(button, { ariaBusy: "true", textContent: "Working …" });
  let said = null;
  try {
    ({ said } = await api("POST", "commands", { command, options, after: study.progress.batches, ...more }));
    refuse(form, "");
    say(worded(said.join(" ")));
  } catch (error) {
    refuse(form, error.message);
  }
  await refresh();
  Object.assign(button, { ariaBusy: null, textContent: text });
  return said;
}

for (const command of Object.keys(FORMS)) {
  const form = $(`${command}-form`);
  if (command !== "fit") drawOptions(command);
  form.oninput = () => fill(form.querySelector(".said"));
  form.onsubmit = async (event) => {
    const said = await runCommand(event, command, givenIn(form), command === "update" && { path: $("new-path")?.value.trim() });
    if (!said) return;
    drawOptions(command);
    fill(form.querySelector(".said"), worded(said.join(" ")));
  };
}
