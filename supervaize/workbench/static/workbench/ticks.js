// A member's ticks last through paging, searching and live updates, for as long as the tab does.
"use strict";

const storageKey = (member) => `ticks:${member}`;

function keepTicks(form) {
  const key = storageKey(form.dataset.member);
  // Each is a request's key and the revision that was ticked, as in "12:1".
  const ticks = new Set(JSON.parse(sessionStorage.getItem(key) ?? "[]"));
  const boxes = () => [...form.querySelectorAll("#live input[name=selected]")];
  const all = form.querySelector("#tick-all input");
  const count = form.querySelector("#tick-count");

  function untickChanged() {
    const requestOf = (value) => value.split(":")[0];
    const current = new Map(boxes().map((box) => [requestOf(box.value), box.value]));
    for (const value of ticks) {
      if ((current.get(requestOf(value)) ?? value) === value) continue;
      ticks.delete(value);
      form.querySelector("#ticks-changed").hidden = false;
    }
  }

  function draw() {
    untickChanged();
    sessionStorage.setItem(key, JSON.stringify([...ticks]));
    for (const box of boxes()) box.checked = ticks.has(box.value);
    const here = boxes().filter((box) => box.checked).length;
    const others = ticks.size - here;
    all.checked = here > 0 && here === boxes().length;
    all.indeterminate = here > 0 && !all.checked;
    const words = others ? count.dataset.elsewhere : count.dataset.here;
    count.textContent = words.replace("{count}", ticks.size).replace("{others}", others);
    form.querySelector("#untick").hidden = ticks.size === 0;
    form.querySelector(".bulk-bar").hidden = ticks.size === 0 && boxes().length === 0;
  }

  form.addEventListener("change", ({ target }) => {
    for (const box of target === all ? boxes() : [target]) {
      if (target.checked) ticks.add(box.value);
      else ticks.delete(box.value);
    }
    draw();
  });
  form.addEventListener("formdata", ({ formData }) => {
    formData.delete("selected");
    for (const value of ticks) formData.append("selected", value);
  });
  form.querySelector("#untick").addEventListener("click", () => {
    ticks.clear();
    draw();
  });
  document.addEventListener("live:updated", draw);
  // A box may have been ticked before this script ran.
  for (const box of boxes()) if (box.checked) ticks.add(box.value);
  form.querySelector("#tick-all").hidden = false;
  draw();
}

const decided = document.querySelector("[data-forget-ticks]");
if (decided) sessionStorage.removeItem(storageKey(decided.dataset.forgetTicks));
if (document.getElementById("tick-all")) keepTicks(document.getElementById("ticks"));
