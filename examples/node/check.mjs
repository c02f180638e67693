// Checks a photo over Triton's standard protocol, without any facejury code.
//
//   npm install
//   node check.mjs 127.0.0.1:8001 selfie.jpg
//
// It prints the verdict, and exits 0 if it is `accept`, 1 if it is anything else, and 2 on an error.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const TIMEOUT_MS = Number(process.env.TIMEOUT_MS ?? 2000);
const definition = protoLoader.loadSync(join(import.meta.dirname, "inference.proto"), { keepCase: true });
const { GRPCInferenceService } = grpc.loadPackageDefinition(definition).inference;

export async function checkPhoto(server, photo) {
  using cleanup = new DisposableStack();
  const triton = new GRPCInferenceService(server, grpc.credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  cleanup.defer(() => triton.close());
  const request = {
    model_name: "facejury",
    id: crypto.randomUUID(),
    inputs: [{ name: "photo", datatype: "BYTES", shape: [1, 1], contents: { bytes_contents: [photo] } }],
  };
  const response = await promisify(triton.ModelInfer).call(triton, request, { deadline: Date.now() + TIMEOUT_MS });
  return JSON.parse(response.raw_output_contents[0].subarray(4)); // a BYTES element starts with its length
}

if (import.meta.main) {
  try {
    const [server, photoPath] = process.argv.slice(2);
    const verdict = await checkPhoto(server, await readFile(photoPath));
    console.log(JSON.stringify(verdict));
    process.exitCode = verdict.decision === "accept" ? 0 : 1;
  } catch (error) {
    console.error(`No verdict: ${error.message}`);
    process.exitCode = 2;
  }
}
