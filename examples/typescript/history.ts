// Prints a workspace's history, undoes its last turn, and publishes the result.
//
//   npm ci && npm run build
//   CAIRN_SERVER=… CAIRN_TOKEN=… node dist/history.js WORKSPACE
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

const api = createClient<paths>({
  baseUrl: process.env.CAIRN_SERVER,
  headers: { Authorization: `Bearer ${process.env.CAIRN_TOKEN}` },
});
const workspace = process.argv[2];

function ok<T>({ data, error }: { data?: T; error?: components["schemas"]["Failure"] }): T {
  if (data === undefined) throw new Error(`${error?.code}: ${error?.message}`);
  return data;
}

async function* checkpoints() {
  let cursor: string | undefined;
  do {
    const page = ok(await api.GET("/api/projects/{workspace}/checkpoints", { params: { path: { workspace }, query: { cursor } } }));
    yield* page.checkpoints;
    cursor = page.next_cursor;
  } while (cursor);
}

for await (const { number, message } of checkpoints()) {
  const path = { workspace, ref: String(number) };
  const diff = ok(await api.GET("/api/projects/{workspace}/checkpoints/{ref}/diff", { params: { path, query: { patches: false } } }));
  console.log(`${number} ${message}: ${diff.files.map((file) => file.path).join(", ")}`);
}

const back = ok(await api.POST("/api/projects/{workspace}/checkpoints/{ref}/rollback", { params: { path: { workspace, ref: "main~1" } } }));
console.log(`rolled back, as checkpoint ${back.number}`);

const { tag } = ok(await api.POST("/api/projects/{workspace}/publish", { params: { path: { workspace } }, body: { subdomain: "preview" } }));
console.log(`published as ${tag}`);
