"""Settings of botocore and huggingface_hub, each with the first request that follows from it.

`make test` holds weightfs to these, and `make test-real` the clients. No request is ever sent.
"""

from dataclasses import dataclass, field

from support.program import PROGRAM, output_of

AMAZON = "https://bucket.s3.us-east-1.amazonaws.com/k"
OWN = "https://own.invalid/bucket/k"
AT_OWN = "endpoint_url = https://own.invalid\n"
SERVICES = "[services mine]\nec2 =\n  endpoint_url = https://ec2.invalid\ns3 =\n  " + AT_OWN
IN_VARIABLES = {"AWS_ACCESS_KEY_ID": "E", "AWS_SECRET_ACCESS_KEY": "e"}
PROXY = "http://proxy.invalid:1"


@dataclass
class Case:
    """`request` has the expected parts of the request. With `refusal`, weightfs must make none."""

    url: str
    variables: dict[str, str]
    files: dict[str, str]  # by paths from the home folder
    request: dict[str, str] = field(default_factory=dict)
    refusal: str = ""
    is_supported: bool = True  # If not, the client goes on where weightfs refuses.

    def apply(self, patch, home):
        for name in "HF_ENDPOINT", "AWS_ENDPOINT_URL":
            patch.delenv(name)
        for name, value in self.variables.items():
            patch.setenv(name, value.replace("{home}", str(home)))
        for name, text in self.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(text.replace("{home}", str(home)).encode())
        patch.chdir(home)

    def expected(self, home):
        return {name: text.replace("{home}", str(home)) for name, text in self.request.items()}


def first_request(url):
    lines = output_of(PROGRAM.parent / "tests/core/remote/first_request", url).splitlines()
    return dict(line.split("=", 1) for line in lines)


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = {name.lower()}\n"


def aws(config="", credentials="", given="s3://bucket/k", refusal="", unsupported="", **rest):
    """Names in capitals or ending in _proxy are variables, and the others parts of the request."""
    variables = {name: rest.pop(name) for name in list(rest) if name.isupper() or "_proxy" in name}
    request = {"url": AMAZON} | rest
    if "id" in request:
        request["secret"] = request["id"].lower()
    if "token" in request:
        request["header"] = f"X-Amz-Security-Token: {request.pop('token')}"
    files = {".aws/config": config, ".aws/credentials": credentials}
    return Case(given, variables, files, request, refusal or unsupported, not unsupported)


def s3_option(line, more=""):
    return f"[default]\n{more}s3 =\n  {line}\n"


