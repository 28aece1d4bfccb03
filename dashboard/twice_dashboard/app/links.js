// Follows the dashboard's own links without loading Streamlit again, which takes seconds.
// Streamlit reruns on `popstate`, as it does for the back button.
if (!window.twiceFollowsLinks) {
  window.twiceFollowsLinks = true;
  // On the window, so that a page's own listener comes first.
  window.addEventListener("click", (event) => {
    const link = event.target.closest(".tw a[href^='/']");
    for (const menu of document.querySelectorAll("details.cases[open]")) {
      if (link || !menu.contains(event.target)) menu.open = false;
    }
    const modified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (!link || modified || event.defaultPrevented) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    const inPlace = link.matches("[aria-expanded], .in-place, .stepper a");
    if (!inPlace) document.querySelector(".stMain").scrollTo(0, 0);
  });
}
