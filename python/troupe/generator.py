from __future__ import annotations

import functools
import operator
import os
from typing import Any, NamedTuple, Unpack

from troupe import _native
from troupe._process import per_process
from troupe.engine import Engine, default_engine
from troupe.futures import Call, Future, Partials
from troupe.graph import Graph, PathLike
from troupe.options import GeneratorOptions, RequestOptions
from troupe.records import Generation, GeneratorMetrics, Prompt, Token
from troupe.tokenizer import Tokenizer


class _Prepared(NamedTuple):
    generator: _native.Generator
    target: _native.Target
    tokenizer: Tokenizer | None


class Generator:
    """A language model that generates for many sequences at once: see docs/generation.md.

    Any number of threads may use it. A text as the prompt stands for `Prompt(text)`.
    """

    def __init__(
        self, path: PathLike, *, engine: Engine | None = None, **options: Unpack[GeneratorOptions]
    ) -> None:
        """Reads a GGUF file, or an exported model's folder. It pickles as that path."""
        self.engine = engine or default_engine()
        self._path = os.path.abspath(path)
        self._options = options
        generator = self._prepared.generator
        self.context = generator.context()
        """The most tokens of one sequence."""
        self.vocabulary = generator.vocabulary()
        """The number of logits."""

    @per_process
    def _prepared(self) -> _Prepared:
        path = os.fsencode(self._path)
        generator, tokenizer = self.engine._native.prepare_generator(path, self._options)
        wrapped = None if tokenizer is None else Tokenizer._of(tokenizer)
        return _Prepared(generator, generator.target(), wrapped)

    @property
    def tokenizer(self) -> Tokenizer | None:
        return self._prepared.tokenizer

    @property
    def graph(self) -> Graph:
        """From a `Prompt` to a `Generation`, to call within a larger graph of this process."""
        return Graph(self._prepared.generator.graph(), needs=[self])

    def run(self, prompt: Prompt | str, **options: Unpack[RequestOptions]) -> Generation:
        generation: Generation = self._prepared.target.run(_inputs_of(prompt), (), options)[0]
        return generation

    def submit(self, prompt: Prompt | str, **options: Unpack[RequestOptions]) -> Future[Generation]:
        return Future(self._call(prompt, options), operator.itemgetter(0))

    def stream(
        self, prompt: Prompt | str, **options: Unpack[RequestOptions]
    ) -> Partials[Token, Generation]:
        """The tokens as they come, for `for` or `async for`."""
        call = self._call(prompt, options)
        return Partials(call, operator.attrgetter("value"), operator.itemgetter(0))

    def metrics(self) -> GeneratorMetrics:
        return self._prepared.generator.metrics()

    def _call(self, prompt: Prompt | str, options: RequestOptions) -> Call:
        return Call(self, self._prepared.target, _inputs_of(prompt), (), options)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Generator, engine=self.engine, **self._options), (self._path,)


def _inputs_of(prompt: Prompt | str) -> list[Prompt]:
    return [Prompt(prompt) if isinstance(prompt, str) else prompt]