AWS_CASES = {
    "nothing": aws(),
    # The endpoint.
    "services": aws(
        f"[default]\nservices = mine\nendpoint_url = https://no.invalid\n{SERVICES}",
        f"[default]\n{keys('A')}aws_session_token = T\n",
        url=OWN,
        id="A",
        token="T",
    ),
    "services without s3": aws(
        f"[default]\nservices = x\n{AT_OWN}[services x]\nec2 =\n a=b", url=OWN
    ),
    "services named by credentials": aws(SERVICES, "[default]\nservices = mine\n", url=OWN),
    "services missing": aws("[default]\nservices = mine\n", refusal="[services mine]"),
    "services flat": aws("[default]\nservices = x\n[services x]\ns3 = https://a", refusal='"s3 ="'),
    "variable before services": aws(
        f"[default]\nservices = mine\n{SERVICES}",
        AWS_ENDPOINT_URL="http://v.invalid/in/",
        url="http://v.invalid/in/bucket/k",
    ),
    "variable for s3": aws(
        AWS_ENDPOINT_URL="https://no.invalid", AWS_ENDPOINT_URL_S3="https://own.invalid", url=OWN
    ),
    "ignored by variable": aws(
        f"[default]\n{AT_OWN}",
        AWS_ENDPOINT_URL="https://no.invalid",
        AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="True",
    ),
    "ignored by profile": aws(f"[default]\n{AT_OWN}ignore_configured_endpoint_urls = true\n"),
    "not ignored": aws(
        f"[default]\n{AT_OWN}ignore_configured_endpoint_urls = true\n",
        AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="1",
        url=OWN,
    ),
    "endpoint of a plugin": aws(s3_option(AT_OWN), unsupported="endpoint_url"),
    # The host.
    "path style": aws(
        s3_option("addressing_style = path"), url="https://s3.us-east-1.amazonaws.com/bucket/k"
    ),
    **{
        f"virtual {bucket} at {endpoint}": aws(
            s3_option("addressing_style = virtual"),
            given=f"s3://{bucket}/k",
            AWS_ENDPOINT_URL=endpoint,
            url=url,
        )
        for bucket, endpoint, url in [
            ("bucket", "https://own.invalid:9/in", "https://bucket.own.invalid:9/in/k"),
            ("bucket", "http://127.0.0.1:9", "http://127.0.0.1:9/bucket/k"),
            ("a.b.c", "https://own.invalid", "https://own.invalid/a.b.c/k"),
            ("abc.def", "http://own.invalid", "http://abc.def.own.invalid/k"),
            ("Bucket", "https://own.invalid", "https://own.invalid/Bucket/k"),
        ]
    },
    **{
        f"bucket {name}": aws(
            given=f"s3://{name}/k", url=f"https://s3.us-east-1.amazonaws.com/{name}/k"
        )
        for name in ("a.b.c", "ab", "abc-", "a_b")
    },
    **{
        region: aws(AWS_DEFAULT_REGION=region, url=f"https://bucket.s3.{region}.{domain}/k")
        for region, domain in {
            "cn-north-1": "amazonaws.com.cn",
            "us-gov-west-1": "amazonaws.com",
            "eusc-de-east-1": "amazonaws.eu",
            "us-iso-east-1": "c2s.ic.gov",
            "us-isob-east-1": "sc2s.sgov.gov",
            "eu-isoe-west-1": "cloud.adc-e.uk",
            "us-isof-south-1": "csp.hci.ic.gov",
        }.items()
    },
    "fips": aws(AWS_USE_FIPS_ENDPOINT="true", url=AMAZON.replace("s3", "s3-fips")),
    "fips and dualstack": aws(
        s3_option("use_dualstack_endpoint = true", "use_fips_endpoint = true\n"),
        url=AMAZON.replace("s3", "s3-fips.dualstack"),
    ),
    "fips at an endpoint": aws(f"[default]\n{AT_OWN}use_fips_endpoint = true\n", url=OWN),
    "fips region": aws(AWS_DEFAULT_REGION="fips-us-east-1", unsupported="use_fips_endpoint"),
    "accelerate": aws(
        s3_option("use_accelerate_endpoint = true"),
        AWS_USE_DUALSTACK_ENDPOINT="true",
        url="https://bucket.s3-accelerate.dualstack.amazonaws.com/k",
    ),
    "accelerate at an endpoint": aws(
        s3_option("use_accelerate_endpoint = true", AT_OWN), refusal="use_accelerate_endpoint"
    ),
    "express": aws(given="s3://b--use1-az4--x-s3/k", unsupported="S3 Express"),
    **{
        f"key {key}": aws(given=f"s3://bucket/{key}", url=AMAZON[:-1] + key.replace(" ", "%20"))
        for key in ("a//b/k", "a//k", "/k", "a/./../b c/k")
    },
    # The files.
    "colons and quotes": aws(
        '[profile "a b"] ; mine\rendpoint_url: https://own.invalid\r'
        + keys("A").replace(" =", ":"),
        AWS_PROFILE="a b",
        url=OWN,
        id="A",
    ),
    "spaces and backslashes": aws(f"[profile   a\\ 'b' ]\n{AT_OWN}", AWS_PROFILE="a b", url=OWN),
    "indented": aws(f"  [default]\n  region = us-east-1\n\n  ; note\n  {AT_OWN}", url=OWN),
    "continued": aws(f"[default]\noutput = json\n  {AT_OWN}"),
    "nested with gaps": aws(
        f"[default]\nservices=s\n[services s]\ns3:\n\n# note\n\t{AT_OWN}", url=OWN
    ),
    "inherited": aws(
        f"[default]\n[DEFAULT]\n{AT_OWN}", f"[DEFAULT]\n{keys('A')}[default]", url=OWN, id="A"
    ),
    "later default": aws(f"[profile default]\n{keys('A')}[default]\n{AT_OWN}", url=OWN),
    "credentials first": aws(
        "[default]\nendpoint_url = https://no", f"[default]\n{AT_OWN}", url=OWN
    ),
    "section twice": aws("[default]\n[default]\n", refusal="config, line 2: this section"),
    "key twice": aws(
        "", "[default]\na = hush\nA = hush\n", refusal="credentials, line 3: this key"
    ),
    "no section": aws(AT_OWN, refusal="line 1: expected a [section]"),
    "no value": aws("[default]\nhush\n", refusal="line 2: expected KEY = VALUE"),
    "moved files": aws(
        f"[default]\n{keys('A')}",
        f"[default]\n{AT_OWN}",
        AWS_SHARED_CREDENTIALS_FILE="",
        AWS_CONFIG_FILE="${WHERE}/$NAME",
        WHERE="~/.aws",
        NAME="credentials",
        url=OWN,
    ),
    "unknown profile": aws("[work]\n", AWS_PROFILE="work", refusal="AWS_PROFILE", **IN_VARIABLES),
    "two profiles": aws(
        "", f"[a]\n{keys('A')}[b]\n{keys('B')}", AWS_PROFILE="a", AWS_DEFAULT_PROFILE="b", id="B"
    ),
    # The keys.
    "variables first": aws(
        "[default]\nrole_arn = r\n",
        f"[default]\n{keys('A')}aws_session_token = T\n",
        id="E",
        **IN_VARIABLES,
    ),
    "older token": aws(
        AWS_SECURITY_TOKEN="S", AWS_SESSION_TOKEN="T", id="E", token="S", **IN_VARIABLES
    ),
    "older token in a file": aws(
        f"[default]\n{keys('A')}aws_security_token = S", id="A", token="S"
    ),
    "keys are not mixed": aws(
        f"[default]\n{keys('B')}aws_session_token = T\n",
        f"[default]\n{keys('A')}",
        AWS_SESSION_TOKEN="T",
        AWS_SECRET_ACCESS_KEY="e",
        id="A",
    ),
    "half a key": aws(
        f"[default]\n{keys('B')}", "[default]\naws_access_key_id = A", refusal="set both"
    ),
    "role": aws(
        "[default]\nrole_arn = r\nsource_profile = default\n",
        f"[default]\n{keys('A')}",
        unsupported="role_arn",
    ),
    "web identity": aws(
        "",
        f"[default]\n{keys('A')}",
        AWS_WEB_IDENTITY_TOKEN_FILE="t",
        AWS_ROLE_ARN="r",
        unsupported="AWS_WEB_IDENTITY_TOKEN_FILE",
    ),
    "sso": aws(
        "[default]\nsso_role_name=r\nsso_account_id=1\nsso_region=r\nsso_start_url=u",
        f"[default]\n{keys('A')}",
        unsupported="sso_role_name",
    ),
    "process": aws(
        f"[default]\ncredential_process = x\n{keys('A')}", unsupported="credential_process"
    ),
    "keys before process": aws(
        "[default]\ncredential_process = x", f"[default]\n{keys('A')}", id="A"
    ),
    # Certificates and proxies.
    "ca_bundle": aws(
        "[default]\nca_bundle = {home}/a", REQUESTS_CA_BUNDLE="/r", ca_file="{home}/a"
    ),
    "AWS_CA_BUNDLE": aws("[default]\nca_bundle = /a", AWS_CA_BUNDLE="/v", ca_file="/v"),
    "REQUESTS_CA_BUNDLE": aws(REQUESTS_CA_BUNDLE="/r", ca_file="/r"),
    "proxy": aws(HTTPS_PROXY=PROXY, no_proxy="aws.com,amazonaws.com:1,", proxy=PROXY),
    "proxy for http": aws(
        AWS_ENDPOINT_URL="http://own.invalid",
        HTTP_PROXY=PROXY,
        url=OWN.replace("s:", ":"),
        proxy=PROXY,
    ),
    "proxy unset": aws(HTTPS_PROXY=PROXY, https_proxy=""),
    "proxy for all": aws(all_proxy=PROXY),
    "no proxy for a domain": aws(https_proxy=PROXY, NO_PROXY="x, .AmazonAWS.com"),
    "no proxy for a port": aws(
        AWS_ENDPOINT_URL="http://own.invalid:9",
        http_proxy=PROXY,
        no_proxy="own.invalid:9",
        url="http://own.invalid:9/bucket/k",
    ),
}

