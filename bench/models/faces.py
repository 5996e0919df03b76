"""Times the faces example's whole graph beside its models alone on LiteRT."""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from compare import race
from contenders import Contender, Peer, Resident
from zoo import Model, shared_models

SECONDS_FOR_A_ROW = 4


def measure(program: Path, shared: Path, tiles: int, threads: int) -> list[str]:
    models = {model.name: model for model in shared_models(shared)}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        photo = shared / "inputs" / "grace_hopper.bmp"
        troupe = Resident([program, shared / "models", photo, str(tiles), str(threads)])
        stack.callback(troupe.close)
        faces = tiles * tiles
        if troupe.loading.get("faces") != faces:
            sys.exit(f"Troupe did not find {faces} faces")
        each_face = ["face_landmark", "iris_landmark", "iris_landmark"]
        chain: list[Model] = [models[name] for name in ["face_detect_short", *each_face * faces]]
        files = [path for model in chain for path in (model.path, *model.inputs)]
        script = Path(__file__).with_name("chain_peer.py")
        peers = {"chain": Resident([sys.executable, script, str(threads), *files])}
        for name in {model.name for model in chain}:
            peers[name] = Peer("litert", models[name], threads, folder, avx2=False)
        for peer in peers.values():
            stack.callback(peer.close)
        contenders: dict[str, Contender] = {"troupe": troupe, **peers}
        figures = race(contenders, time.monotonic() + SECONDS_FOR_A_ROW)
    ms = {name: own["p50_us"] / 1e3 for name, own in figures.items()}
    apart = sum(ms[model.name] for model in chain)
    numbers = [ms["troupe"], ms["chain"], ms["chain"] / ms["troupe"], apart, apart / ms["troupe"]]
    return [str(faces), str(threads), *(f"{number:.2f}" for number in numbers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="bench_faces")
    parser.add_argument("shared", type=Path)
    arguments = parser.parse_args()
    print(
        "\nThe face pipeline. Troupe's time includes cropping and decoding; LiteRT's is inference"
        "\nalone, with the models chained in one process, and as the sum of each by itself.\n"
        "\n| Faces | Threads | Troupe (ms) | LiteRT, chained | / Troupe | LiteRT, sum | / Troupe |"
        "\n|---|---|---|---|---|---|---|"
    )
    for tiles in (1, 2):
        for threads in (1, 2):
            cells = measure(arguments.program, arguments.shared, tiles, threads)
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
