"""Device printf."""

import sys
import warnings


def show(text: bytes, dropped_bytes: int) -> None:
    """Prints to whatever sys.stdout is now, so that notebooks and redirections get it."""
    print(text.decode(errors="replace"), end="", file=sys.stdout, flush=True)
    if dropped_bytes:
        advice = 'raise the limit with device.set_limit("printf", ...)'
        warnings.warn(f"{dropped_bytes} bytes of device output were lost: {advice}", RuntimeWarning, stacklevel=3)
