// The view state. It is stored entirely in the URL fragment, so that any view can be shared.

let [parsedHash, params] = [null, null];

function parseFragment() {
  if (location.hash !== parsedHash)
    [parsedHash, params] = [location.hash, new URLSearchParams(location.hash.slice(1))];
  return params;
}

// Closing a trial leaves a history entry that equals the previous one. Back skips that one.
let duplicateHash = null;
addEventListener("popstate", () => {
  if (duplicateHash === parseFragment().toString()) history.back();
  duplicateHash = null;
});

export const route = {
  get: (key) => parseFragment().get(key),

  getArray(key) {
    try {
      const value = JSON.parse(route.get(key));
      return Array.isArray(value) ? value : [];
    } catch {
      return [];
    }
  },

  buildHref(changes) {
    const next = new URLSearchParams(parseFragment());
    for (const [key, value] of Object.entries(changes)) {
      if (value === null || value.length === 0) next.delete(key);
      else next.set(key, Array.isArray(value) ? JSON.stringify(value) : value);
    }
    return `#${next}`;
  },

  set(changes) {
    // An open trial has one history entry, which closing it replaces, so Back never reopens it.
    const [href, isTrialOpen] = [route.buildHref(changes), route.get("trial") !== null];
    const isReplacing = isTrialOpen || duplicateHash !== null;
    history[isReplacing ? "replaceState" : "pushState"](null, "", href);
    duplicateHash = isTrialOpen && changes.trial === null ? href.slice(1) : null;
    dispatchEvent(new Event("hashchange"));
  },
};

export const buildStudyHref = (study) => `#${new URLSearchParams({ study })}`;
