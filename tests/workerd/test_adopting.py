"""The guide's commands and the served clients, exactly as a relay hands them out."""

import html
import json
import re
import subprocess
import sys
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pyodide_http
import pytest

from relay_cli.project import runtime
from tests.support.callers import eventually
from tests.support.receiver import Handler, Receiver, unused_port
from tests.support.stand_ins import http_server
from tests.support.tools import chromium, node_module
from tests.support.workerd import ROOT, environment

PYTHON = (sys.executable, "-I", "-S")  # so that nothing but the standard library can be imported


@pytest.fixture(scope="module")
def own(pool):
    with pool.lend() as relay:
        relay.shop = relay.register("shop")
        page = relay.call("GET", "/adopting", by=None).text
        relay.blocks = [
            html.unescape(code) for code in re.findall(r"<pre><code[^>]*>(.*?)</code>", page, re.S)
        ]
        run(relay, "sh", "-ec", block(relay, "curl -O"))
        yield relay


def block(relay, holding):
    [found] = [code for code in relay.blocks if holding in code]
    return found


def run(relay, *command, stdin=None, **env):
    env = environment(RELAY_KEY=relay.shop.key, **env)
    done = subprocess.run(
        command, cwd=relay.folder, env=env, input=stdin, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_script(relay, program, code, **options):
    if program == "python":
        return run(relay, *PYTHON, "-c", f"import sys; sys.path.append('.')\n{code}", **options)
    (relay.folder / "script.mjs").write_text(code)
    return run(
        relay, node_module(".bin/bun") if program == "bun" else "node", "script.mjs", **options
    )


def newest(relay):
    event = relay.get("/api/events?limit=1")["events"][0]
    return event["source"], event["subject"]


def test_both_curl_commands_work_as_pasted(own):
    agent = own.person("agent")
    run(own, "sh", "-ec", block(own, "${TOKEN"), TOKEN=agent["token"])
    assert newest(own) == (agent["id"], "main")
    run(own, "sh", "-ec", block(own, "openssl"))
    assert newest(own) == ("shop", "Order 1044")


def test_the_guides_openssl_says_what_to_set_and_posts_nothing_without_a_key(own):
    pasted = subprocess.run(
        ["sh", "-c", block(own, "openssl")], env=environment(), capture_output=True, text=True
    )
    assert pasted.stderr.strip().endswith("RELAY_KEY: set it to the key of the app")
    assert pasted.stdout == ""


@pytest.mark.parametrize(
    ("program", "subject"),
    [("python", "Order 1042"), ("node", "Order 1043"), ("bun", "Order 1043")],
)
def test_the_guides_snippet_posts(own, program, subject):
    own.post()
    run_script(own, program, block(own, subject))
    assert newest(own) == ("shop", subject)


VERIFY = {
    "python": """
import json, os
from relay_app import Relay, RelayError
for headers, body in json.load(sys.stdin):
    try:
        print(Relay("", "shop", os.environ["RELAY_KEY"]).verify(headers, body.encode())["seq"])
    except RelayError as error:
        print(error.status)
""",
    "node": """
import { readFileSync } from "node:fs";
import { Relay } from "./relay.mjs";
for (const [headers, body] of JSON.parse(readFileSync(0))) {
  const relay = new Relay("", "shop", process.env.RELAY_KEY);
  try { console.log(String(relay.verify(headers, body).seq)); }
  catch (error) { console.log(String(error.status)); }
}
""",
}


@pytest.mark.parametrize("program", ["python", "node", "bun"])
def test_a_client_verifies_a_delivery_and_refuses_a_changed_one(own, receiver, program):
    own.subscribe(own.shop, receiver.url, source=program)
    event = own.post(source=program, subject="注文")
    [(_, _, headers, body)] = eventually(lambda: receiver.received)
    changes = [
        {},
        {"webhook-id": "other"},
        {"webhook-timestamp": "1"},
        {"webhook-signature": "v1,é"},
    ]
    cases = [(headers | change, body.decode()) for change in changes]
    cases += [(headers, body.decode() + " "), ({}, "{}")]
    printed = run_script(own, program, VERIFY.get(program, VERIFY["node"]), stdin=json.dumps(cases))
    assert printed.split() == [str(event["id"])] + ["401"] * 5


@pytest.mark.parametrize(("program", "subject"), [("python", "Order 1042"), ("node", "Order 1043")])
def test_a_client_retries_without_posting_twice(own, program, subject):
    class LosesTwoAnswers(Handler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            signed = {
                name: value
                for name, value in self.headers.items()
                if "-" in name and "content" not in name.lower()
            }
            answer = own.call("POST", self.path, body, by=None, headers=signed)
            self.server.received.append(answer.status_code)
            if len(self.server.received) == 2:
                self._answer(502)
            elif len(self.server.received) == 3:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.content)

    with Receiver(LosesTwoAnswers) as proxy:
        run_script(own, program, block(own, subject).replace(own.url, proxy.url))
        assert proxy.received == [201, 200, 200]


POST = {
    "python": """
import json
from relay_app import Relay, RelayError
for url, key in json.load(sys.stdin):
    try:
        print(Relay(url, "shop", key, attempts=1).post(kind="a", subject="b", summary="c")["kind"])
    except RelayError as error:
        print(error)
""",
    "node": """
import { readFileSync } from "node:fs";
import { Relay } from "./relay.mjs";
for (const [url, key] of JSON.parse(readFileSync(0))) {
  try {
    const relay = new Relay(url, "shop", key, { attempts: 1 });
    console.log((await relay.post({ kind: "a", subject: "b", summary: "c" })).kind);
  } catch (error) { console.log(error.message); }
}
""",
}


def post_with(relay, program, cases, **env):
    """What the client says for each URL and key."""
    code = POST.get(program, POST["node"])
    return run_script(relay, program, code, stdin=json.dumps(cases), **env).splitlines()


@pytest.mark.parametrize("program", ["python", "node"])
def test_a_client_refuses_a_key_that_is_not_whole(own, program):
    keys = ["whsec_...", "whsec_", "whsec_…", own.shop.key[:-4], "", None]
    said = post_with(own, program, [(own.url, key) for key in keys])
    assert said == ["An app's key is whsec_ and 44 characters of base64. Copy all of it."] * 6


@pytest.mark.parametrize("program", ["python", "node", "bun"])
def test_a_client_names_a_redirect(own, program):
    with http_server((301, {}, {"location": f"{own.url}/api/events"})) as old:
        [said] = post_with(own, program, [(old.url, own.shop.key)])
    assert said.startswith(f"{old.url} redirects to {own.url}/api/events.")


@pytest.mark.parametrize("program", ["python", "node", "bun"])
def test_a_client_reaches_loopback_without_the_proxy(own, receiver, program):
    proxied = {"http_proxy": receiver.url, "no_proxy": "", "NO_PROXY": ""}
    assert post_with(own, program, [(own.url, own.shop.key)], **proxied) == ["a"]


def test_the_python_client_posts_from_pyodide_in_a_browser(own):
    pyodide = runtime.installed() / "node_modules/pyodide"
    files = {
        f"pyodide_http/{path.name}": path.read_text()
        for path in Path(pyodide_http.__file__).parent.glob("*.py")
    }
    files["relay_app.py"] = (own.folder / "relay_app.py").read_text()
    code = f"""
from relay_app import Relay, RelayError
relay = Relay({own.url!r}, "shop", {own.shop.key!r})
relay.post(kind="page.viewed", subject="From a browser", summary="Hello")
try:
    relay.post(kind="Bad", subject="x", summary="x")
except RelayError as error:
    refusal = f"{{error.status}} {{error.field}}"
refusal"""

    class Site(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=pyodide)

    with Receiver(Site) as site, chromium() as browser:
        page = browser.new_page()
        page.goto(site.url)
        refusal = page.evaluate(
            """async ([files, code]) => {
              const python = await (await import("/pyodide.mjs")).loadPyodide();
              python.FS.mkdir("pyodide_http");
              for (const [name, text] of Object.entries(files)) python.FS.writeFile(name, text);
              return python.runPython(code);
            }""",
            [files, code],
        )
    assert (newest(own), refusal) == (("shop", "From a browser"), "400 kind")


def test_the_example_takes_one_apps_event_to_another(own):
    warehouse, port = own.register("warehouse"), unused_port()
    own.subscribe(warehouse, f"http://127.0.0.1:{port}/hook", source="shop", kind="order")
    env = {"SHOP_KEY": own.shop.key, "WAREHOUSE_KEY": warehouse.key, "WAREHOUSE_PORT": str(port)}
    printed = run(
        own, sys.executable, ROOT / "examples/two_apps.py", PYTHONPATH=".", RELAY_URL=own.url, **env
    )
    assert re.fullmatch(r"shop posted event (\d+)\nwarehouse got event \1: Order 1042\n", printed)
