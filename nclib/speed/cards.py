"""What NVIDIA's cards can do at most, and what we take them to do until a rate has been measured."""

from nclib.errors import UserError

# Dense bf16, as NVIDIA publishes it. The first name that a card's name contains counts.
PEAK_TFLOPS = {
    "H100 PCIe": 756,
    "H100 NVL": 835,
    "H200 NVL": 835,
    "H100": 989,
    "H200": 989,
    "A100": 312,
    "L40S": 362,
}
ASSUMED_SHARE = 0.25  # of the peak. It is an assumption, which `make speed` replaces.


def known_as(card: str) -> str | None:
    return next((name for name in PEAK_TFLOPS if name.lower() in card.lower()), None)


def require_known(card: str) -> str:
    if not (name := known_as(card)):
        raise UserError(f"--card {card}: no such card is known ({', '.join(PEAK_TFLOPS)})")
    return name
