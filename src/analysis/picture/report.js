const cores = document.querySelector("#findings select");
const rank = () => {
  const list = document.getElementById(`cores-${cores.value}`).content;
  document.getElementById("ranking").replaceChildren(list.cloneNode(true));
};
cores.addEventListener("change", rank);
// A browser that reloads the page may put back the reader's choice.
addEventListener("pageshow", rank);

// Browsers lay out nothing that is much wider, in pixels.
const WIDEST = 16e6;

for (const timeline of document.querySelectorAll(".timeline")) {
  const [view, sheet, ticks] = [".window", ".sheet", ".ticks"].map((part) => timeline.querySelector(part));
  const length = Number(timeline.dataset.length);
  const units = timeline.dataset.isTime === "true" ? [[1e9, " s"], [1e6, " ms"], [1e3, " µs"], [1, " ns"]] : [[1, ""]];
  let scale = 1;

  const drawTicks = () => {
    const perPixel = length / (scale * view.clientWidth);
    const least = Math.max(1, 110 * perPixel);
    const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least);
    const [from, to] = [view.scrollLeft * perPixel, (view.scrollLeft + view.clientWidth) * perPixel];
    const [size, name] = units.find(([size]) => to >= size) ?? units.at(-1);
    ticks.replaceChildren();
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      const tick = ticks.appendChild(document.createElement("span"));
      tick.style.left = `${(100 * time) / length}%`;
      tick.textContent = time / size + name;
    }
  };

  // What is `x` pixels into the view stays there.
  const zoom = (by, x) => {
    const point = (view.scrollLeft + x) / scale;
    scale = Math.min(Math.max(1, scale * by), WIDEST / view.clientWidth);
    sheet.style.width = `${100 * scale}%`;
    view.scrollLeft = point * scale - x;
    drawTicks();
  };
  const pointer = (event) => event.clientX - view.getBoundingClientRect().left;

  for (const button of timeline.querySelectorAll("button")) {
    button.addEventListener("click", () => zoom(Number(button.dataset.by), view.clientWidth / 2));
  }
  view.addEventListener("dblclick", (event) => zoom(4, pointer(event)));
  view.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(2 ** (-event.deltaY / 100), pointer(event));
  }, { passive: false });
  view.addEventListener("scroll", drawTicks);
  addEventListener("resize", drawTicks);
  drawTicks();
}
