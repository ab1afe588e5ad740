"""A websocket server that speaks first and then echoes, and its client.

    socket_echo.py serve PORT CERTIFICATE TLS-KEY KEY
    socket_echo.py URL
"""
import asyncio
import http
import os
import ssl
import sys

# Debian 12 has no other interface, and later releases give the plain names to a new one.
from websockets.legacy import client, server


async def serve(port, certificate, tls_key, key):
    async def check(path, headers):
        if headers.get("Authorization") != f"Bearer {key}":
            return http.HTTPStatus.UNAUTHORIZED, [], b"wrong key\n"

    async def echo(link):
        await link.send("welcome")
        async for message in link:
            await link.send(message)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, tls_key)
    async with server.serve(echo, port=int(port), ssl=context, process_request=check, max_size=None):
        await asyncio.Future()


async def talk(url):
    async with client.connect(url, extra_headers={"Authorization": f"Bearer {os.environ['TOKEN']}"},
                              max_size=None) as link:
        print(await link.recv())
        for message in "text", os.urandom(2 << 20), "":
            await link.send(message)
            print(await link.recv() == message)
        await (await link.ping())
    print(link.close_code)


asyncio.run(serve(*sys.argv[2:]) if sys.argv[1] == "serve" else asyncio.wait_for(talk(sys.argv[1]), 60))
