// The address's fragment: a page, and on the pipeline's page the keys of the selected object and of the one whose
// lineage alone is drawn.

export const PAGES = ["pipeline", "history", "running", "sql", "plan"];

export const linkTo = (key, only = route().only) =>
  (key ? `#pipeline?${new URLSearchParams({ object: key, ...(only && { only }) })}` : "#pipeline");

export const linkToPlan = (key) => `#plan?${new URLSearchParams({ object: key })}`;

export function select(key, only) {
  location.hash = linkTo(key, only);
}

export function route() {
  const [page, text] = location.hash.slice(1).split("?");
  const parameters = new URLSearchParams(text);
  return { page: PAGES.includes(page) ? page : PAGES[0], key: parameters.get("object"), only: parameters.get("only") };
}
