// MCP's TypeScript client, given only the URL. It prints where to sign in, and then each answer.
// Each line of its input is a tool call.
const { createServer } = require("node:http");
const { once } = require("node:events");
const { createInterface } = require("node:readline");
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = require("@modelcontextprotocol/client");

const [url, clientMetadataUrl] = process.argv.slice(2);

async function main() {
  const callback = createServer((request, response) => response.end("Connected")).listen(0, "127.0.0.1");
  await once(callback, "listening");
  const redirectUrl = `http://127.0.0.1:${callback.address().port}/callback`;
  const saved = {};
  const authProvider = {
    redirectUrl,
    clientMetadataUrl,
    clientMetadata: { client_name: "TypeScript SDK", redirect_uris: [redirectUrl] },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => void (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => void (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
    discoveryState: () => saved.discovery,
    saveDiscoveryState: (discovery) => void (saved.discovery = discovery),
    redirectToAuthorization: (address) => console.log(address.href),
  };
  const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const client = new Client({ name: "test", version: "1" });

  const [first, answered] = [newTransport(), once(callback, "request")];
  await client.connect(first).catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
  const [request] = await answered;
  await first.finishAuth(new URL(request.url, redirectUrl).searchParams);
  await client.connect(newTransport());

  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify((await client.callTool(JSON.parse(line))).structuredContent));
  }
  process.exit();
}

main();
