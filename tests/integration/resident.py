"""A program with state to lose, for the tests of saved memory. It runs in a sandbox, and evaluates what ask() sends."""
import http.client
import itertools
import os
import socket
import sqlite3
import ssl
import threading
import time

PORT = 7000
count = 0
# What it saw first under each host name.
firsts = {}


def tick():
    global count
    for count in itertools.count(1):
        firsts.setdefault(socket.gethostname(), (os.urandom(16).hex(), time.time()))
        if count % 10 == 1:
            print(count, flush=True)
        time.sleep(0.1)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except OSError as error:
        return type(error).__name__


def fetch(address):
    link = http.client.HTTPConnection(address)
    link.request("GET", "/", headers={"Host": "allowed.test"})
    return link.getresponse().read().decode()


def call_api():
    link = http.client.HTTPSConnection("api.test", 8443, context=trust)
    link.request("GET", "/", headers={"X-Api-Key": os.environ["API_KEY"]})
    return link.getresponse().status


def finish(name):
    database.execute("insert into notes values (?)", (name,))
    database.commit()
    with open(f"{name}.txt", "w") as own:
        own.write(name)
    return [row[0] for row in database.execute("select * from notes")]


if __name__ == "__main__":
    database = sqlite3.connect("notes.db")
    database.execute("create table notes (text)")
    database.execute("insert into notes values ('uncommitted')")
    server = socket.create_server(("127.0.0.1", PORT))
    near = socket.create_connection(("127.0.0.1", PORT))
    peer = server.accept()[0]
    if "API_KEY" in os.environ:
        trust = ssl.create_default_context()
        remembered = socket.gethostbyname("allowed.test")
        outside = socket.create_connection((remembered, 80))
    threading.Thread(target=tick, daemon=True).start()
    while True:
        with server.accept()[0] as client, client.makefile("rw") as lines:
            print(repr(eval(lines.readline())), file=lines)
