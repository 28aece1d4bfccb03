// Within one thread, a link keeps the reader's place, and the arrow keys step.
window.twiceThreadLinks ??= (() => {
  const isPlain = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  const threadOf = (place) => new URLSearchParams(place.search).get("id");

  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tw a[href^='/thread?']");
    if (!link || threadOf(link) !== threadOf(location) || !isPlain(event)) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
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
