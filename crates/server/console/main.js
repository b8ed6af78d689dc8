// Shows the login form or the page that the address names, and says whether the server is there.

import { isSignedIn, session, signIn, signOut } from "./api.js";
import { byId, fill } from "./dom.js";
import { moment } from "./format.js";
import * as history from "./history.js";
import { poll, subscribe } from "./monitor.js";
import * as pipeline from "./pipeline.js";
import * as plan from "./plan/page.js";
import { PAGES, route } from "./route.js";
import * as running from "./running.js";
import * as sql from "./sql/editor.js";

const pages = { pipeline, history, running, sql, plan };

function show() {
  byId("login").hidden = isSignedIn();
  byId("app").hidden = !isSignedIn();
  if (!isSignedIn()) return byId("password").focus();
  const { page } = route();
  for (const name of PAGES) byId(name).hidden = name !== page;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${page}` ? "page" : null;
  pages[page].show();
}

byId("login").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [password, button] = [byId("password"), event.target.querySelector("button")];
  button.disabled = true;
  fill(byId("login-problem"));
  try {
    await signIn(byId("user").value, password.value);
    password.value = "";
    show();
    poll();
  } catch (error) {
    fill(byId("login-problem"), error.message);
    password.select();
  } finally {
    button.disabled = false;
  }
});

// Loading the page again leaves none of the data in it.
byId("sign-out").addEventListener("click", async () => {
  const hasStopped = await Promise.race([sql.stop().then(() => true), new Promise((resolve) => setTimeout(resolve, 5000))]);
  if (!hasStopped && !confirm("Your script has not stopped yet, and may go on. Sign out all the same?")) return;
  await signOut();
  location.replace("/");
});

session.addEventListener("expired", () => {
  fill(byId("login-problem"), "Your session has ended. Sign in again.");
  show();
});

let lastHeard;
subscribe(({ error }) => {
  if (!error) lastHeard = Date.now();
  const age = lastHeard ? ` What you see is from ${moment(lastHeard)}.` : "";
  byId("app").classList.toggle("stale", Boolean(error));
  byId("banner").hidden = !error;
  fill(byId("banner"), error && `${error.message} Trying again…${age}`);
  fill(byId("connection"), error ? "Not live" : "Live");
});

addEventListener("hashchange", show);
show();
poll();
