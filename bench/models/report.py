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
    # By "RUNTIME SETUP", where a setup is 1 or 2 threads, a pair of instances, loaded, or avx2.
    figures: dict[str, dict[str, float]]

    def get(self, runtime: str, setup: object, figure: str = "p50_us") -> float:
        return self.figures.get(f"{runtime} {setup}", {}).get(figure, math.nan)

    def of_peers(self, setup: object, figure: str = "p50_us") -> list[float]:
        return known(self.get(runtime, setup, figure) for runtime in NAMES)

    def fastest_peer(self, threads: int) -> float:
        return min(self.of_peers(threads), default=math.nan)

    def over_fastest(self, threads: int) -> float:
        return self.get("troupe", threads) / self.fastest_peer(threads)

    def over_own(self, threads: int, figure: str = "p50_us") -> float:
        return self.get("troupe", threads, figure) / self.get(self.own_runtime, threads, figure)

    def on_avx2(self) -> float:
        return self.get("troupe", "avx2") / self.get("openvino", "avx2")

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


def known(values: Iterable[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


def mean(ratios: Iterable[float]) -> float:
    values = known(ratios)
    return statistics.geometric_mean(values) if values else math.nan


def show_models(results: list[Result]) -> None:
    def row(result: Result) -> Iterable[str | float]:
        yield result.name
        for threads in (1, 2):
            yield from (result.get("troupe", threads), result.over_fastest(threads))
        yield from (result.on_avx2(), result.throughput())
        yield result.throughput() / result.peers_throughput()
        yield result.throughput() / result.get("troupe", "pair", "runs_per_s")
        for figure in ("load_ms", "peak_rss_mb"):
            yield from (result.get(r, 2, figure) for r in ("troupe", result.own_runtime))

    latency = ["1 thread (µs)", "Ratio", "2 threads (µs)", "Ratio", "Ratio on AVX2"]
    throughput = ["Runs/s", "Over best peer", "Over two processes"]
    loading = ["Load (ms)", "Own runtime", "Peak (MB)", "Own runtime"]
    table(["Model", *latency, *throughput, *loading], map(row, results))


def show_summary(results: list[Result]) -> None:
    def row(
        name: str, chosen: list[Result], ratio: Callable[[Result, int], float]
    ) -> list[str | float]:
        ratios = [known(ratio(result, threads) for result in chosen) for threads in (1, 2)]
        worst = max(ratios[0] + ratios[1], default=math.nan)
        return [name, str(len(ratios[0])), *map(mean, ratios), worst]

    long = [r for r in results if r.fastest_peer(1) > 100]
    groups = {
        "Float, over 100 µs": [r for r in long if not r.is_quantised],
        "Quantised, over 100 µs": [r for r in long if r.is_quantised],
        "Under 100 µs": [r for r in results if r.fastest_peer(1) <= 100],
    }
    rows = [row(f"{name}: the fastest peer", g, Result.over_fastest) for name, g in groups.items()]
    for runtime in ("litert", "onnxruntime"):
        own = [r for r in results if r.own_runtime == runtime and not r.is_quantised]
        rows.append(row(f"Its float models: {NAMES[runtime]}", own, Result.over_own))
    table(["Troupe's time over a peer's", "Models", "1 thread", "2 threads", "Worst"], rows)

    others = {
        "Throughput over the best peer's": [r.throughput() / r.peers_throughput() for r in results],
        "Load time over the own runtime's": [r.over_own(2, "load_ms") for r in results],
        "Time on AVX2 over OpenVINO's, over 100 µs": [r.on_avx2() for r in long],
    }
    table(
        ["Ratio", "Models", "Geometric mean"],
        ([name, str(len(known(ratios))), mean(ratios)] for name, ratios in others.items()),
    )
    print(
        "\nThe peers' times include a call from Python: about 15 µs for OpenVINO, a few for ONNX"
        " Runtime and one for LiteRT.\nTheir memory is counted from after their import; Troupe's"
        " is its whole process's."
    )


def show(results: list[Result]) -> None:
    show_models(results)
    show_summary(results)
