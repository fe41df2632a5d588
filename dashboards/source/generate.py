"""Writes the dashboards' JSON to the folder that is given, or else to the one above this."""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

import health
import loops
import owners


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    for name, builder in (("loops", loops.build()), ("owners", owners.build()), ("health", health.build())):
        dashboard = builder.build()
        for number, panel in enumerate(dashboard.panels or [], start=1):
            panel.id_val = number
        text = json.dumps(dashboard, cls=JSONEncoder, indent=2, sort_keys=True)
        (folder / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
