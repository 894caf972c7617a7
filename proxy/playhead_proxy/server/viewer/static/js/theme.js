// A classic script, not a module, so that the chosen theme is in place before the first paint.
{
  const THEMES = ["system", "light", "dark"];
  const root = document.documentElement;

  // A browser that blocks storage throws on any use of it. The choice then lasts as long as the page.
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  };

  const saved = withStorage((storage) => storage.getItem("theme"));
  root.dataset.theme = THEMES.includes(saved) ? saved : "system";

  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    const label = () => (button.textContent = `Theme: ${root.dataset.theme}`);
    label();
    button.addEventListener("click", () => {
      root.dataset.theme = THEMES[(THEMES.indexOf(root.dataset.theme) + 1) % THEMES.length];
      withStorage((storage) => storage.setItem("theme", root.dataset.theme));
      label();
    });
  });
}
