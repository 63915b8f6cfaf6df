"""Seeds of the target `remote`: a URL, and the script of replies that replies.h describes."""

import json

from support.gguf_files import gguf_bytes, ramp

HOME = "https://home.invalid"
MODEL = gguf_bytes({"general.name": "small"}, [ramp("a", 2, 3), ramp("b", 4)])
HEADER = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'
SHARD = len(HEADER).to_bytes(8, "little") + HEADER + bytes(4)
INDEX = json.dumps({"weight_map": {"w": "s.safetensors"}}).encode()


def reply(status, *headers, body=b""):
    return "\r\n".join([f"HTTP/1.1 {status} OK", *headers, "\r\n"]).encode() + body


def part(content, first=0, end=None, size=None):
    body = content[first:end]
    place = f"Content-Range: bytes {first}-{first + len(body) - 1}/{size or len(content)}"
    date = "Last-Modified: Wed, 21 Oct 2015 07:28:00 GMT"
    return reply(206, place, f"Content-Length: {len(body)}", 'ETag: W/"1"', date, body=body)


def listing(files):
    siblings = [{"rfilename": name, "size": len(data), "lfs": {}} for name, data in files.items()]
    return reply(200, body=json.dumps({"sha": "a" * 40, "siblings": siblings}).encode())


def page(files, *headers):
    items = [
        {"type": "file", "path": name, "size": len(data), "xetHash": ""}
        for name, data in files.items()
    ]
    return reply(200, *headers, body=json.dumps(items).encode())


def script(url, *replies):
    return url.encode() + b"".join(f"\n==> {part}\n".encode() + text for part, text in replies)


def remote_seeds():
    login = HOME.replace("//", "//user:pass@")
    link = reply(302, "Location: https://cdn.invalid/blob?sig=1", 'X-Linked-Etag: "2"')
    return {
        "file": script(f"{login}/m", ("/m", part(MODEL))),
        "pieces": script(f"{HOME}/m?a=b", ("/m", part(MODEL, 0, 50)), ("/m", part(MODEL, 50))),
        "moved": script(
            f"{login}/m", ("/m", reply(307, "Location: ../a b")), ("a", link), ("blob", part(MODEL))
        ),
        "busy": script(f"{HOME}/m", ("", reply(429, "Retry-After: 9", 'RateLimit: "a";r=0;t=1'))),
        "page": script(f"{HOME}/m", ("", reply(200, "Content-Type: text/html", body=b"<html>"))),
        "encoded": script(f"{HOME}/m", ("", reply(200, "Content-Encoding: gzip", body=MODEL))),
        "folder": script(
            f"{HOME}/f/",
            ("model.safetensors.index", reply(200, body=INDEX)),
            ("/s.safe", part(SHARD)),
            ("/config", reply(416)),
        ),
        "hub": script(
            "hf://a/b@refs/pr/1:Q8_0",
            ("revision", listing({})),
            ("tree", page({}, 'Link: <more?a=b>; rel="next"')),
            ("more", page({"x/m-Q8_0.gguf": MODEL})),
            ("resolve", link),
            ("blob", reply(403)),
            ("blob", part(MODEL)),
        ),
        "page-of-hub": script(
            "https://hf.co/a/b/tree/main/x",
            ("revision", listing({"x/s.safetensors": SHARD})),
            ("s.", part(SHARD)),
        ),
        "bucket": script(
            "hf://buckets/a/b/x/m",
            ("tree", page({"x/m": MODEL})),
            ("resolve", link),
            ("blob", part(MODEL)),
        ),
        "gated": script(
            "hf://a/b", ("", reply(401, "X-Error-Code: GatedRepo", "X-Error-Message: credentials"))
        ),
        "s3": script(
            "s3://b/m",
            ("/m", reply(400, body=b"<Code>X</Code><Region>eu</Region>")),
            ("/m", part(MODEL)),
        ),
        "s3-moved": script(
            "s3://b/", ("", reply(301, "x-amz-bucket-region: eu")), ("", reply(403))
        ),
    }.items()
