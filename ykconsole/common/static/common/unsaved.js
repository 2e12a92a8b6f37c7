// Keeps what is typed into a form marked `data-keep` until it is saved or cancelled. It then survives being
// signed out, and leaving the page. Session storage belongs to one tab, and ends with it.
(() => {
  const SUBMITTED = "submitted-form";
  if (document.querySelector("main > .alert-success")) sessionStorage.removeItem(sessionStorage.getItem(SUBMITTED));
  sessionStorage.removeItem(SUBMITTED);

  const form = document.querySelector("form[data-keep]");
  if (!form) return;
  const key = `${form.dataset.keep} ${location.pathname}${location.search}`;
  const isKept = ({ name, type }) => name && !["submit", "file"].includes(type) && name !== "csrfmiddlewaretoken";
  const fields = [...form.elements].filter(isKept);
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");
  // They include the hidden values that the form was opened with, so saving still merges from those.
  const values = () => JSON.stringify(Object.fromEntries(fields.map((field) => [field.name, field[property(field)]])));
  const isRefused = form.hasAttribute("data-bound");
  const untouched = isRefused ? null : values();

  const keep = () => {
    sessionStorage.removeItem(key);
    try {
      if (values() !== untouched) sessionStorage.setItem(key, values());
    } catch {
      // A pasted file may be larger than the storage.
    }
  };

  const kept = JSON.parse(sessionStorage.getItem(key));
  if (isRefused) keep();
  else if (kept) {
    for (const field of fields.filter(({ name }) => name in kept)) {
      if (field[property(field)] === kept[field.name]) continue;
      field[property(field)] = kept[field.name];
      field.closest("details")?.setAttribute("open", "");
    }
    document.getElementById("restored").hidden = false;
  }
  form.addEventListener("input", keep);
  form.addEventListener("submit", () => sessionStorage.setItem(SUBMITTED, key));
  form.addEventListener("click", ({ target }) => target.closest("[data-forget]") && sessionStorage.removeItem(key));
})();
