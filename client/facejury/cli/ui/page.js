const MAX_BYTES = 32 * 2 ** 20;
const $ = (id) => document.getElementById(id);
let latestRequestId = 0;

async function checkFile(file) {
  const requestId = ++latestRequestId;
  $("result").hidden = true;
  $("status").textContent = "Checking…";
  try {
    // One byte over the limit is enough for a too_large verdict.
    const response = await fetch("check", { method: "POST", body: file.slice(0, MAX_BYTES + 1) });
    if (!response.ok) throw new Error(await response.text());
    const explanation = await response.json();
    if (requestId === latestRequestId) showResult(file.name, explanation);
  } catch (error) {
    if (requestId === latestRequestId) $("status").textContent = `No verdict: ${error.message}`;
  }
}

function showResult(fileName, { verdict, shares, picture }) {
  $("status").textContent = "";
  $("decision").textContent = $("decision").className = verdict.decision;
  $("score").textContent = verdict.score === null ? "" : `${(100 * verdict.score).toFixed(1)}% probability of a fake`;
  const reasons = verdict.reasons.map((reason) => reason.replaceAll("_", " ")).join(", ");
  $("reasons").textContent = reasons ? `${fileName}: ${reasons}` : fileName;
  $("heatmap").hidden = !picture;
  $("picture").src = picture ? `data:image/png;base64,${picture}` : "data:,";
  $("detectors").hidden = verdict.score === null;
  $("detectors").tBodies[0].replaceChildren();
  for (const [detector, score] of Object.entries(verdict.detectors)) {
    const row = $("detectors").tBodies[0].insertRow();
    const bar = Object.assign(document.createElement("progress"), { value: score });
    const contribution = shares[detector]?.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: 3 });
    for (const content of [detector, bar, score.toFixed(3), contribution ?? ""]) row.insertCell().append(content);
  }
  $("release").textContent = `Release ${verdict.release}`;
  $("result").hidden = false;
}

async function toggleWebcam() {
  const camera = $("camera");
  if (camera.srcObject) {
    const canvas = new OffscreenCanvas(camera.videoWidth, camera.videoHeight);
    canvas.getContext("2d").drawImage(camera, 0, 0);
    camera.srcObject.getTracks().forEach((track) => track.stop());
    camera.srcObject = null;
    checkFile(new File([await canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 })], "Webcam"));
  } else {
    camera.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width: 1280 } });
    await camera.play();
  }
  camera.hidden = !camera.srcObject;
  $("webcam").textContent = camera.srcObject ? "Take the photo" : "Use the webcam";
}

$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  if (target.files[0]) checkFile(target.files[0]);
  target.value = "";
};
$("webcam").onclick = () => toggleWebcam().catch((error) => ($("status").textContent = `No webcam: ${error.message}`));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("dragging", type === "dragover");
    if (type === "drop" && event.dataTransfer.files[0]) checkFile(event.dataTransfer.files[0]);
  });
}
