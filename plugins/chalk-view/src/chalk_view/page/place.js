// What is shown is kept in the address, so that Back, reloading and links all work.

export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const linkTo = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

export const linkToRun = (run) => linkTo({ ...here(), run, file: null });

/** Change a filter or an order, which adds nothing to the history. */
export function adjust(changes) {
  history.replaceState(null, "", linkTo({ ...here(), page: null, ...changes }));
  dispatchEvent(new Event("hashchange"));
}
