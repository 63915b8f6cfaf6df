"""botocore and huggingface_hub do what the tests of remote stores expect of weightfs."""

import json
import re
import sys
from urllib.parse import quote

import botocore.session
import pytest
from botocore import UNSIGNED
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError
from botocore.httpsession import URLLib3Session

from support.program import cat, output_of
from support.remote import write_plain
from support.server import file_reply
from support.settings import AWS_CASES, HUB_CASES


class NotSentError(Exception):
    pass


@pytest.fixture
def session(home, monkeypatch):
    """Gives a session of botocore that asks no instance for keys and runs no program."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # weightfs uses the regional host for us-east-1, as version 2 of the AWS CLI does.
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_S3_US_EAST_1_REGIONAL_ENDPOINT", "regional")
    monkeypatch.setattr(
        "botocore.credentials.ProcessProvider._retrieve_credentials_using",
        lambda *_: {"access_key": "P", "secret_key": "p"},
    )
    return botocore.session.get_session


def first_of_botocore(session, url, monkeypatch):
    seen = {}

    def send(transport, request):
        token = request.headers.get("X-Amz-Security-Token")
        seen["url"] = request.url
        seen["header"] = token and f"X-Amz-Security-Token: {token.decode()}"
        seen["ca_file"] = transport._verify is not True and transport._verify
        seen["proxy"] = transport._proxy_config.proxy_url_for(request.url)
        raise NotSentError

    monkeypatch.setattr(URLLib3Session, "send", send)
    keys = session.get_credentials()
    if keys and keys.method not in ("env", "shared-credentials-file", "config-file"):
        return {"method": keys.method}
    client = session.create_client(
        "s3", config=None if keys else Config(signature_version=UNSIGNED)
    )
    bucket, key = url.removeprefix("s3://").split("/", 1)
    with pytest.raises(NotSentError):
        client.get_object(Bucket=bucket, Key=key)
    if keys:
        seen |= {"id": keys.access_key, "secret": keys.secret_key}
    return {name: value for name, value in seen.items() if value}


@pytest.mark.parametrize("name", AWS_CASES)
def test_botocore(session, home, monkeypatch, name):
    case = AWS_CASES[name]
    case.apply(monkeypatch, home)
    if case.refusal and case.is_supported:
        with pytest.raises((BotoCoreError, AttributeError)):
            first_of_botocore(session(), case.url, monkeypatch)
        return
    request = first_of_botocore(session(), case.url, monkeypatch)
    if case.is_supported:
        assert request == case.expected(home)
    else:  # It uses other keys or another host, or ignores an endpoint that the user meant.
        assert "method" in request or "own.invalid" not in request["url"]


@pytest.mark.parametrize("key", ["m.gguf", "a//b/./../c d+é/m.gguf", "/m.gguf"])
def test_botocore_agrees_with_our_signatures(web, tmp_path, monkeypatch, key):
    values = write_plain(tmp_path / "m.gguf", rows=64)
    web.fault = lambda request: file_reply(tmp_path / "m.gguf", request.range)
    keys = {"ACCESS_KEY_ID": "ID", "SECRET_ACCESS_KEY": "a/b+c", "SESSION_TOKEN": "t="}
    for name, value in (keys | {"ENDPOINT_URL": web.url}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert cat(f"s3://bucket/{key}", "tensors/t3/raw") == values["t3"].tobytes()
    signer = S3SigV4Auth(Credentials(*keys.values()), "s3", "us-east-1")
    for sent in web.log:
        names, signature = re.search(
            r"Headers=(.*), Signature=(.*)", sent.headers["authorization"]
        ).groups()
        headers = {name: sent.headers[name] for name in names.split(";")}
        request = AWSRequest("GET", f"{web.url}/bucket/{quote(key)}", headers)
        request.context["timestamp"] = headers["x-amz-date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert signer.signature(text, request) == signature


# huggingface_hub reads its variables when it is imported, so each case gets a process.
FIRST_OF_HUB = """
import json, os, httpx2, huggingface_hub as hub

def send(transport, request):
    proxy = getattr(transport._pool, "_proxy_url", None)
    if request.url.is_absolute_url:
        print(json.dumps({
            "url": str(request.url), "header": request.headers.get("authorization"),
            "proxy": proxy and bytes(proxy).decode().rstrip("/"),
        }), flush=True)
        os._exit(0)
    raise ValueError

httpx2.HTTPTransport.handle_request = send
try:
    hub.model_info("org/m", revision="main")
except (ValueError, OSError, hub.errors.OIDCError):
    print("{}")
"""


@pytest.mark.parametrize("name", HUB_CASES)
def test_huggingface_hub(home, monkeypatch, name):
    case = HUB_CASES[name]
    case.apply(monkeypatch, home)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    printed = json.loads(output_of(sys.executable, "-c", FIRST_OF_HUB))
    request = {name: value for name, value in printed.items() if value}
    if case.is_supported:
        assert request == ({} if case.refusal else case.expected(home))
    else:
        assert request["url"] != case.request["url"]
