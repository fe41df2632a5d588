"""Fails unless the binary at LOOPFUSE_BIN halts a stuck agent and serves its status page."""

import urllib.request

from fleet import STUCK, Fleet


def main() -> None:
    with Fleet.start() as fleet:
        ending = fleet.run(STUCK)
        if not ending.startswith("[loopfuse]"):
            raise SystemExit(f"the loop was not halted; it ended with: {ending}")
        with urllib.request.urlopen(fleet.proxy.admin_url, timeout=30) as page:
            if b"<title>loopfuse</title>" not in page.read():
                raise SystemExit("the status page is missing")
    print(ending)


if __name__ == "__main__":
    main()
