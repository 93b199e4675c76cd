// What is shown is kept in the address, so that Back, reloading and links all work.

export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const linkTo = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

const NO_RUN = { run: null, file: null, event: null, item: null };

/** The open batch and its filters, with another run. `place` has `run`, and may have `event`, `item` and `find`. */
export const linkToRun = (place) => linkTo({ ...here(), ...NO_RUN, ...place });

export const isOpen = (place, address) =>
  Boolean(place) && place.run === address.run && (!place.item || place.item === address.item);

export const closeRun = () => (location.hash = linkToRun({ find: null }));

/** Go to an address without adding to the history. */
export function replaceAddress(link) {
  history.replaceState(null, "", link);
  dispatchEvent(new Event("hashchange"));
}

export const adjust = (changes) => replaceAddress(linkTo({ ...here(), ...changes }));

/** Change a filter or an order, which starts the list from its first page. */
export const refine = (changes) => adjust({ ...changes, page: null });
