"""A mock of the Hugging Face hub. The folder ORG/NAME is a repository with one commit."""

import functools
import hashlib
import json
import re
from urllib.parse import parse_qs, quote

from support.server import Reply, Server, file_reply, redirect

COMMIT = "0123456789abcdef" * 2 + "01234567"
REVISIONS = ("main", "v1.0", "refs/pr/7")
REVISION = r"(?P<revision>refs/pr/\d+|[^/]+)"
REPOSITORY = r"(?P<repository>[^/]+/[^/]+)"
TYPE = "(?:models|datasets|kernels)"
ROUTES = {
    "info": rf"/api/{TYPE}/{REPOSITORY}(?:/revision/{REVISION})?",
    "tree": rf"/api/{TYPE}/{REPOSITORY}/tree/{REVISION}",
    "bucket": rf"/api/buckets/{REPOSITORY}/tree(?:/.*)?",
    "cached": rf"/api/resolve-cache/models/{REPOSITORY}/{REVISION}/(?P<name>.+)",
    "in bucket": rf"/buckets/{REPOSITORY}/resolve/(?P<name>.+)",
    "resolve": rf"(?:/datasets|/kernels)?/{REPOSITORY}/resolve/{REVISION}/(?P<name>.+)",
}


def is_large(path):
    return path.suffix not in (".json", ".txt", ".md", ".jinja")


def digest(path):
    return digest_at(path, path.stat().st_mtime_ns)


@functools.cache
def digest_at(path, _time):
    content = path.read_bytes()
    if is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def as_json(content, **headers):
    return Reply(200, {"Content-Type": "application/json"} | headers, json.dumps(content).encode())


def refusal(status, code, message="refused"):
    return Reply(status, {"X-Error-Code": code, "X-Error-Message": message})


class Storage(Server):
    """Where large files lie. A link expires when `epoch` changes, and may allow just one range."""

    epoch = 0

    def answer(self, request):
        link = parse_qs(request.query)
        is_other_range = link.get("range") not in (None, [request.headers.get("range")])
        if link.get("Signature") != [f"secret{self.epoch}"] or is_other_range:
            return Reply(403, body=b"Auth failed")
        return super().answer(request)


class Hub(Server):
    def __init__(self, folder, delay=0.0, rate=0.0):
        super().__init__(folder, delay, rate)
        self.storage = Storage(folder, delay, rate)
        self.token = "hf_right"
        self.private, self.gated = set(), set()
        self.more_names = []  # to be listed, though there are no such files
        self.commit = COMMIT
        self.max_siblings = None
        self.page_size = 1000

    def __exit__(self, *_):
        self.storage.__exit__()
        super().__exit__()

    def answer(self, request):
        for route, pattern in ROUTES.items():
            if found := re.fullmatch(pattern, request.path):
                return self.admit(request, route, **found.groupdict())
        return Reply(404)

    def admit(self, request, route, repository, revision=None, name=None):
        token = request.headers.get("authorization")
        if token not in (None, f"Bearer {self.token}"):
            return refusal(401, None, "Invalid credentials in Authorization header")
        if not (self.folder / repository).is_dir() or (repository in self.private and not token):
            return refusal(404 if token else 401, "RepoNotFound")
        if (revision or "main") not in (*REVISIONS, self.commit):
            return refusal(404, "RevisionNotFound")
        if name is None:
            return getattr(self, route)(request, repository)
        if repository in self.gated:
            return refusal(403 if token else 401, "GatedRepo")
        return self.resolve(request, route, repository, name)

    def files(self, repository):
        root = self.folder / repository
        for path in sorted(filter(lambda path: path.is_file(), root.rglob("*"))):
            size = path.stat().st_size
            large = {"size": size, "pointerSize": 130, "sha256": digest(path), "oid": digest(path)}
            yield (
                str(path.relative_to(root)),
                {"size": size} | ({"lfs": large} if is_large(path) else {}),
            )

    def info(self, _request, repository):
        files = [{"rfilename": name} | facts for name, facts in self.files(repository)]
        files += [{"rfilename": name, "size": 100} for name in self.more_names]
        return as_json(
            {"id": repository, "sha": self.commit, "siblings": files[: self.max_siblings]}
        )

    def page(self, request, items):
        start = int(parse_qs(request.query).get("cursor", ["0"])[0])
        end = start + self.page_size
        url = f"{self.url}{quote(request.path)}?recursive=true&pad={'x' * 300}&cursor="
        links = f'<{url}0>; rel="first"' + (
            f', <{url}{end}>; rel="next"' if end < len(items) else ""
        )
        return as_json(items[start:end], Link=links)

    def tree(self, request, repository):
        root = self.folder / repository
        items = [{"type": "directory", "path": "empty.gguf", "oid": "0", "size": 0}]
        items += [
            {"type": "file", "path": name, "oid": digest(root / name)} | facts
            for name, facts in self.files(repository)
        ]
        items += [{"type": "file", "path": name, "size": 100} for name in self.more_names]
        return self.page(request, items)

    def bucket(self, request, repository):
        prefix = request.path.partition("/tree/")[2]
        return self.page(request, [
            {"type": "file", "path": name, "size": facts["size"], "xetHash": "0" * 64}
            for name, facts in self.files(repository) if name.startswith(prefix)
        ])  # fmt: skip

    def resolve(self, request, route, repository, name):
        path = self.folder / repository / name
        if not path.is_file():
            return refusal(404, "EntryNotFound")
        headers = {"X-Repo-Commit": self.commit, "X-Linked-Etag": f'"{digest(path)}"'}
        if route == "in bucket":
            headers = {}
        if is_large(path) or route == "in bucket":
            link = f"{self.storage.url}/{repository}/{quote(name)}"
            link += f"?Signature=secret{self.storage.epoch}"
            if request.range:
                link += f"&range={quote(request.headers['range'])}"
            return redirect(link, **headers, **{"X-Linked-Size": path.stat().st_size})
        if route == "resolve":
            link = f"/api/resolve-cache/models/{repository}/{self.commit}/{quote(name)}"
            return redirect(link, 307, **headers)
        return file_reply(path, request.range, **headers, ETag=f'"{digest(path)}"')
