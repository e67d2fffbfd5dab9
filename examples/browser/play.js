// @ts-check

/** @typedef {{send(move: Uint8Array<ArrayBuffer>): unknown, next(): Promise<Uint8Array<ArrayBuffer>>, close(): void}} Line */

/**
 * What a matchmaker would give the page. Tokens are in base64url.
 * @type {{proxy: string, chat: string, arena: string, certificateHash: number[]}}
 */
const match = await (await fetch("match.json")).json();

/**
 * @param {string} url
 * @param {string[]} protocols
 * @returns {Promise<Line>}
 */
async function webSocket(url, protocols) {
  const socket = new WebSocket(url, protocols);
  socket.binaryType = "arraybuffer";
  /** @type {(event: string) => Promise<any>} */
  const once = (event) => new Promise((resolve, reject) => {
    socket.addEventListener(event, resolve, { once: true });
    socket.onclose = ({ code }) => reject(new Error(`closed with code ${code}`));
  });
  await once("open");
  return {
    send: (move) => socket.send(move),
    next: async () => new Uint8Array((await once("message")).data),
    close: () => socket.close(),
  };
}

/**
 * @param {(transport: WebTransport) => Promise<{readable: ReadableStream, writable: WritableStream}>} pick
 * @returns {Promise<Line>}
 */
async function webTransport(pick) {
  const transport = new WebTransport(`https://${match.proxy}/?token=${match.arena}`, {
    // Only for a self-signed certificate.
    serverCertificateHashes: [{ algorithm: "sha-256", value: new Uint8Array(match.certificateHash) }],
  });
  await transport.ready;
  const { readable, writable } = await pick(transport);
  const reader = readable.getReader(), writer = writable.getWriter();
  return { send: (move) => writer.write(move), next: async () => (await reader.read()).value, close: () => transport.close() };
}

/** @type {Record<string, () => Promise<Line>>} */
const ways = {
  "WebSocket to a WebSocket server": () => webSocket(`wss://${match.proxy}/`, [`postern.token.${match.chat}`]),
  "WebSocket to a UDP server": () => webSocket(`wss://${match.proxy}/?token=${match.arena}`, ["postern.udp"]),
  "WebTransport datagrams to a UDP server": () => webTransport(async (transport) => transport.datagrams),
  "WebTransport stream to a TCP server": () => webTransport((transport) => transport.createBidirectionalStream()),
};

/**
 * Each move is one byte, which the server sends back.
 * @param {Line} line
 * @returns {Promise<number>} milliseconds for a round trip
 */
async function play(line) {
  const moves = 20, start = performance.now();
  for (let move = 0; move < moves; move++) {
    line.send(Uint8Array.of(move));
    const answer = await line.next();
    if (answer.length !== 1 || answer[0] !== move) throw new Error(`move ${move} came back as ${answer}`);
  }
  line.close();
  return (performance.now() - start) / moves;
}

document.getElementById("trust")?.setAttribute("href", `https://${match.proxy}/`);
for (const [name, connect] of Object.entries(ways)) {
  const item = document.createElement("li");
  try {
    item.textContent = `${name}: ${(await play(await connect())).toFixed(1)} ms a move`;
    item.className = "ok";
  } catch (error) {
    item.textContent = `${name}: ${error}`;
    item.className = "failed";
  }
  document.getElementById("results")?.append(item);
  console.log(`${item.className}: ${item.textContent}`);
}
