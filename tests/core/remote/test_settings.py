"""Variables and files decide where credentials go as they do for botocore and huggingface_hub."""

import pytest

from support.settings import AWS_CASES, HUB, HUB_CASES, aws, first_request


def check(case, home):
    request = first_request(case.url)
    error = request.pop("error")
    if case.refusal:
        assert request == {} and case.refusal in error and "hush" not in error
        return
    request.pop("signing", None)
    request["url"] = request["url"].removesuffix("?blobs=true")
    if "header" in request:
        request["header"] = request["header"].removeprefix("Authorization: ")
    assert request == case.expected(home)


@pytest.mark.parametrize("name", AWS_CASES)
def test_s3(home, monkeypatch, name):
    AWS_CASES[name].apply(monkeypatch, home)
    check(AWS_CASES[name], home)


@pytest.mark.parametrize("name", HUB_CASES)
def test_the_hub(home, monkeypatch, name):
    HUB_CASES[name].apply(monkeypatch, home)
    check(HUB_CASES[name], home)


@pytest.mark.parametrize("name", ["AWS_CREDENTIAL_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"])
def test_keys_from_elsewhere_are_not_replaced_by_none(home, monkeypatch, name):
    case = aws(unsupported=name, **{name: "x"})
    case.apply(monkeypatch, home)
    check(case, home)


def test_a_tag_does_not_pass_by_the_hub_of_llama_cpp(home, monkeypatch):
    monkeypatch.delenv("HF_ENDPOINT")
    monkeypatch.setenv("MODEL_ENDPOINT", "https://own.invalid/")
    assert first_request("hf://org/m")["url"].startswith(HUB)
    request = first_request("hf://org/m:Q8_0")
    assert "url" not in request and "MODEL_ENDPOINT" in request["error"]
    monkeypatch.setenv("HF_ENDPOINT", "https://own.invalid")
    assert first_request("hf://org/m:Q8_0")["url"].startswith("https://own.invalid/api/")
