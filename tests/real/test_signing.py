"""Signed requests, judged by SeaweedFS on loopback."""

import json
import subprocess
from urllib.parse import quote

import pytest

from support.libggml import TOOLS
from support.nginx import await_port, free_ports
from support.program import refusal, run, wait_until
from support.remote import MODELS, assert_twins

KEYS = {"accessKey": "TESTKEY", "secretKey": "test/secret+key"}
SERVICES = ("master", "volume", "filer", "s3")


def put(url, *arguments):
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(KEYS.values())]
    unsigned = ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--noproxy", "*"]
    command = ["curl", "--silent", "--fail", "-X", "PUT", *signing, *unsigned, *arguments, url]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module")
def endpoint(each_format, tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    identity = {"name": "tests", "credentials": [KEYS], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        (TOOLS / "seaweedfs/bin/weed").resolve(),
        "server",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-dir=.",
    ]
    command += [
        "-s3",
        "-s3.config=s3.json",
        "-s3.port.iceberg=0",
        "-s3.localSocket=s3.sock",
        "-filer.localSocket=filer.sock",
        "-master.telemetry=false",
    ]
    command += [
        "-master.volumeSizeLimitMB=64",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log
        ) as process,
    ):
        try:
            await_port(ports["s3.port"], process)
            wait_until(lambda: put(f"{url}/models"), "no bucket could be made")
            for path in filter(lambda path: path.is_file(), each_format.rglob("*")):
                key = quote(str(path.relative_to(each_format)))
                assert put(f"{url}/models/{key}", "--upload-file", path), key
            yield url
        finally:
            process.kill()


@pytest.fixture
def signed(endpoint, home, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEYS["accessKey"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEYS["secretKey"])


@pytest.mark.parametrize("name", MODELS)
def test_each_format_equals_its_twin(signed, each_format, mount, name):
    assert_twins(mount(f"s3://models/{name}"), mount(each_format / name))


def test_what_the_server_refuses(signed, monkeypatch):
    run("ls", "s3://models/sharded")
    assert "no such file" in refusal("s3://models/missing.gguf")
    assert "no such bucket" in refusal("s3://missing/plain.gguf")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "SignatureDoesNotMatch" in refusal("s3://models/plain.gguf")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "no keys were found" in refusal("s3://models/plain.gguf")
