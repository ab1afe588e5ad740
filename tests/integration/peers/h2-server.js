// node h2-server.js serve PORT CERTIFICATE TLS-KEY KEY: speaks HTTP/2 and HTTP/1.1 to those who have the key.
const crypto = require("crypto");
const fs = require("fs");
const http2 = require("http2");
const { once } = require("events");
const { setTimeout: sleep } = require("timers/promises");

const [port, certificate, tlsKey, key] = process.argv.slice(3);
const block = crypto.randomBytes(1e6);
const sockets = new Set(), sessions = new Set(), doomed = new Set(), gathered = [], paths = [];
let sent = 0;

// No two blocks are alike, so a checksum notices one that is out of place.
const numbered = (n) => Buffer.concat([Buffer.from(String(n).padStart(8)), block.subarray(8)]);

const socketOf = (request) => [...sockets].find((socket) => socket.remotePort === request.socket.remotePort);

const routes = {
  hello: (request, response) => response.end(`hello over ${request.httpVersion}\n`),
  paths: (request, response) => response.end(JSON.stringify(paths)),
  sent: (request, response) => response.end(String(sent)),

  peer: (request, response) => response.end(String(request.socket.remotePort)),

  // The connection ends at its next request, as if it had timed out just then.
  doom(request, response) {
    doomed.add(socketOf(request));
    response.end();
  },

  // Nobody gets an answer until all are there.
  gather(request, response, count, name) {
    gathered.push(() => response.end(`${name}\n`));
    if (gathered.length === Number(count)) gathered.splice(0).reverse().forEach((answer) => answer());
  },
  async upload(request, response) {
    const sum = crypto.createHash("sha256");
    for await (const data of request) sum.update(data);
    response.end(sum.digest("hex"));
  },
  async download(request, response, megabytes) {
    for (sent = 0; sent < Number(megabytes); sent++) if (!response.write(numbered(sent))) await once(response, "drain");
    response.end();
  },
  checksum(request, response, megabytes) {
    const sum = crypto.createHash("sha256");
    for (let n = 0; n < Number(megabytes); n++) sum.update(numbered(n));
    response.end(sum.digest("hex"));
  },
  async echo(request, response) {
    response.setHeader("x-echo", key);
    response.addTrailers({ "x-last-echo": key });
    response.write(`whole ${key}, split ${key.slice(0, 11)}`);
    await sleep(50);
    response.end(`${key.slice(11)}.`);
  },

  // These break off in mid-answer.
  async reset(request, response) {
    response.write("part");
    await sleep(50);
    request.stream.destroy(new Error("on purpose"));
  },
  async kill(request, response) {
    response.write("part");
    await sleep(50);
    socketOf(request).destroy();
  },

  // Ends all other connections, with or without a GOAWAY.
  async dismiss(request, response, manner) {
    const others = (all) => [...all].filter((each) => (each.socket ?? each).remotePort !== request.socket.remotePort);
    const idle = others(sockets), closed = idle.map((socket) => once(socket, "close"));
    if (manner === "politely") others(sessions).forEach((session) => session.close());
    else idle.forEach((socket) => socket.destroy());
    await Promise.all(closed);
    response.end(String(idle.length));
  },

  // Each event says when it was sent.
  async events(request, response, count) {
    response.setHeader("content-type", "text/event-stream");
    for (let n = 0; n < Number(count); n++) {
      await sleep(2);
      response.write(`data: ${process.hrtime.bigint()}\n\n`);
    }
    response.end();
  },
};

function track(all, each) {
  all.add(each);
  each.on("close", () => all.delete(each));
}

const options = { cert: fs.readFileSync(certificate), key: fs.readFileSync(tlsKey), allowHTTP1: true, noDelay: true };
http2
  .createSecureServer(options, (request, response) => {
    const [route, ...parameters] = request.url.slice(1).split("/");
    paths.push(request.url);
    if (doomed.size > 0 && doomed.delete(socketOf(request))) socketOf(request).destroy();
    else if (request.headers.authorization === `Bearer ${key}`) routes[route](request, response, ...parameters);
    else response.writeHead(401).end("wrong key\n");
  })
  .on("connection", (socket) => track(sockets, socket))
  .on("session", (session) => track(sessions, session))
  .listen(Number(port));
