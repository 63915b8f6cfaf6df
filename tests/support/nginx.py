"""nginx on loopback, with a certificate of its own, as a web server that we did not write."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from support.program import DEADLINE_SECONDS

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; log_not_found off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server {{
        listen 127.0.0.1:{plain};
        listen 127.0.0.1:{secure} ssl;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        root {root};
        location ~ ^/up(/.*) {{ return 301 https://127.0.0.1:{secure}$1; }}
        location ~ ^/down(/.*) {{ return 301 http://127.0.0.1:{plain}$1; }}
        location /no-ranges/ {{ alias {root}/; max_ranges 0; }}
        location /gzip/ {{ alias {root}/; gzip on; gzip_types *; }}
        location /login/ {{ alias {root}/; auth_basic models; auth_basic_user_file users; }}
    }}
}}
"""


def free_ports(count):
    with ExitStack() as sockets:
        servers = [
            sockets.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def await_port(port, process):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert process.poll() is None and time.monotonic() < deadline, "the server did not start"
        time.sleep(0.01)


@contextmanager
def nginx(root, folder):
    """Under /login/ it admits `user` with the password `pass/hush`."""
    plain, secure = free_ports(2)
    certify = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    (folder / "users").write_text("user:{PLAIN}pass/hush\n")
    (folder / "nginx.conf").write_text(CONFIG.format(root=root, plain=plain, secure=secure))
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    with subprocess.Popen([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as process:
        try:
            await_port(secure, process)
            yield SimpleNamespace(
                http=f"http://127.0.0.1:{plain}",
                https=f"https://127.0.0.1:{secure}",
                certificate=folder / "cert.pem",
            )
        finally:
            process.terminate()
