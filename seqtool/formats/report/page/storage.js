// Keeps this report's decisions in the browser. localStorage would be simpler, but for a local file
// Chromium sometimes gives an empty one that is never saved.

const NOT_SAVED = "This browser cannot save your decisions. Export them before you close the page.";
let writesUnderWay = 0;
let hasFailed = false; // The page then knows better than the storage.
let hasUnsaved = false; // Nor exported.

const database = new Promise((resolve, reject) => {
  const request = indexedDB.open("seqtool");
  request.onupgradeneeded = () => request.result.createObjectStore("decisions");
  request.onsuccess = () => resolve(request.result);
  request.onerror = reject;
});

async function inStore(mode, action) {
  const transaction = (await database).transaction("decisions", mode);
  const request = action(transaction.objectStore("decisions"), document.body.dataset.report);
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = reject;
  });
}

// Pairs of a row's number and its state. If they cannot be read, saving will give the warning.
function storedStates() {
  const all = (store, report) => store.getAll(IDBKeyRange.bound([report], [report, Infinity]));
  return inStore("readonly", all).catch(() => []);
}

async function storeState(number, state) {
  writesUnderWay++;
  try {
    await inStore("readwrite", (store, report) => store.put([number, state], [report, number]));
  } catch {
    hasFailed = hasUnsaved = true;
    warn(NOT_SAVED);
  }
  writesUnderWay--;
}

addEventListener("beforeunload", (event) => {
  if (hasUnsaved || writesUnderWay) event.preventDefault();
});

