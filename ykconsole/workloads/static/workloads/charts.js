// Shows a chart's values at the pointer. With the keyboard, the arrow keys step through them.
for (const plot of document.querySelectorAll(".chart-plot")) {
  const readings = JSON.parse(plot.dataset.readings);
  const tip = plot.querySelector(".chart-tip");
  const cursor = plot.querySelector(".chart-cursor");
  let shown = readings.length - 1;

  const show = (index) => {
    shown = Math.max(0, Math.min(readings.length - 1, index));
    const [start, end, text] = readings[shown];
    cursor.setAttribute("d", `M${start} 0H${Math.max(end, start + 1)}V100H${start}Z`);
    tip.textContent = text;
    tip.classList.toggle("chart-tip-left", start + end > 1000);
    tip.hidden = false;
  };
  const hide = () => {
    cursor.removeAttribute("d");
    tip.hidden = true;
  };

  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const x = (1000 * (event.clientX - box.left)) / box.width;
    const index = readings.findLastIndex(([start]) => start <= x);
    if (index < 0) hide();
    else show(index);
  });
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    show(shown + step);
  });
  plot.addEventListener("focus", () => show(shown));
  plot.addEventListener("blur", hide);
  plot.addEventListener("pointerleave", hide);
}
