"""Applies edits to the source in the current folder: apply_fixes.py FIXES.json."""

import json
import sys
from pathlib import Path


def main(table: str) -> None:
    for fix, edits in json.loads(Path(table).read_text()).items():
        for edit in edits:
            path = Path(edit["file"])
            if "copy" in edit:
                path.write_bytes(Path(table).with_name(edit["copy"]).read_bytes())
                continue
            text = path.read_text(encoding="utf-8") if path.is_file() else ""
            count, expected = text.count(edit["find"]), edit.get("count", 1)
            # "some" is for a text that each release has a different number of.
            if count == 0 or expected not in (count, "some"):
                sys.exit(f"error: the fix {fix} no longer applies: {path} has {edit['find']!r} {count} times")
            path.write_text(text.replace(edit["find"], edit["replace"]), encoding="utf-8")
        print(f"applied {fix}")


if __name__ == "__main__":
    main(sys.argv[1])
