// Follows the dashboard's own links without loading Streamlit again, which takes seconds.
// Streamlit reruns on `popstate`, as it does for the back button.
if (!window.twiceFollowsLinks) {
  window.twiceFollowsLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tw a[href^='/']");
    for (const menu of document.querySelectorAll("details.cases[open]")) {
      if (link || !menu.contains(event.target)) menu.open = false;
    }
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    if (!link.hasAttribute("aria-expanded")) document.querySelector(".stMain").scrollTo(0, 0);
  });
}
