// A link to another view of this page need not load the app again: Streamlit reruns on popstate.
window.twiceLinks ??= (() => {
  const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tw a[href]");
    if (!link || link.pathname !== location.pathname || !isPlain(event)) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    const tabs = document.querySelector(".tw .tabs");
    if (link.matches(".to-top") && tabs.getBoundingClientRect().top < 60) tabs.scrollIntoView();
  });

  document.addEventListener("keydown", (event) => {
    const rel = { ArrowLeft: "prev", ArrowRight: "next" }[event.key];
    if (rel && isPlain(event) && !event.target.matches("input, textarea")) {
      document.querySelector(`.tw .stepper a[rel=${rel}][href]`)?.click();
    }
  });
  return true;
})();
