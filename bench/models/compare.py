"""Times models on Troupe, LiteRT, ONNX Runtime and OpenVINO. See docs/performance.md."""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import report
from contenders import Contender, Figures, Peer, SideBySide, Troupe
from zoo import Model, large_models, shared_models


def check_outputs(model: Model, actual: list[np.ndarray], own_runtime: list[np.ndarray]) -> None:
    expected = [np.load(path) for path in model.expected] or own_runtime
    for i, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        got, wanted = got.astype("f8"), wanted.astype("f8")
        if model.tolerances:
            right = not (np.abs(got - wanted) > model.tolerances[i]).any()
        else:  # Rounding to 8 bits turns small differences into whole steps.
            bound = 0.14 if model.is_quantised else 1e-3
            right = bool(np.linalg.norm(got - wanted) <= bound * np.linalg.norm(wanted))
        if not right or got.shape != wanted.shape or np.isnan(got).any():
            sys.exit(f"{model.name}: Troupe's output {i} is wrong")


def race(contenders: dict[str, Contender], rounds: int, seconds: float) -> dict[str, Figures]:
    """The median of each figure, over rounds in which the contenders take turns."""
    turns: dict[str, list[Figures]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            contender.start(seconds)
            turns[name].append(contender.finish())
    return {
        name: {key: statistics.median(turn[key] for turn in own) for key in own[0]}
        for name, own in turns.items()
    }


def measure(model: Model, arguments: argparse.Namespace) -> report.Result:
    def troupe(threads: int, in_flight: int = 1) -> Troupe:
        return Troupe(arguments.troupe, model, threads, in_flight)

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def peer(runtime: str, threads: int) -> Peer:
            return stack.enter_context(contextlib.closing(Peer(runtime, model, threads, folder)))

        contenders: dict[str, Contender] = {"troupe 1": troupe(1), "troupe 2": troupe(2)}
        if arguments.throughput:
            contenders["troupe loaded"] = troupe(2, in_flight=4)
            contenders["troupe pair"] = SideBySide(troupe(1), troupe(1))
        for runtime in (model.own_runtime, "openvino"):
            single = peer(runtime, 1)
            if runtime == model.own_runtime:
                outputs = single.outputs() if single.runs_the_model else []
                check_outputs(model, troupe(2).outputs(folder), outputs)
            if single.runs_the_model:
                contenders |= {f"{runtime} 1": single, f"{runtime} 2": peer(runtime, 2)}
                if arguments.throughput:
                    contenders[f"{runtime} pair"] = SideBySide(single, peer(runtime, 1))
        figures = race(contenders, arguments.rounds, arguments.seconds)
    return report.Result(model.name, model.own_runtime, model.is_quantised, figures)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", help="only models with one of these in their names")
    parser.add_argument("--troupe", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[3] / "shared")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="of each turn")
    parser.add_argument("--throughput", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--json", type=Path, help="where to save all figures")
    arguments = parser.parse_args()

    results = []
    for model in shared_models(arguments.shared) + large_models(arguments.cache):
        if not arguments.names or any(name in model.name for name in arguments.names):
            print(model.name, file=sys.stderr)
            results.append(measure(model, arguments))
    report.show(results)
    if arguments.json:
        arguments.json.write_text(json.dumps([vars(result) for result in results], indent=1))


if __name__ == "__main__":
    main()
