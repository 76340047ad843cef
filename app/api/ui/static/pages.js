// Every page works without this script. It adds dropping a file, errors beside their form, and
// results that appear when they are ready.

const SIGNED_OUT =
  "Your sign-in has ended. Sign in again in another tab, then reload this page. " +
  "Copy anything that you have typed first.";

function showFault(form, text) {
  const fault = form.querySelector(".fault");
  fault.textContent = text;
  fault.hidden = false;
  fault.scrollIntoView({ block: "nearest" });
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.getAttribute("action"), {
      method: "POST",
      body: new FormData(form, event.submitter),
      headers: { Accept: "application/json" },
    });
    if (response.status === 401) showFault(form, SIGNED_OUT);
    else if (!response.ok) showFault(form, (await response.json()).detail);
    else {
      // Going back must not bring this patient's file or values along.
      form.reset();
      if (response.url === location.href.split("#")[0]) location.reload();
      else location.assign(response.url);
    }
  } catch {
    showFault(form, "Papilla did not answer. Check the connection, and send it again.");
  }
  form.ariaBusy = null;
});

const drop = document.querySelector(".drop");
if (drop) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      event.preventDefault();
      drop.classList.toggle("over", type === "dragover");
      if (type !== "drop") return;
      const input = drop.querySelector("input");
      if (event.dataTransfer.files.length === 1) input.files = event.dataTransfer.files;
      else showFault(input.form, "Drop one file at a time.");
    });
  }
}

// What the reader is typing must not be replaced under their hands.
function isBeingEdited(main) {
  const inputs = [...main.querySelectorAll("input, textarea")];
  const typed = inputs.some((e) => e.value !== e.defaultValue || e.checked !== e.defaultChecked);
  return typed || document.activeElement.matches("main :is(input, select, textarea)");
}

async function refresh(delayMs, shown) {
  const main = document.querySelector("main[data-waiting]");
  if (!main) return;
  await new Promise((resolve) => setTimeout(resolve, delayMs));
  const response = await fetch(location.href).catch(() => null);
  if (response?.redirected) return location.reload();
  if (response?.ok && !isBeingEdited(main)) {
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main");
    if (fresh.outerHTML !== shown) {
      shown = fresh.outerHTML;
      main.replaceWith(fresh);
    }
  }
  refresh(Math.min(delayMs * 1.4, 5000), shown);
}
refresh(300, document.querySelector("main").outerHTML);

// The link that `papilla demo` prints fills the key in. A fragment never reaches the server.
const key = document.querySelector("#key");
if (key && location.hash.startsWith("#key=")) {
  key.value = location.hash.slice("#key=".length);
  history.replaceState(null, "", location.pathname);
}
