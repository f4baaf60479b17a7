// The keyboard. Whatever is being typed in, or a control's own key, is left alone.
import { byId } from "./dom.js";

const PAN_PX = 200;

/** `pan` gets how far to move the view, to the right and down. */
export const panKeys = (pan) => ({
  "Shift+ArrowLeft": () => pan(-PAN_PX, 0),
  "Shift+ArrowRight": () => pan(PAN_PX, 0),
  "Shift+ArrowUp": () => pan(0, -PAN_PX),
  "Shift+ArrowDown": () => pan(0, PAN_PX),
});

/** The action for the space bar. `changed` is told when it goes down and when it is let go. */
export function whileSpaceHeld(changed) {
  addEventListener("keyup", (event) => event.key === " " && changed(false));
  addEventListener("blur", () => changed(false));
  return () => changed(true);
}

export function watchKeys(actions) {
  const dialog = byId("keys");
  byId("show-keys").onclick = () => dialog.showModal();
  byId("hide-keys").onclick = () => dialog.close();
  // A control used by the mouse would otherwise keep the arrows and the space bar for itself.
  let byMouse = false;
  const release = ({ target }) => byMouse && target.closest("button, select, [type=checkbox], [type=range]")?.blur();
  addEventListener("pointerdown", () => (byMouse = true));
  addEventListener("change", release);
  addEventListener("click", (event) => event.target.closest("button") && release(event));

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    byMouse = false;
    if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) return;
    if (key === "Escape") return target.blur();
    const leavesSearch = target.id === "search" && ["ArrowDown", "Enter"].includes(key);
    if (leavesSearch) target.blur();
    else if (target.matches("select, textarea, input:not([type=checkbox])")) return;
    else if (key === " " && target.matches("button, input, summary")) return;
    const name = leavesSearch ? "ArrowDown" : key.length === 1 ? key.toLowerCase() : (event.shiftKey ? "Shift+" : "") + key;
    const action = { "?": () => dialog.showModal(), "/": () => byId("search").focus(), ...actions() }[name];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
