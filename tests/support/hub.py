"""A mock of the Hugging Face hub. The folder ORG/NAME is a repository with one commit."""

import functools
import hashlib
import json
import re
from urllib.parse import parse_qs, quote

from support.server import Reply, Server, file_reply, redirect

COMMIT = "0123456789abcdef" * 2 + "01234567"
REVISIONS = ("main", "v1.0", "refs/pr/7", COMMIT)
REVISION = r"(?P<revision>refs/pr/\d+|[^/]+)"
REPOSITORY = r"(?P<repository>[^/]+/[^/]+)"
ROUTES = {
    "info": rf"/api/(?:model|dataset)s/{REPOSITORY}(?:/revision/{REVISION})?",
    "tree": rf"/api/models/{REPOSITORY}/tree/{REVISION}",
    "cached": rf"/api/resolve-cache/models/{REPOSITORY}/{REVISION}/(?P<name>.+)",
    "resolve": rf"(?:/datasets)?/{REPOSITORY}/resolve/{REVISION}/(?P<name>.+)",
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


def as_json(content):
    return Reply(200, {"Content-Type": "application/json"}, json.dumps(content).encode())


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

    def __exit__(self, *_):
        self.storage.__exit__()
        super().__exit__()

    def answer(self, request):
        for route, pattern in ROUTES.items():
            if found := re.fullmatch(pattern, request.path):
                return self.admit(request, route, **found.groupdict())
        return Reply(404)

    def admit(self, request, route, repository, revision, name=None):
        token = request.headers.get("authorization")
        if token not in (None, f"Bearer {self.token}"):
            return refusal(401, None, "Invalid credentials in Authorization header")
        if not (self.folder / repository).is_dir() or (repository in self.private and not token):
            return refusal(404 if token else 401, "RepoNotFound")
        if (revision or "main") not in REVISIONS:
            return refusal(404, "RevisionNotFound")
        if name is None:
            return getattr(self, route)(repository)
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

    def info(self, repository):
        files = [{"rfilename": name} | facts for name, facts in self.files(repository)]
        files += [{"rfilename": name, "size": 100} for name in self.more_names]
        return as_json({"id": repository, "sha": COMMIT, "siblings": files})

    def tree(self, repository):
        root = self.folder / repository
        return as_json([
            {"type": "file", "path": name, "oid": digest(root / name)} | facts
            for name, facts in self.files(repository)
        ])  # fmt: skip

    def resolve(self, request, route, repository, name):
        path = self.folder / repository / name
        if not path.is_file():
            return refusal(404, "EntryNotFound")
        headers = {"X-Repo-Commit": COMMIT, "X-Linked-Etag": f'"{digest(path)}"'}
        if is_large(path):
            link = f"{self.storage.url}/{repository}/{quote(name)}"
            link += f"?Signature=secret{self.storage.epoch}"
            if request.range:
                link += f"&range={quote(request.headers['range'])}"
            return redirect(link, **headers, **{"X-Linked-Size": path.stat().st_size})
        if route == "resolve":
            link = f"/api/resolve-cache/models/{repository}/{COMMIT}/{quote(name)}"
            return redirect(link, 307, **headers)
        return file_reply(path, request.range, **headers, ETag=f'"{digest(path)}"')
