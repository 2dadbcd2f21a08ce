"""Running the code blocks of a page of the manual."""

import re
import shlex
from pathlib import Path


def run_code_blocks(text, cli):
    """Run the `python` and `console` blocks of `text` on the example files, and count them."""
    blocks = re.findall(r"```(python|console)\n(.*?)```", text, re.DOTALL)
    if blocks:
        assert cli("example . --rows 300").status == 0
    namespace = {}
    for language, block in blocks:
        if file_name := re.match(r"# (\w+\.py)\n", block):
            Path(file_name[1]).write_text(block, "utf-8")
        elif language == "python":
            exec(block, namespace)
        for command in re.findall(r"^\$ stacking (.*)", block.replace("\\\n", ""), re.MULTILINE):
            result = cli("", *shlex.split(command, comments=True))
            assert result.status == 0, (command, result.err)
    return len(blocks)
