"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lpcm_tools.demo import write_drive
from samples import SMALL, save

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:^`([^`\n]+)`:\n\n)?^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, lpcm):
    write_drive(Path("drive"), 4, SMALL)
    blocks = BLOCK.findall(page.read_text())
    for name, _, text in blocks:
        if name:
            save(name, text)
    examples = [text for name, language, text in blocks if language == "python" and not name]
    script = "".join(text for text in examples if "__main__" not in text)
    programs = [save(f"program{number}.py", text) for number, text in enumerate(examples) if "__main__" in text]
    commands = [line for _, language, text in blocks if language == "sh" for line in text.splitlines()]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    starts = {"lpcm": ["-m", "lpcm_tools"], "pip": ["-m", "pip"]}
    runs = [
        starts[program] + words + ["--target", "site"] * (program == "pip")
        for program, *words in (command.partition("#")[0].split() for command in commands)
    ] + [["-c", script]] * bool(script)
    runs += [[program] for program in programs]  # their workers import them again, so each is a file
    for arguments in runs:
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{arguments}: {done.stderr}"
    assert runs


def test_every_link_leads_somewhere():
    for page in [*PAGES, *ROOT.glob("spec/*.md"), ROOT / "CONTRIBUTING.md"]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor
