// node registry.js serve PORT CERTIFICATE TLS-KEY FOLDER: serves the folder's files from memory, and finds no advisories.
const fs = require("fs");
const https = require("https");

const [port, certificate, tlsKey, folder] = process.argv.slice(3);
const files = new Map(fs.readdirSync(folder).map((name) => [name, fs.readFileSync(`${folder}/${name}`)]));

const options = { cert: fs.readFileSync(certificate), key: fs.readFileSync(tlsKey), noDelay: true };
https
  .createServer(options, (request, response) => {
    const file = files.get(request.url.split("/").pop());
    if (request.method === "POST") request.resume().on("end", () => response.end("{}"));
    else if (file) response.setHeader("content-type", "application/octet-stream").end(file);
    else response.writeHead(404).end();
  })
  .listen(Number(port));
