// What every page does in the browser. Streamlit may run this more than once.
window.twicePage ??= (() => {
  const BUTTONS = ".stButton button, .stFormSubmitButton button, .stDownloadButton button";
  const LINKS = ".tw a[href^='/']";
  const one = (selector) => document.querySelector(selector);
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const pulse = () => one("[data-pulse]")?.dataset ?? {};
  const isIdle = () => one(".stApp")?.dataset.testScriptState === "notRunning";
  const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  const swallow = (event) => (event.preventDefault(), event.stopImmediatePropagation());
  const first = (type, listener) => addEventListener(type, listener, { capture: true });

  // Streamlit reruns on `popstate`, as for the back button. Loading it again would take seconds.
  const go = (address, inPlace) => {
    if (address !== location.href) history.pushState({}, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
    if (!inPlace) one(".stMain").scrollTo(0, 0);
  };
  const closeMenus = (clicked) => {
    for (const menu of document.querySelectorAll("details.drop[open]")) {
      if (!menu.contains(clicked)) menu.open = false;
    }
  };

  // On the window, so that a page's own listener comes first.
  addEventListener("click", (event) => {
    const link = event.target.closest(LINKS);
    if (event.isTrusted || link) closeMenus(link ? null : event.target);
    if (!link || !isPlain(event) || event.defaultPrevented) return;
    event.preventDefault();
    go(link.href, link.matches("[aria-expanded], .in-place, .stepper a"));
  });

  addEventListener("submit", (event) => {
    if (!event.target.matches(".tw form")) return;
    event.preventDefault();
    const address = new URL(event.target.getAttribute("action"), location.href);
    for (const [name, value] of new FormData(event.target)) {
      value ? address.searchParams.set(name, value) : address.searchParams.delete(name);
    }
    closeMenus(null);
    go(address.href);
  });

  // Plotly would take each touch for a drag, and nothing could scroll. A tap reaches it as a click.
  first("touchstart", (event) => event.target.closest(".js-plotly-plot") && event.stopPropagation());

  // Streamlit sends every press. So a form is deaf from one press until the page has answered it.
  let pressed = {};
  const pressOnce = (event, target) => {
    const waits = pressed.target === target && pressed.run === pulse().run;
    if (event.detail > 1 || event.repeat || (waits && Date.now() - pressed.at < 10_000)) swallow(event);
    else if (!target.closest(".stDownloadButton")) pressed = { target, run: pulse().run, at: Date.now() };
  };
  first("keydown", (event) => {
    const form = event.key === "Enter" && event.target.closest(".st-key-enter-submits .stForm");
    if (form && event.target.matches("input")) pressOnce(event, form);
  });

  // Links and downloads are made for the search that was last drawn, so they wait for what is typed.
  let typed = false;
  let waiting;
  const isSearched = () => {
    const box = one(".st-key-address-q input");
    return isIdle() && (!box || encodeURIComponent(box.value) === one("[data-searched]")?.dataset.searched);
  };
  const clickWhenSearched = async (selector, clicked) => {
    const alike = () =>
      [...document.querySelectorAll(selector)].filter((each) => each.textContent === clicked.textContent);
    const place = alike().indexOf(clicked);
    const [path, until] = [location.pathname, Date.now() + 60_000];
    waiting = clicked;
    // Leaving the box and pausing in it may each start a run, so one calm moment is not enough.
    for (let calm = 0; calm < 6 && Date.now() < until; calm = isSearched() ? calm + 1 : 0) await pause(50);
    if (waiting !== clicked || path !== location.pathname) return;
    typed = false;
    alike()[place]?.click();
  };
  first("input", (event) => (typed ||= event.target.matches(".st-key-address-q input")));
  first("click", (event) => {
    if (!event.isTrusted) return;
    const button = event.target.closest(BUTTONS);
    if (button) pressOnce(event, button.closest(".stForm") ?? button);
    const selector = button ? ".stDownloadButton button" : `.tw a[href^='${location.pathname}']`;
    const follower = !event.defaultPrevented && isPlain(event) && event.target.closest(selector);
    if (follower && (typed || button) && !isSearched()) {
      swallow(event);
      clickWhenSearched(selector, follower);
    } else if (isSearched()) typed = false;
  });

  // A redraw never follows hard on what the reader did, which it could overtake.
  let lastAct = 0;
  for (const type of ["pointerdown", "click", "keydown", "input", "change", "popstate"]) {
    first(type, () => (lastAct = Date.now()));
  }
  // The login ended in another tab. A rerun makes the server end this session as well.
  let isLoggingOut = false;
  first("click", (event) => (isLoggingOut ||= Boolean(event.target.closest(".account a"))));
  const leave = async () => {
    one(".st-key-redraw button").click();
    await pause(3000);
    if (!isLoggingOut) location.reload();
  };
  const beat = async () => {
    const { run, pulse: address } = pulse();
    if (!address || document.hidden) return;
    const answer = await fetch(address);
    if (answer.status === 401) return leave();
    const { state, freshness } = await answer.json();
    if (run !== pulse().run) return;
    one("[data-pulse]").innerHTML = freshness;
    if (state !== pulse().state && isIdle() && Date.now() - lastAct > 1000) {
      one(".st-key-redraw button").click();
    }
  };
  (async () => {
    // While the dashboard is down, Streamlit says so.
    for (;;) await pause(1000).then(beat).catch(() => {});
  })();
  return true;
})();
