"""The benchmark's figures as Markdown tables. A figure that was not measured is NaN."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass

NAMES = {"litert": "LiteRT", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


@dataclass
class Result:
    name: str
    own_runtime: str
    is_quantised: bool
    # By "RUNTIME SETUP", where a setup is 1 or 2 threads, a pair of instances, or loaded.
    figures: dict[str, dict[str, float]]

    def get(self, runtime: str, setup: object, figure: str = "p50_us") -> float:
        return self.figures.get(f"{runtime} {setup}", {}).get(figure, math.nan)

    def of_peers(self, setup: object, figure: str = "p50_us") -> list[float]:
        values = (self.get(runtime, setup, figure) for runtime in NAMES)
        return [value for value in values if not math.isnan(value)]

    def fastest_peer(self, threads: int) -> float:
        return min(self.of_peers(threads), default=math.nan)

    def over_fastest(self, threads: int) -> float:
        return self.get("troupe", threads) / self.fastest_peer(threads)

    def over_own(self, threads: int, figure: str = "p50_us") -> float:
        return self.get("troupe", threads, figure) / self.get(self.own_runtime, threads, figure)

    def peers_throughput(self) -> float:
        rates = self.of_peers(2, "runs_per_s") + self.of_peers("pair", "runs_per_s")
        return max(rates, default=math.nan)

    def throughput(self) -> float:
        return self.get("troupe", "loaded", "runs_per_s")


def text(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    if math.isnan(cell):
        return "-"
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.1f}" if cell >= 10 else f"{cell:.2f}"


def table(columns: list[str], rows: Iterable[Iterable[str | float]]) -> None:
    print()
    for row in [columns, ["---"] * len(columns), *rows]:
        print("|", " | ".join(map(text, row)), "|")


def mean(ratios: Iterable[float]) -> float:
    known = [ratio for ratio in ratios if not math.isnan(ratio)]
    return statistics.geometric_mean(known) if known else math.nan


def show_latency(results: list[Result]) -> None:
    def row(result: Result) -> Iterable[str | float]:
        yield result.name
        for threads in (1, 2):
            yield from (result.get(r, threads) for r in ("troupe", result.own_runtime, "openvino"))
            yield result.over_fastest(threads)

    columns = ["Own runtime", "OpenVINO", "Ratio"]
    table(["Model", "Troupe, 1 thread", *columns, "Troupe, 2", *columns], map(row, results))


def show_service(results: list[Result]) -> None:
    def row(result: Result) -> Iterable[str | float]:
        yield from (result.name, result.throughput())
        yield result.throughput() / result.peers_throughput()
        yield result.throughput() / result.get("troupe", "pair", "runs_per_s")
        for figure in ("load_ms", "peak_rss_mb"):
            yield from (result.get(r, 2, figure) for r in ("troupe", result.own_runtime))

    columns = ["Model", "Runs/s", "Over best peer", "Over two processes"]
    table([*columns, "Load (ms)", "Own runtime", "Peak (MB)", "Own runtime"], map(row, results))


def show_summary(results: list[Result]) -> None:
    def row(
        name: str, chosen: list[Result], ratio: Callable[[Result, int], float]
    ) -> list[str | float]:
        means = [mean(ratio(result, threads) for result in chosen) for threads in (1, 2)]
        worst = max((ratio(r, threads) for r in chosen for threads in (1, 2)), default=math.nan)
        return [name, str(len(chosen)), *means, worst]

    floats = [r for r in results if not r.is_quantised]
    long = [r for r in results if r.fastest_peer(1) > 100]
    groups = {
        "Float, over 100 µs": [r for r in long if not r.is_quantised],
        "Quantised, over 100 µs": [r for r in long if r.is_quantised],
        "Under 100 µs": [r for r in results if r.fastest_peer(1) <= 100],
    }
    rows = [row(f"{name}: the fastest peer", g, Result.over_fastest) for name, g in groups.items()]
    for runtime in ("litert", "onnxruntime"):
        own = [r for r in floats if r.own_runtime == runtime]
        rows.append(row(f"Its float models: {NAMES[runtime]}", own, Result.over_own))
    table(["Troupe's time over a peer's", "Models", "1 thread", "2 threads", "Worst"], rows)
    throughput = mean(r.throughput() / r.peers_throughput() for r in results)
    print(f"\nThroughput over the best peer's: {text(throughput)}.", end=" ")
    load = mean(r.over_own(2, "load_ms") for r in results)
    print(f"Load time over the own runtime's: {text(load)}.")


def show(results: list[Result]) -> None:
    show_latency(results)
    show_service(results)
    show_summary(results)
