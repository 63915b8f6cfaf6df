"""Where s3:// finds its keys, region and endpoint. `make test-real` checks signatures."""

import re

import pytest

from support.program import cat, refusal, run
from support.remote import write_checkpoint, write_plain
from support.server import Reply, file_reply


@pytest.fixture
def bucket(web, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{web.url}/")
    write_checkpoint(tmp_path / "bucket/a b+c")
    return web


def signed_as(request):
    """Returns the request's access key and region."""
    found = re.search(
        r"Credential=(\w+)/\d+/([\w-]+)/s3/", request.headers.get("authorization", "")
    )
    return found and found.groups()


def set_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")


@pytest.mark.parametrize("key", ["a b+c", "a b+c/", "a b+c/model-00001-of-00003.safetensors"])
def test_a_public_bucket_needs_no_keys(bucket, tmp_path, key):
    run("diff", f"s3://bucket/{key}", tmp_path / "bucket/a b+c")
    assert set(map(signed_as, bucket.log)) == {None}


@pytest.mark.parametrize("folder", ["a//b/", "a//", "/", "a/./../b/"])
@pytest.mark.parametrize("name", ["", "model-00001-of-00003.safetensors"])
def test_a_key_is_asked_for_as_it_is_written(bucket, tmp_path, folder, name):
    def only_that_folder(request):
        assert request.path.startswith(f"/bucket/{folder}")
        rest = request.path.removeprefix(f"/bucket/{folder}")
        return (
            Reply(404)
            if "/" in rest
            else file_reply(tmp_path / "bucket/a b+c" / rest, request.range)
        )

    bucket.fault = only_that_folder
    run("diff", "-o", "timeout=1", f"s3://bucket/{folder}{name}", tmp_path / "bucket/a b+c")


def test_what_an_upload_said_of_its_coding(bucket, tmp_path):
    values = write_plain(path := tmp_path / "m.gguf", rows=1)
    coding = {"Content-Encoding": "aws-chunked"}
    bucket.fault = lambda request: file_reply(path, request.range, **coding)
    assert cat("s3://bucket/m.gguf", "tensors/t1/raw") == values["t1"].tobytes()
    coding["Content-Encoding"] = "aws-chunked, gzip"
    assert "compresses" in refusal("s3://bucket/m.gguf")


def test_a_token_passes_by_a_proxy_that_botocore_would_not_use(bucket, hub, monkeypatch):
    proxy = hub.storage
    monkeypatch.setenv("ALL_PROXY", proxy.url)
    run("ls", "s3://bucket/a b+c/")
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("no_proxy", bucket.url.removeprefix("http://"))
    run("ls", "s3://bucket/a b+c/")
    assert proxy.log == []
    monkeypatch.delenv("no_proxy")
    assert "HTTP 403" in refusal("s3://bucket/a b+c/") and proxy.log


def test_keys_in_variables(bucket, monkeypatch, mount):
    set_keys(monkeypatch)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "to+ken=")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert mount("s3://bucket/a b+c/").stat().st_mode & 0o777 == 0o700
    assert set(map(signed_as, bucket.log)) == {("ID", "eu-west-1")}
    assert {request.headers["x-amz-security-token"] for request in bucket.log} == {"to+ken="}
    assert "hush" not in str(bucket.log)


@pytest.mark.parametrize(
    ("profile", "expected"), [("", ("A", "us-west-2")), ("work", ("B", "eu-north-1"))]
)
def test_keys_in_files(bucket, home, monkeypatch, profile, expected):
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_bytes(
        b"\xef\xbb\xbf[default]\r\naws_access_key_id = A\r\naws_secret_access_key = a=\r\n"
        b"[work]\r\n# aws_access_key_id=C\r\nAWS_ACCESS_KEY_ID=B\r\naws_secret_access_key=b\r\n"
    )
    (home / ".aws/config").write_text(
        "[default]\ns3 =\n  region = nested\nregion = us-west-2\n"
        "[profile work]\nregion=eu-north-1\n"
    )
    monkeypatch.setenv("AWS_PROFILE", profile)
    run("ls", "s3://bucket/a b+c/")
    assert set(map(signed_as, bucket.log)) == {expected}


@pytest.mark.parametrize(
    "reply",
    [
        Reply(301, {"x-amz-bucket-region": "ap-east-1"}),
        Reply(400, body=b"<Region>ap-east-1</Region>"),
    ],
)
def test_the_bucket_names_its_region(bucket, monkeypatch, reply):
    set_keys(monkeypatch)
    bucket.fault = lambda request: None if signed_as(request)[1] == "ap-east-1" else reply
    run("ls", "s3://bucket/a b+c/")


def test_refusals_say_what_to_do(bucket, monkeypatch):
    denied = Reply(403, body=b"<Code>AccessDenied</Code>")
    bucket.fault = lambda request: denied
    assert "no keys were found" in refusal("s3://bucket/m.gguf")
    assert "expected s3://BUCKET/KEY" in refusal("s3://id:key@bucket/m.gguf")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ID")
    assert "set both" in refusal("s3://bucket/m.gguf")
    set_keys(monkeypatch)
    for reply, words in [
        (denied, "s3:ListBucket"),
        (Reply(403, body=b"<Code>SignatureDoesNotMatch</Code>"), "check the AWS keys"),
        (Reply(404, body=b"<Code>NoSuchBucket</Code>"), "no such bucket"),
        (Reply(301, {"x-amz-bucket-region": "x.example/"}), "not the name of a region"),
    ]:
        bucket.fault = lambda request, reply=reply: reply
        assert words in refusal("s3://bucket/m.gguf")
