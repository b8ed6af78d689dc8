// The address's fragment: a page, and on the pipeline's page the key of the selected object.

export const PAGES = ["pipeline", "history", "sql"];

export const linkTo = (key) => (key ? `#pipeline?${new URLSearchParams({ object: key })}` : "#pipeline");

export function select(key) {
  location.hash = linkTo(key);
}

export function route() {
  const [page, parameters] = location.hash.slice(1).split("?");
  return { page: PAGES.includes(page) ? page : PAGES[0], key: new URLSearchParams(parameters).get("object") };
}
