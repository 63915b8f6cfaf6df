"""A pytest plugin that closes the run with `N passed, N failed`, counting each cmocka case."""

import os

import pytest


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"with CI set, no test may skip: {report.longrepr}"
    return report


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or not reporter.stats:
        return
    passed, failed, errors, skipped = (
        reporter.stats.get(outcome, []) for outcome in ("passed", "failed", "error", "skipped")
    )
    cases = sum(dict(report.user_properties).get("cases", 1) for report in passed)
    line = f"{cases} passed, {len(failed) + len(errors)} failed"
    reporter.write_line(line + (f", {len(skipped)} skipped" if skipped else ""))
