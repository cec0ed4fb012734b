// Dialogs. Every change that needs words or consent goes through `ask`.

import { find, h, show } from "../lib/dom.js";
import { refresh } from "../lib/poll.js";
import { button, buttons, notice } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */

const TOAST_MS = 6000;
let toastTimer = 0;

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "number" | "checkbox" | "lines"} [type]
 * @property {string} [value] "on" ticks a checkbox.
 * @property {string} [hint]
 * @property {boolean} [required]
 * @property {number} [max]
 */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} [text]
 * @property {Field[]} [fields]
 * @property {string} verb
 * @property {boolean} [destroys]
 * @property {(answers: Record<string, string>) => Promise<string>} run Makes the change, and says what it did.
 */

/**
 * A failure leaves the dialog open, with the reason and all that was typed.
 * @param {Question} question
 */
export function ask({ title, text, fields = [], verb, destroys = false, run }) {
  const problem = h("div", { class: "stack", role: "alert" });
  const cancel = button("Cancel", () => dialog.close());
  const submit = h("button", { class: destroys ? "primary danger" : "primary" }, verb);
  const form = h(
    "form",
    { class: "stack" },
    text && h("p", {}, text),
    ...fields.map(field),
    problem,
    buttons(cancel, submit),
  );
  const dialog = open(title, "", form);
  // So that a stray Enter destroys nothing.
  if (destroys) cancel.focus();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    show(cancel, "Close");
    try {
      toast(await run(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)))));
      dialog.close();
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      if (dialog.open) show(problem, notice("bad", message));
      else toast(message);
    }
    submit.ariaDisabled = null;
    show(cancel, "Cancel");
    refresh();
  };
}

/**
 * Does what needs no question.
 * @param {() => Promise<string | void>} run
 */
export async function act(run) {
  const outcome = await run().catch((error) => String(error.message));
  if (outcome) toast(outcome);
  refresh();
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
export function tell(title, ...content) {
  const dialog = open(title, "wide", ...content, buttons(button("Close", () => dialog.close())));
}

/**
 * @param {string} title
 * @param {"wide" | ""} width
 * @param {Child[]} content
 */
function open(title, width, ...content) {
  const body = h("div", { class: "stack" }, h("h2", {}, title), ...content);
  const dialog = h("dialog", { class: width, "aria-label": title }, body);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {Field} field */
function field({ name, label, type = "text", value = "", hint, required, max }) {
  const common = { name, required, spellcheck: "false", autocomplete: "off", autocapitalize: "off" };
  const controls = {
    text: () => h("input", { ...common, value }),
    number: () => h("input", { ...common, type, value, min: "0", max: max?.toString() }),
    checkbox: () => h("input", { name, type, checked: value === "on" }),
    lines: () => h("textarea", { ...common, rows: "4" }, value),
  };
  return h("label", {}, h("span", {}, label), controls[type](), hint && h("small", {}, hint));
}

/** @param {string} text */
function toast(text) {
  show(find("#toast"), h("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(find("#toast")), TOAST_MS);
}
