"""Checks of the current folder's configuration, which need no relay."""

from collections.abc import Iterator
from pathlib import Path

from relay.base.settings import Settings
from relay_cli.doctor.findings import Finding, Status
from relay_cli.project import mistakes, requirements, variables
from relay_cli.project.folder import Project
from relay_client import Misconfigured

CHECK = "wrangler.toml"


def holds_a_relay(folder: Path) -> bool:
    """Another Worker's folder is none of the doctor's business."""
    return (folder / "wrangler.toml").is_file() and (folder / "src/relay").is_dir()


def team_id(folder: Path) -> str:
    configured = requirements.read(folder / "wrangler.toml").get("vars", {})
    return str(variables.in_capitals(configured).get("SLACK_TEAM_ID", "")).strip()


def check(folder: Path, *, is_dev: bool) -> Iterator[Finding]:
    try:
        project = Project(folder)
        project.uploaded_files()
    except Misconfigured as error:
        yield Finding(CHECK, Status.FAILED, str(error))
        return
    config = project.config
    problems = [*mistakes.outside_vars(config), *Settings(config.get("vars", {})).problems.values()]
    for problem in problems:
        yield Finding(CHECK, Status.FAILED, problem)
    if not problems:
        yield Finding(CHECK, Status.OK, "Its settings can be read.")
    for sentence in mistakes.hooks_among_vars(config):
        yield Finding(CHECK, Status.WARNING, sentence)
    # Only a warning, since .env may be meant for another program.
    unused = (
        mistakes.hidden_by_dev_vars(folder) if is_dev else mistakes.never_deployed(folder, config)
    )
    for sentence in unused:
        yield Finding(".env", Status.WARNING, sentence)