HUB = "https://huggingface.co"
TOKEN_FILE = ".cache/huggingface/token"


def hub(token="", file=TOKEN_FILE, at=HUB, proxy="", refusal="", unsupported="", **variables):
    request = {"url": f"{at}/api/models/org/m/revision/main"}
    request |= {"header": f"Bearer {token}"} if token else {}
    request |= {"proxy": proxy} if proxy else {}
    files = {TOKEN_FILE: "other", file: "saved\n"}
    return Case("hf://org/m", variables, files, request, refusal or unsupported, not unsupported)


HUB_CASES = {
    "nothing": hub("saved"),
    "variable": hub("new", HF_TOKEN="new", HUGGING_FACE_HUB_TOKEN="old"),
    "older variable": hub("old", HF_TOKEN="", HUGGING_FACE_HUB_TOKEN="old"),
    "withheld": hub(HF_TOKEN="new", HF_HUB_DISABLE_IMPLICIT_TOKEN="yes", HF_OIDC_RESOURCE="r"),
    "home with variables": hub(
        "saved", "a/b/$UNSET/token", HF_HOME="~/$A/${B}/$UNSET", A="a", B="b"
    ),
    "caches": hub("saved", "a/huggingface/token", XDG_CACHE_HOME="$HOME/a"),
    "home is ~": hub("saved", "token", HF_HOME="~"),
    "home is empty": hub(HF_HOME=""),
    "token path": hub("saved", "t", HF_TOKEN_PATH="$HOME/t"),
    "endpoint": hub("saved", at="http://own.invalid/in", HF_ENDPOINT="http://own.invalid/in/"),
    "empty endpoint": hub(HF_ENDPOINT="", refusal="HF_ENDPOINT"),
    "offline": hub(HF_HUB_OFFLINE="1", refusal="HF_HUB_OFFLINE"),
    "transformers offline": hub(
        HF_HUB_OFFLINE="", TRANSFORMERS_OFFLINE="1", refusal="TRANSFORMERS_OFFLINE"
    ),
    "online": hub("saved", HF_HUB_OFFLINE="0", TRANSFORMERS_OFFLINE="1"),
    "staging": hub(HUGGINGFACE_CO_STAGING="1", unsupported="HUGGINGFACE_CO_STAGING"),
    "oidc": hub(HF_TOKEN="new", HF_OIDC_RESOURCE="r", refusal="HF_OIDC_RESOURCE"),
    "proxy for all": hub("saved", proxy=PROXY, ALL_PROXY=PROXY, no_proxy="face.co"),
    "no proxy for a url": hub("saved", https_proxy=PROXY, no_proxy=HUB),
    "no proxy at all": hub("saved", https_proxy=PROXY, no_proxy="x,*"),
}
