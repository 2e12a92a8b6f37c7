// Keeps what is typed into a form marked `data-keep` until it is saved or cancelled. It then survives being
// signed out, and leaving the page. Session storage belongs to one tab, and ends with it.
(() => {
  const SUBMITTED = "submitted-form";
  if (document.querySelector("main > .alert-success")) sessionStorage.removeItem(sessionStorage.getItem(SUBMITTED));
  sessionStorage.removeItem(SUBMITTED);

  const form = document.querySelector("form[data-keep]");
  if (!form) return;
  const key = `${form.dataset.keep} ${location.pathname}${location.search}`;
  const isKept = ({ name, type }) =>
    name && !["submit", "file"].includes(type) && !["csrfmiddlewaretoken", "opened"].includes(name);
  const fields = [...form.elements].filter(isKept);
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");
  const valueOf = (field) => field[property(field)];
  // A form that was refused shows what was typed, so the server lists the fields that were left alone.
  const leftAlone = form.dataset.bound?.split(" ");
  const untouched = new Map(
    fields.filter(({ name }) => !leftAlone || leftAlone.includes(name)).map((field) => [field, valueOf(field)]),
  );
  // Each edit is kept with the values that its form was opened with, so saving still finds a clash.
  const openedWith = ({ name }) => (form.elements[`opened-${name}`] ?? form.elements.opened).value;

  const keep = () => {
    const edited = fields.filter((field) => valueOf(field) !== untouched.get(field));
    const edits = edited.map((field) => [field.name, { value: valueOf(field), opened: openedWith(field) }]);
    sessionStorage.removeItem(key);
    try {
      if (edits.length) sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(edits)));
    } catch {
      // A pasted file may be larger than the storage.
    }
  };

  const restore = (field, { value, opened }) => {
    if (value === undefined || value === valueOf(field)) return;
    field[property(field)] = value;
    field.closest("details")?.setAttribute("open", "");
    const hidden = { type: "hidden", name: `opened-${field.name}`, value: opened };
    form.append(Object.assign(document.createElement("input"), hidden));
    document.getElementById("restored").hidden = false;
  };

  const kept = JSON.parse(sessionStorage.getItem(key)) ?? {};
  if (leftAlone) keep();
  else for (const field of fields) restore(field, kept[field.name] ?? {});
  form.addEventListener("input", keep);
  form.addEventListener("submit", () => sessionStorage.setItem(SUBMITTED, key));
  form.addEventListener("click", ({ target }) => target.closest("[data-forget]") && sessionStorage.removeItem(key));
})();
