"""What a command says beside its output."""

import sys

from tb_trainprof.render.text.wording import plain
from tb_trainprof.store.drivers import without_secrets

INTERRUPTED = 130  # the status that a shell reports for Ctrl-C


def remark(text: str) -> None:
    print(f"trainprof: {plain(without_secrets(text))}", file=sys.stderr)
